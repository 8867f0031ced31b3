import resource
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def spare_only(size):
    """Lets the process map only that many more bytes."""
    usual = resource.getrlimit(resource.RLIMIT_AS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)
