"""motes as a guest in someone else's process."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import motes
import numpy as np
import pytest
import threadpoolctl


def output_of(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    return done.stdout.strip() or done.stderr


def endless(device):
    points = np.random.default_rng(0).random((30_000, 2))
    return motes.mean_shift(points, 0.2, kernel="gaussian", tol=0, max_iter=10**6, device=device)


def test_the_environment_sets_threads_and_instruction_set():
    code = "import motes; print(motes.get_threads(), motes.instruction_set())"
    assert output_of(code, OMP_NUM_THREADS="5", MOTES_ISA="baseline") == "5 baseline"
    assert "MOTES_ISA must be" in output_of(code, MOTES_ISA="mmx")


def test_threadpoolctl_limits_the_pool():
    before = motes.get_threads()
    with threadpoolctl.threadpool_limits(7):
        assert motes.get_threads() == 7
    assert motes.get_threads() == before


def test_ctrl_c_stops_a_call(device):
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless(device)
    assert motes.sum([1.0, 2.0], device=device) == 3


def test_progress_is_reported_and_its_errors_come_back(device):
    def listener(share):
        raise LookupError(share)

    with motes.progress(listener), pytest.raises(LookupError) as caught:
        endless(device)
    assert 0 <= caught.value.args[0] <= 1


def count_in_child(results):
    results.put(int(motes.count_neighbors(np.arange(100_000.0)[:, None], 1.0).sum()))
    try:
        results.put(motes.sum([1.0], device="cuda"))
    except motes.DeviceError as error:
        results.put(str(error))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_a_cpu_and_a_clear_word_on_the_gpu(device):
    with threadpoolctl.threadpool_limits(3):
        motes.sum(np.ones(1 << 22))
        motes.sum([1.0], device=device)
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        child = context.Process(target=count_in_child, args=[results])
        child.start()
    assert results.get(timeout=60) == 2 * 99_999
    on_gpu = results.get(timeout=60)
    child.join()
    if device == "cuda":
        assert "after a fork" in on_gpu


def test_other_threads_run_during_a_call():
    stop = threading.Event()

    def listener(share):
        if stop.is_set():
            raise InterruptedError

    threading.Thread(target=lambda: (time.sleep(0.1), stop.set())).start()
    with motes.progress(listener), pytest.raises(InterruptedError):
        endless("cpu")
