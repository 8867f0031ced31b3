"""What only a real process shows: start-up, pipes, signals and terminals."""

import io
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from motes.cli import progress


@pytest.fixture
def long_listing(tmp_path):
    """A process that has begun to print more than a pipe holds."""
    np.save(tmp_path / "points.npy", np.zeros((1000, 2)))
    line = [sys.executable, "-m", "motes", "neighbors", tmp_path / "points.npy", "--radius", "1"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"i,j,distance\n"
        yield process


def test_a_closed_pipe_ends_quietly(long_listing):
    long_listing.stdout.close()
    assert (long_listing.stderr.read(), long_listing.wait()) == (b"", 141)


def test_ctrl_c_ends_quietly(long_listing):
    long_listing.send_signal(signal.SIGINT)
    assert (long_listing.communicate()[1], long_listing.returncode) == (b"", 130)


def test_help_imports_nothing_heavy():
    script = "import sys, motes.cli; motes.cli.main(['--help']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "mean-shift" in words
    assert not {"numpy", "pyarrow", "rich", "matplotlib"} & set(words)


@pytest.mark.parametrize(("terminal", "patience"), [(True, 0), (True, 60), (False, 0)])
def test_progress_shows_only_for_long_work_on_a_terminal(monkeypatch, terminal, patience):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    with progress.Progress() as bar:
        bar.begin("solving")
        bar.report(0.25)
        time.sleep(0.2)
    assert ("25%" in screen.getvalue()) == (terminal and patience == 0)


def test_the_program_ends_before_python_is_dismantled():
    """Which is when one of Arrow's threads would, now and then, abort it."""
    script = """
import os, sys, motes.cli
class Late:
    def __del__(self, abort=os.abort): abort()
late = Late()
sys.exit(motes.cli.main())
"""
    ended = subprocess.run([sys.executable, "-c", script, "sum", "missing.csv"], check=False)
    assert ended.returncode == 2


def test_ctrl_c_ends_a_local_cluster_quietly(tmp_path):
    pytest.importorskip("distributed")
    os.mkfifo(tmp_path / "hits.csv")
    line = [sys.executable, "-m", "motes", "tracks", tmp_path / "hits.csv", "--workers", "1"]
    with (
        subprocess.Popen(line, stderr=subprocess.PIPE, start_new_session=True) as process,
        (tmp_path / "hits.csv").open("w"),  # which waits for a worker to read it
    ):
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)
