"""`motes tracks` on small detectors, on many files, and with the truth."""

import json
from pathlib import Path

import motes
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from motes.cli import main


def write(path, **columns):
    pyarrow.csv.write_csv(pa.table(columns), path)


def write_hits(path, hits, **more):
    write(path, **dict(zip("xyz", hits.T, strict=True)), **more)


@pytest.fixture
def event(tmp_path, monkeypatch):
    """Sixty particles in four barrels, as hits.csv, particles.csv and truth.csv."""
    monkeypatch.chdir(tmp_path)
    detector = motes.Detector(motes.Detector.example().layers[:4])
    event = motes.simulate_event(
        60, detector=detector, pt_range=(2, 9), eta_max=0.8, efficiency=1, noise=0
    )
    write_hits("hits.csv", event.hits, layer=[f"BPix{layer + 1}" for layer in event.layers])
    true = event.particles
    pt, zero = 1 / np.abs(true.qopt), np.zeros(60)
    vertex = {"vx": zero, "vy": zero, "vz": true.z0}
    momentum = {
        "px": pt * np.cos(true.phi),
        "py": pt * np.sin(true.phi),
        "pz": pt * np.sinh(true.eta),
    }
    rest = {"q": np.sign(true.qopt), "nhits": true.hit_count}
    write("particles.csv", particle_id=np.arange(1, 61), **vertex, **momentum, **rest)
    write("truth.csv", hit_id=np.arange(240), particle_id=event.particle_of_hit + 1)
    return event


@pytest.fixture
def run(event, capsys):
    def run(line):
        assert main(["tracks", *line.split(), "--json"]) == 0
        printed = capsys.readouterr()
        assert printed.err.count("\n") == 1
        return json.loads(printed.out), printed.err

    return run


def test_layers_may_have_names(run, capsys):
    assert run("hits.csv")[0]["tracks"] == 60
    Path("gap.csv").write_text("x,y,z,layer\n40,0,0,BPix1\n75,0,0,n/a\n")
    assert main(["tracks", "gap.csv"]) == 2
    assert "line 3, column layer: 'n/a' names no layer" in capsys.readouterr().err


def test_a_value_may_start_with_a_minus_sign(run, event):
    write_hits("moved.csv", event.hits - [1, 0, 0], layer=event.layers)
    run("moved.csv --beam-spot -1,0 --field -.2e1 --parameters fits.npy")
    expected = motes.find_tracks(event.hits - [1, 0, 0], event.layers, beam_spot=(-1, 0), field=-2)
    assert len(expected) > 0
    assert np.array_equal(np.load("fits.npy")["d0"], expected.d0)


def test_four_layers_are_scored_once_the_named_cuts_are_lowered(run):
    line = "hits.csv --particles particles.csv --truth truth.csv"
    summary, said = run(line)
    assert (summary["efficiency"], summary["fake_rate"]) == (None, None)
    assert "nan" not in said
    assert "--min-particle-hits 6, no track passes --min-track-hits 5" in said
    said = run(f"{line} --min-particle-hits 4 --min-track-hits 4")[1]
    assert "efficiency 100.00% of 60 targets, fakes 0.00%" in said


def test_an_event_may_have_no_hits(run):
    Path("none.csv").write_text("hit_id,x,y,z,layer\n")
    summary, said = run("hits.csv none.csv hits.csv -o tracks.npy")
    assert (summary["tracks"], summary["events"]) == (120, 3)
    assert np.bincount(np.load("tracks.npy")["event"]).tolist() == [240, 0, 240]
    assert "none.csv: a header with no rows" in said


def test_a_learned_detector_may_have_too_few_layers(run, event):
    write_hits("two.csv", event.hits[event.layers < 2])
    assert run("two.csv --save-detector two.json")[0]["tracks"] == 0
    assert len(motes.Detector.load("two.json").layers) == 2


@pytest.mark.parametrize("files", ["far.csv", "hits.csv far.csv hits.csv"])
def test_a_warning_is_given_once_with_its_file(run, event, files):
    event.detector.save("four.json")
    write_hits("far.csv", np.vstack([event.hits, event.hits * 10, event.hits * 20]))
    summary, said = run(f"{files} --detector four.json")
    assert summary["warnings"] == ["far.csv: 480 of the 720 hits lie in no layer of the detector"]
    assert f"warning: {summary['warnings'][0]}" in said
    assert said.count("in no layer") == 1


def test_truth_with_no_rows_is_refused(event, capsys):
    Path("none.csv").write_text("hit_id,particle_id\n")
    assert main(["tracks", "hits.csv", "--particles", "particles.csv", "--truth", "none.csv"]) == 2
    assert "none.csv: it has no rows" in capsys.readouterr().err
