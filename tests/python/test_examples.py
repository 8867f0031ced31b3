"""The Python examples, the docstrings and the manual's code all run as written."""

import doctest
import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import motes
import numpy as np
import pytest
from motes.cli import main
from PIL import Image

ROOT = Path(__file__).parents[2]


def output_of(example, *arguments):
    return subprocess.run(
        [sys.executable, ROOT / "examples" / example, *arguments],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


def test_detr_matcher():
    pytest.importorskip("torch")
    assert output_of("detr_matcher.py") == "[[7, 300, 899], [7, 300, -1]]\n"


def test_tracker_gating():
    assert (
        output_of("tracker_gating.py")
        == "detection of each track: [1, 0, -1]\ndetections that start tracks: [2]\n"
    )


def test_segment_image(tmp_path, rng):
    clean = np.full((40, 60, 3), 40)
    clean[:, 30:, 0] = 200
    Image.fromarray((clean + rng.integers(-8, 9, clean.shape)).astype(np.uint8)).save(
        tmp_path / "noisy.png"
    )
    output_of("segment_image.py", tmp_path / "noisy.png", tmp_path / "segments.png")
    assert np.abs(np.asarray(Image.open(tmp_path / "segments.png")) - clean).max() <= 3


@pytest.mark.parametrize(
    "module",
    [
        "_assign",
        "_hough",
        "_mean_shift",
        "_neighbors",
        "_runtime",
        "_sum",
        "_link",
        "_detector",
        "_tracks",
        "_track_truth",
        "scipy",
        "sklearn",
        "trackpy",
        "dask._sum",
        "dask._neighbors",
        "dask._mean_shift",
        "dask._batches",
    ],
)
def test_docstrings(module):
    if module.startswith("dask"):
        pytest.importorskip("dask")
    failed, attempted = doctest.testmod(
        importlib.import_module(f"motes.{module}"), extraglobs={"motes": motes}
    )
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        if re.search(">>>|```python", page.read_text())
    ],
    ids=lambda page: page.name,
)
def test_manual(page):
    if page.name == "dask.md":
        pytest.importorskip("dask")
    assert not re.search("```python\n(?!>>>)", page.read_text()), "a block would not be run"
    examples = doctest.DocTestParser().get_doctest(
        page.read_text().replace("```", ""), {"motes": motes, "np": np}, page.name, str(page), 0
    )
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_the_manuals_commands(tmp_path, monkeypatch, rng, data):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)

    def write_table(name, header, rows):
        np.savetxt(name, rows, delimiter=",", header=header, comments="")

    np.save("scan.npy", rng.random((2000, 3)))
    write_table("localizations.csv", "x,y", 500 * rng.random((300, 2)))
    Path("event-hits.csv.gz").symlink_to(data / "tracks/reduced-gnn-hits.csv.gz")
    write_table("spots.csv", "frame,x,y", [[0, 1, 1], [1, 2, 1]])
    commands = re.findall("^motes (.*)", (ROOT / "docs/command-line.md").read_text(), re.MULTILINE)
    assert commands
    for words in map(shlex.split, commands):
        assert main(words) == 0
        assert Path(words[-1]).stat().st_size > 0
