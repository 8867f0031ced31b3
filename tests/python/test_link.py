"""Linking from Python, and its drop-in beside trackpy."""

import warnings

import motes
import motes.trackpy
import numpy as np
import pandas as pd
import pytest

from benchmarks.workloads import brownian

pytestmark = pytest.mark.filterwarnings("ignore::motes.CrowdingWarning")


@pytest.fixture
def trackpy():
    module = pytest.importorskip("trackpy")
    module.quiet()
    return module


def paths(linked):
    return sorted(sorted(rows) for rows in linked.groupby("particle").groups.values())


def movie(rng, names="yx", frames=8):
    """Shuffled, with missed detections, an absent frame and an index of its own."""
    places = rng.random((40, len(names))) * 70 ** (2 / len(names)) + rng.normal(
        size=(frames, 40, len(names))
    ).cumsum(0)
    table = pd.DataFrame(places.reshape(-1, len(names)), columns=list(names))
    table = table.assign(frame=np.repeat(np.arange(frames), 40) + 3, note="kept")
    table.index = table.index * 2 + 5
    return table[table.frame != 7].sample(frac=0.85, random_state=rng)


@pytest.mark.parametrize("seed", range(12))
def test_links_are_trackpys(trackpy, device, seed):
    rng = np.random.default_rng(seed)
    names = ("yx", "zyx")[seed % 2]
    table = movie(rng, names)
    search_range = tuple(rng.uniform(2, 4, len(names))) if seed % 3 == 0 else 3.5
    memory = seed // 4
    ours = motes.trackpy.link(table, search_range, memory=memory, device=device)
    assert paths(ours) == paths(trackpy.link(table, search_range, memory=memory))
    pd.testing.assert_frame_equal(
        ours.drop(columns="particle"), table.sort_values("frame", kind="stable")
    )


def test_iterators_ignore_gaps_as_trackpys_do(trackpy, rng):
    frames = [frame for _, frame in movie(rng).groupby("frame")]
    frames.insert(2, frames[0].iloc[:0])
    ours, theirs = (
        pd.concat(module.link_df_iter(iter(frames), 3.5, memory=1))
        for module in (motes.trackpy, trackpy)
    )
    assert paths(ours) == paths(theirs)
    arrays = [(10, np.zeros((1, 2))), (20, np.ones((1, 2)))]
    assert list(motes.trackpy.link_iter(arrays, 2)) == list(trackpy.link_iter(arrays, 2))


def test_predictors_and_transforms_work(trackpy, rng):
    table = movie(rng)
    table["x"] += 20 * table.frame
    drift = trackpy.predict.predictor(
        lambda t, point: point.pos + np.array([0, 20 * (t - point.t)])
    )
    options = {"memory": 2, "predictor": drift, "to_eucl": lambda x: x * [1, 0.5]}
    ours = motes.trackpy.link(table, 3, **options)
    assert paths(ours) == paths(trackpy.link(table, 3, **options))
    assert ours.particle.nunique() < 70

    def learning(link):
        predictor = trackpy.predict.DriftPredict(
            initial_guess=np.array([0, 20]), pos_columns=["y", "x"]
        )
        return paths(predictor.wrap_single(link, table, 3.5, memory=1))

    assert learning(motes.trackpy.link_df_iter) == learning(trackpy.link_df_iter)


def test_trackpys_analyses_take_the_result(trackpy, data):
    table = pd.read_csv(data / "link/bulk_water_100f.csv")
    linked = motes.trackpy.link(table, 5, memory=3)
    expected = trackpy.link(table, 5, memory=3)
    assert linked.particle.nunique() == 4829
    assert paths(linked) == paths(expected)
    long, also = (trackpy.filter_stubs(tracks, 25) for tracks in (linked, expected))
    np.testing.assert_allclose(trackpy.compute_drift(long), trackpy.compute_drift(also))
    np.testing.assert_allclose(trackpy.emsd(long, 0.1, 24, 5), trackpy.emsd(also, 0.1, 24, 5))


def test_keywords_are_accepted_or_refused_by_name(rng):
    table = movie(rng)
    plain = motes.trackpy.link(table, 3)
    assert plain.equals(
        motes.trackpy.link(
            table,
            3,
            link_strategy="numba",
            neighbor_strategy="BTree",
            adaptive_stop=1,
            adaptive_step=0.5,
        )
    )
    for name, value in {"dist_func": max, "link_strategy": "drop", "speed": 1}.items():
        with pytest.raises((ValueError, TypeError), match=name):
            motes.trackpy.link(table, 3, **{name: value})
    assert len(motes.trackpy.link(table.iloc[:0], 3).particle) == 0


def test_errors_and_warnings_point_at_the_users_own(rng):
    table = movie(rng)
    with pytest.warns(motes.CrowdingWarning) as caught:
        motes.trackpy.link(table.assign(x=table.x % 3, y=table.y % 3), 3)
    assert [warning.filename for warning in caught] == [__file__]
    table.loc[table.index[9], "x"] = np.nan
    with pytest.raises(ValueError, match=f"'x' has nan at index {table.index[9]};"):
        motes.trackpy.link(table, 3)


def test_a_linker_takes_a_float_columns_frame_numbers():
    linker = motes.Linker(1.0)
    assert [linker.step([[0]], frame).track[0] for frame in np.array([0.0, 1, 5])] == [0, 0, 1]
    with pytest.raises(ValueError, match="whole numbers"):
        linker.step([[0]], 6.5)


def test_each_library_gets_its_own_kind(kind):
    positions = kind.make(np.array([[9.9], [0.1], [5]], np.float32))
    found = motes.link(positions, kind.make(np.array([0, 1, 1], np.float32)), 1.0, cell=[10])
    assert type(found.track) is type(positions)
    assert kind.to_numpy(found.track).tolist() == [0, 0, 1]
    linker = motes.Linker(1.0)
    linker.step(positions)
    assert kind.to_numpy(linker.step(positions + 5, predicted=positions + 5).track).tolist() == [
        0,
        1,
        2,
    ]
    assert kind.to_numpy(linker.sources.frame).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="whole numbers"):
        motes.link(positions, [0, 0.5, 1], 1.0)


@pytest.mark.parametrize(("crowding", "warnings_wanted"), [(0.3, 0), (1, 0), (5, 1)])
def test_flags_catch_wrong_links_and_crowds_warn_once(device, crowding, warnings_wanted):
    n = 20_000
    positions, frames, truth, search_range = brownian(n, 3, crowding, seed=3)
    linker = motes.Linker(search_range, device=device)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first, second, _ = (linker.step(positions[frames == frame]) for frame in range(3))
    assert len(caught) == warnings_wanted
    is_linked = second.track < n
    is_wrong = truth[second.track[is_linked]] != truth[n : 2 * n][is_linked]
    assert not first.ambiguous.any()
    assert second.ambiguous[is_linked][is_wrong].mean() > 0.85
    assert second.ambiguous.sum() < 4 * is_wrong.sum()
    assert np.array_equal(
        motes.link(positions, frames, search_range).track[n : 2 * n], second.track
    )
