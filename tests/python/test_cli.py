"""The commands, called in this process on small files."""

import csv
import io
import json
import sys
from pathlib import Path

import motes
import numpy as np
import pytest
from motes.cli import COMMANDS, main
from motes.cli.commands import neighbors

FILES = {
    "points.csv": "id,x,y,w,note\n01,0,0,1,=A1\n02,1,0,3,b\n03,9.5,0,1,c\n",
    "costs.csv": ",$weld^$,paint\nA,4,1\n=B,2,8\n",
    "blocked.csv": "1,inf\n2,inf\n",
    "sparse.mtx": "%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 0.5\n2 1 2\n",
    "spots.csv": "frame,x,y\n0,0,0\n1,0.5,0\n",
    "none.csv": "frame,x,y,z\n",
    "hits.txt": "100 5 20 0 0\n" * 4,
    "atoms.xyz": '2\nLattice="10 0 0 0 10 0 0 0 10"\nH 0.5 0 0\nO 9.5 0 0\n',
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


def cells(printed):
    return list(csv.reader(io.StringIO(printed.out)))


def test_sum_is_exact_and_reads_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1e100\n0.5\n-1e100\n")))
    assert run("sum -").out == "0.5\n"


def test_sum_of_an_array_of_any_shape_keeps_json_valid(run):
    np.save("cube.npy", np.full((2, 2, 2), np.inf, np.float32))
    summary = json.loads(run("sum cube.npy --json").out)
    assert (summary["total"], summary["values"]) == ("inf", 8)


def test_assign_uses_the_names(run, device):
    printed = run(f"assign costs.csv --device {device}")
    assert cells(printed) == [
        ["row", "column", "cost"],
        ["A", "paint", "1"],
        ["'=B", "$weld^$", "2"],
    ]
    assert printed.err.startswith("total 3 ")


@pytest.mark.parametrize(
    ("line", "total"),
    [
        ("costs.csv --maximize", 12),
        ("costs.csv --cost-limit 1.5", 1),
        ("blocked.csv --partial", 1),
        ("sparse.mtx", 2.5),
    ],
)
def test_assign_options(run, line, total):
    assert json.loads(run(f"assign {line} --json -o out.npy").out)["total"] == total
    assert np.load("out.npy")["cost"].sum() == total


def test_neighbors_names_its_columns_and_lists_each_pair_once(run):
    printed = run("neighbors points.csv --radius 1")
    assert printed.out == "i,j,distance\n0,1,1\n"
    assert "columns x, y" in printed.err


def test_neighbors_with_no_pairs_still_has_a_header(run):
    assert run("neighbors points.csv --radius 0.1").out == "i,j,distance\n"


@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ("", 1),
        ("--cell 10,10", 2),
        ("--cell 10,0,0,10 --periodic y", 1),
        ("--queries points.csv", 5),
    ],
)
def test_neighbors_options(run, options, pairs):
    assert len(cells(run(f"neighbors points.csv --radius 1 {options}"))) == 1 + pairs


def test_neighbors_uses_the_cell_of_a_file_of_atoms(run):
    pytest.importorskip("ase")
    header, row = cells(run("neighbors atoms.xyz --radius 2 --vectors"))
    assert header == ["i", "j", "distance", "shift_x", "shift_y", "shift_z", "dx", "dy", "dz"]
    assert row == ["0", "1", "1", "-1", "0", "0", "-1", "0", "0"]
    assert len(cells(run("neighbors atoms.xyz --radius 2 --periodic none"))) == 1


def test_neighbors_in_a_triclinic_cell(run, data):
    pytest.importorskip("ase")
    Path("crystal.xyz").symlink_to(data / "neighbors/extended.xyz")
    assert len(cells(run("neighbors crystal.xyz --radius 5"))) == 1 + 5158


def test_a_list_written_in_blocks_is_the_whole_list(run, rng, monkeypatch, device):
    np.save("cloud.npy", rng.random((300, 3)))
    line = f"neighbors cloud.npy --radius 0.3 --sort --device {device}"
    whole = run(line).out
    monkeypatch.setattr(neighbors, "BLOCK_PAIRS", 100)
    assert whole.count("\n") > 1000
    assert run(line).out == whole


def test_mean_shift_returns_the_input_with_clusters(run):
    assert cells(run("mean-shift points.csv --bandwidth 2 --weights w --shifted")) == [
        ["id", "x", "y", "w", "note", "cluster", "shifted_x", "shifted_y"],
        ["01", "0", "0", "1", "'=A1", "0", "0.75", "0"],
        ["02", "1", "0", "3", "b", "0", "0.75", "0"],
        ["03", "9.5", "0", "1", "c", "1", "9.5", "0"],
    ]


def test_mean_shift_keeps_an_earlier_cluster_column(run):
    run("mean-shift points.csv --bandwidth 2 --seeds bins -o first.parquet")
    header = cells(run("mean-shift first.parquet --bandwidth 2 --seeds points.csv"))[0]
    assert header[-2:] == ["cluster", "cluster_2"]


def test_hough_passes_its_keywords_on(run):
    expected = motes.hough_peaks([[100, 5, 20]] * 3, threshold=3, rho_range=(100, 900))
    run("hough hits.txt --max-hits 3 --threshold 3 --rho-range 100,900 -o peaks.npy")
    peaks = np.load("peaks.npy")
    assert len(peaks) > 0
    assert all(np.array_equal(peaks[name], getattr(expected, name)) for name in peaks.dtype.names)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("assign blocked.csv", 1, ""),
        ("assign missing.csv", 2, "missing.csv: No such file"),
        ("assign costs.csv -o costs.csv", 2, "is an input"),
        (
            "neighbors hits.txt --radius 1 --columns 1,2 --queries points.csv -o points.csv",
            2,
            "is an input",
        ),
        ("neighbors points.csv", 2, "required: --radius"),
        ("neighbors points.csv --radius -1", 2, "radius"),
        ("neighbors points.csv --radius 1 --cell 1,2,3", 2, "--cell needs 2 edges"),
        ("neighbors hits.txt --radius 1", 2, "choose with --columns"),
        ("mean-shift points.csv --shifted --seeds bins", 2, "--shifted"),
        ("hough points.csv", 2, "needs 3 coordinates"),
        ("sum points.csv", 2, "choose with --columns"),
        ("sum hits.txt --device abacus", 2, "abacus"),
        ("sum hits.txt --threads 0", 2, "threads"),
        ("frobnicate", 2, "invalid choice"),
    ],
)
def test_an_error_is_one_line(run, line, status, message):
    printed = run(line, status)
    assert not printed.out
    assert printed.err.startswith("motes: ")
    assert printed.err.count("\n") == 1
    assert message in printed.err


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [("ase", "sum atoms.xyz", "ase"), ("matplotlib", "assign costs.csv --plot a.png", "plot")],
)
def test_a_missing_extra_is_named(run, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install 'motes[{extra}]'" in run(line, 2).err


@pytest.mark.parametrize(
    "line",
    [
        "assign costs.csv",
        "assign sparse.mtx",
        "neighbors points.csv --radius 1 --columns x",
        "neighbors many.npy --radius 0.005",
        "mean-shift points.csv --bandwidth 2",
        "hough hits.txt --rho-bins 32 --phi-bins 32",
        "hough hits.txt --rho-bins 32 --phi-bins 32 --max-hits 0",
        "link spots.csv --search-range 1",
        "link none.csv --search-range 1",
        "neighbors none.csv --radius 1",
        "mean-shift none.csv",
        "tracks none.csv",
        "assign none.csv",
        "demo",
    ],
)
def test_plots_are_drawn(run, rng, line):
    image = pytest.importorskip("matplotlib.image")
    np.save("many.npy", rng.random((60_000, 2)))
    run(f"{line} --json --plot picture.png")
    assert image.imread("picture.png").std() > 0.05


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"example:\n  motes {command}" in run(f"{command} --help").out


def test_info(run):
    assert motes.instruction_set() in run("info").out
    assert json.loads(run("info --json").out)["devices"] == motes.devices()


def test_demo_passes(run, device):
    assert run(f"demo --device {device}").out.count(" ok\n") == 7


def test_demo_fails_on_a_wrong_answer(run, monkeypatch):
    monkeypatch.setattr(motes, "sum", lambda values, device: np.sum(values))
    assert run("demo", 1).out.count("FAILED") == 1


def test_link_adds_a_column_to_the_rows_as_they_are(run, device):
    Path("spots.csv").write_text("Frame;X [um];Y [um];note\n3,0;9,9;0;=A1\n1;0,1;0;b\n1;5;5;c\n")
    printed = run(
        f"link spots.csv --search-range 1,2 --memory 1 --cell 10,10 --ambiguous --device {device}"
    )
    assert [row[3:] for row in cells(printed)] == [
        ["note", "particle", "ambiguous"],
        ["'=A1", "0", "false"],
        ["b", "0", "false"],
        ["c", "1", "false"],
    ]
    assert "frame numbers" in run("link points.csv --search-range 1", 2).err
    assert (
        "line 4, column x: '9.5' is not a whole"
        in run("link points.csv --search-range 1 --frame-column x --columns y", 2).err
    )


def test_tracks_writes_labels_fits_and_a_detector(run, device):
    event = motes.simulate_event(200)
    np.savetxt("event.txt", event.hits, "%.17g")
    expected = motes.find_tracks(event.hits, pt_min=0.7)
    outputs = "--parameters fits.npy --save-detector d.json"
    printed = run(f"tracks event.txt --pt-min 0.7 {outputs} --device {device}")
    assert cells(printed) == [
        ["hit_id", "track_id"],
        *([str(i), str(label)] for i, label in enumerate(expected.labels)),
    ]
    fits = np.load("fits.npy")
    assert np.array_equal(fits["qopt"], expected.qopt)
    assert np.array_equal(fits["cov_phi_d0"], expected.covariance[:, 4, 1])
    assert (
        run("tracks event.txt --pt-min 0.7 --detector d.json --plot event.png").out == printed.out
    )
    assert "is an input" in run("tracks event.txt --detector d.json --save-detector d.json", 2).err
    assert "--truth needs" in run("tracks event.txt --truth event.txt", 2).err
    assert "nowhere" in run("tracks event.txt --detector nowhere", 2).err
