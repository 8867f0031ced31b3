"""Tracks from Python, on simulated events and on public ones."""

import json
import pickle

import motes
import numpy as np
import pandas as pd
import pytest
from motes.files.events import read_event, read_particles, read_truth
from motes.files.source import Source


@pytest.fixture
def trackml(data):
    def read(name, truth=None):
        hits, particles = (
            Source(str(data / f"tracks/{name}-{part}.csv.gz")) for part in ("hits", "particles")
        )
        event, (identifiers, known) = read_event(hits), read_particles(particles)
        if truth is None:
            return event, known, None
        return (
            event,
            known,
            read_truth(
                Source(str(data / f"tracks/{name}-{truth}.csv.gz")), event.hit_ids, identifiers
            ),
        )

    return read


@pytest.mark.parametrize(("pt_min", "efficiency", "fakes"), [(1, 0.975, 0.005), (0.5, 0.97, 0.01)])
def test_trackml_with_its_detector_file(trackml, device, pt_min, efficiency, fakes):
    event, *truth = trackml("event000021000", "pixeltruth")
    options = {"detector": motes.Detector.load("trackml"), "d0_max": 0.2, "pt_min": pt_min}
    tracks = motes.find_tracks(event.hits, device=device, **options)
    scores = motes.score_tracks(tracks, *truth, pt_min=pt_min)
    assert scores.efficiency >= efficiency
    assert scores.fake_rate <= fakes
    assert scores.duplicate_rate <= 0.001
    assert scores.by_eta.found.sum() == scores.by_pt.found.sum() == scores.found
    again = motes.find_tracks(event.hits, **options)
    assert np.array_equal(again.labels, tracks.labels)
    assert np.array_equal(again.covariance, tracks.covariance)


@pytest.mark.parametrize(("shift", "has_labels"), [(0, True), (1, True), (0, False)])
def test_trackml_by_default(trackml, device, shift, has_labels):
    event, *truth = trackml("event000021000", "pixeltruth")
    hits = event.hits + np.array([shift, 0, 0])
    scores = motes.score_tracks(
        motes.find_tracks(hits, event.layers if has_labels else None, device=device), *truth
    )
    assert scores.efficiency >= 0.96
    assert scores.fake_rate <= 0.01


def test_trackml_pixels_alone(trackml, device):
    event, particles, owners = trackml("event000021000", "pixeltruth")
    is_pixel = np.hypot(*event.hits[:, :2].T) < 200
    tracks = motes.find_tracks(event.hits[is_pixel], d0_max=0.2, device=device)
    scores = motes.score_tracks(tracks, particles, owners[is_pixel], min_track_hits=4)
    assert scores.efficiency >= 0.9
    assert scores.fake_rate <= 0.03


def test_another_trackml_event_by_its_parameters(trackml, device):
    event, particles, _ = trackml("event000001001")
    tracks = motes.find_tracks(
        event.hits, detector=motes.Detector.load("trackml"), d0_max=0.2, device=device
    )
    assert motes.score_tracks(tracks, particles).efficiency >= 0.965


def test_atlas_without_labels(data, device):
    table = pd.read_csv(data / "tracks/atlas_438_tracks.csv")
    tracks = motes.find_tracks(
        table[["x", "y", "z"]], d0_max=4, z0_max=250, pt_min=0.9, device=device
    )
    every_track = motes.Particles(*np.zeros((6, 438)), np.bincount(table.track))
    scores = motes.score_tracks(tracks, every_track, table.track)
    assert scores.targets == 438
    assert scores.efficiency >= 0.9
    assert scores.fake_rate <= 0.03


def test_each_library_gets_its_own_kind(kind):
    event = motes.simulate_event(60, seed=2)
    hits = event.hits.astype(np.float32)
    tracks = motes.find_tracks(kind.make(hits), kind.make(event.layers.astype(np.int32)))
    assert type(tracks.labels) is type(kind.make(hits))
    assert np.array_equal(
        kind.to_numpy(tracks.labels), motes.find_tracks(hits, event.layers).labels
    )
    assert motes.score_tracks(tracks, event).efficiency > 0.9


def test_suspect_events_are_warned_of():
    event = motes.simulate_event(100, pt_range=(2, 10), efficiency=1)
    with pytest.warns(RuntimeWarning, match="no track among .* in mm"):
        motes.find_tracks(event.hits / 1000, event.layers)
    hits = np.concatenate([event.hits, np.full((5000, 3), 9000)])
    with pytest.warns(RuntimeWarning, match="5,000 of the .* lie in no layer"):
        assert len(motes.find_tracks(hits, detector=event.detector)) == 100


def test_a_detector_is_edited_saved_and_loaded(tmp_path):
    detector = motes.Detector.from_hits(motes.simulate_event(500).hits)
    detector.layers[1].material = np.float32(0.5)
    detector.field_profile = [(1000.0, 0.9)]
    detector.save(tmp_path / "mine.json")
    assert (
        motes.Detector.load(tmp_path / "mine.json")
        == detector
        == pickle.loads(pickle.dumps(detector))
    )
    detector.layers[0].r = (50, 40)
    with pytest.raises(ValueError, match="r of layer 0"):
        detector.save(tmp_path / "mine.json")
    assert motes.Detector.load(tmp_path / "mine.json").layers[1].material == 0.5


VERSION_1 = {
    "format": "motes-detector",
    "version": 1,
    "field_profile": [[1000, 0.9]],
    "field_uncertainty": 0.02,
    "layers": [
        {
            "shape": "disc",
            "r": [30, 170],
            "z": [598, 602],
            "resolution_rphi": 0.01,
            "resolution_along": 0.02,
            "material": 0.03,
            "sensitive": True,
        }
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_of_the_detector_file_stays_readable(tmp_path, encoding):
    (tmp_path / "d.json").write_text(json.dumps(VERSION_1), encoding)
    layer = motes.Layer("disc", (30, 170), (598, 602), 0.01, 0.02, 0.03)
    assert motes.Detector.load(tmp_path / "d.json") == motes.Detector([layer], [(1000, 0.9)], 0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "motes-detector"),
        ({"colour": 1}, "colour"),
        ({"field_uncertainty": 10**400}, "too large"),
        ({"layers": [{"shape": "disc", "r": [1, 2]}]}, "layer 0 has the wrong keys.*'z'"),
        ({"layers": [{"shape": "cone", "r": [1, 2], "z": [1, 2]}]}, "cone"),
        ({"layers": [{"shape": "disc", "r": 5, "z": [1, 2]}]}, "pair of numbers"),
        ({"layers": [{"shape": "disc", "r": [1, 2], "z": [1, 2], "material": "thin"}]}, "material"),
        ({"field_profile": [[5, 1], [4, 1]]}, "must rise"),
    ],
)
def test_a_bad_detector_file_is_explained(tmp_path, change, message):
    (tmp_path / "d.json").write_text(json.dumps(VERSION_1 | change))
    with pytest.raises(motes.InvalidArgument, match=message):
        motes.Detector.load(tmp_path / "d.json")
