"""`python -m motes` is the `motes` command."""

import sys

from motes.cli import main

sys.exit(main())
