"""The drop-ins pass their peers' own tests, which are run from the installed packages."""

import importlib.util
import os
import pickle
import subprocess
import sys

import motes.scipy
import motes.sklearn
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

RUN_WITH_DROP_INS = """
import importlib, sys, pytest
peer, ours, test_file = sys.argv[1:]
peer, ours = importlib.import_module(peer), importlib.import_module(ours)
for name in ours.__all__:
    assert hasattr(peer, name)
    setattr(peer, name, getattr(ours, name))
options = ["-q", "-p", "no:cacheprovider", "-c", "/dev/null", "--confcutdir", "/"]
sys.exit(pytest.main([*options, "--rootdir", test_file.rpartition("/")[0], test_file]))
"""


@pytest.mark.parametrize(
    ("peer", "ours", "tests"),
    [
        ("scipy.optimize", "motes.scipy", "test_linear_assignment"),
        ("sklearn.cluster", "motes.sklearn", "test_mean_shift"),
    ],
)
def test_the_peers_own_tests_pass(peer, ours, tests, tmp_path):
    test_file = importlib.util.find_spec(f"{peer}.tests.{tests}").origin
    done = subprocess.run(
        [sys.executable, "-c", RUN_WITH_DROP_INS, peer, ours, test_file],
        cwd=tmp_path,
        env=os.environ | {"SKLEARN_RUN_FLOAT32_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_mean_shift_is_a_valid_estimator():
    results = check_estimator(motes.sklearn.MeanShift(), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_mean_shift_pickles_in_a_pipeline(device):
    points = np.array([[0, 0], [0, 1], [1, 0], [20, 20], [21, 20.0]])
    pipeline = make_pipeline(
        StandardScaler(), motes.sklearn.MeanShift(bandwidth=0.5, device=device)
    ).fit(points)
    assert pickle.loads(pickle.dumps(pipeline)).predict([[19, 19], [2, 2]]).tolist() == [1, 0]


def test_large_integers_are_solved_exactly_and_wider_ones_as_scipy_does():
    assert motes.scipy.linear_sum_assignment(2**60 + np.array([[1, 0], [0, 1]]))[1].tolist() == [
        1,
        0,
    ]
    assert motes.scipy.linear_sum_assignment(np.array([[2**63 - 1, 0], [0, 2**63 - 1]]))[
        1
    ].tolist() == [1, 0]
