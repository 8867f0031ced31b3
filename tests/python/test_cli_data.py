"""The commands on public data with known results."""

import json

import numpy as np
import pytest
from motes.cli import main


@pytest.fixture
def run(capsys, data, device):
    def run(command, file, *options):
        assert main([command, str(data / file), *options, "--device", device]) == 0
        return capsys.readouterr().out

    return run


def rows(text, dtype=float):
    return np.loadtxt(text.splitlines(), dtype, delimiter=",", skiprows=1)


def test_assign_finds_the_published_optimum(run):
    row, column, cost = rows(run("assign", "assign/assign500.txt"), int).T
    assert cost.sum() == 991
    assert sorted(row) == sorted(column) == list(range(500))


def test_neighbors_counts_the_pairs_of_a_room_scan(run, device):
    summary = json.loads(run("neighbors", "neighbors/room_scan1.npy", "--radius", "0.02", "--json"))
    assert summary["pairs"] == 22_115_153
    assert summary["device"] == device


def test_mean_shift_ends_beside_the_reference(run, data):
    options = ("--bandwidth", "1", "--kernel", "gaussian", "--cutoff", "1", "--shifted")
    table = rows(run("mean-shift", "mean_shift/r15_points.txt", *options))
    reference = np.loadtxt(data / "mean_shift/r15_shifted.txt", delimiter=",")
    assert len(set(table[:, 2])) == 15
    assert np.linalg.norm(table[:, 3:] - reference, axis=1).max() < 0.1


def test_hough_lists_exactly_the_known_peaks(run, data):
    peaks = rows(run("hough", "hough/hits-5000.txt"))[:, :5]
    assert len(peaks) == 11_476
    assert np.array_equal(peaks, rows((data / "hough/peaks-5000.csv").read_text()))


def test_sum_of_a_named_column(run):
    total = run("sum", "mean_shift/thunderstorm_ecoli_storm.csv", "--columns", "x [nm]")
    assert total == "564423596.818\n"


@pytest.mark.parametrize(
    ("file", "search_range", "memory", "links"),
    [
        ("bulk_water_100f.csv", 5, 3, 56_005),
        ("trackmate7_cells_spots.csv", 15, 1, 4047),
        ("trackmate7_cells_spots.csv", 25, 1, 4052),
    ],
)
def test_link(data, device, capsys, file, search_range, memory, links):
    options = ["--search-range", str(search_range), "--memory", str(memory), "--device", device]
    assert main(["link", str(data / "link" / file), "--json", *options]) == 0
    assert json.loads(capsys.readouterr().out)["links"] == links


def test_tracks_prints_the_scores(data, device, capsys):
    hits, truth, particles = (
        str(data / f"tracks/reduced-gnn-{part}.csv.gz") for part in ("hits", "truth", "particles")
    )
    assert (
        main(
            [
                "tracks",
                hits,
                "--truth",
                truth,
                "--particles",
                particles,
                "--json",
                "--device",
                device,
            ]
        )
        == 0
    )
    printed = capsys.readouterr()
    assert json.loads(printed.out)["efficiency"] > 0.95
    assert "of 45 targets, fakes 0.00%" in printed.err
