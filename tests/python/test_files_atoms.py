import numpy as np
import pytest
from motes.files.errors import InputError
from motes.files.points import find_points
from motes.files.reader import read_table
from motes.files.source import Source

pytest.importorskip("ase")

# Each gives one frame with a single atom at (x, 2, 3) Å in a box of 10 × 20 × 30 Å.
FRAMES = {
    "a.xyz": lambda x: f'1\nLattice="10 0 0 0 20 0 0 0 30"\nH {x} 2 3\n',
    "a.gro": lambda x: f"water\n1\n    1SOL     OW    1{x / 10:8.3f}   0.200   0.300\n 1 2 3\n",
    "dump.melt": lambda x: (
        "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\nITEM: BOX BOUNDS pp pp pp\n"
        f"-5 5\n0 20\n0 30\nITEM: ATOMS xs ys zs\n{(x + 5) / 10} 0.1 0.1\n"
    ),
}


@pytest.fixture(params=FRAMES)
def trajectory(request, tmp_path):
    frame = FRAMES[request.param]
    (path := tmp_path / request.param).write_text(frame(1) + frame(4) + "\n", newline="\r\n")
    return path


@pytest.mark.parametrize(("frame", "x"), [(None, 1), (1, 4)])
def test_a_frame_comes_with_its_cell(trajectory, frame, x):
    snapshot = read_table(Source(str(trajectory)), frame)
    assert np.allclose(find_points(snapshot).coordinates, [[x, 2, 3]])
    assert np.array_equal(snapshot.cell, np.diag([10, 20, 30]))
    assert snapshot.periodic == (True, True, True)


def test_a_frame_past_the_end_is_refused(trajectory):
    with pytest.raises(InputError, match="no frame 2"):
        read_table(Source(str(trajectory)), 2)


def test_a_frame_cut_short_is_refused(trajectory):
    trajectory.write_text("\n".join(trajectory.read_text().strip().splitlines()[:-1]))
    with pytest.raises(InputError, match="cannot read frame 1"):
        read_table(Source(str(trajectory)), 1)


@pytest.mark.parametrize(
    ("file", "atoms", "edge"), [("lysozyme.gro", 1960, 70.1008), ("nacl.lammpstrj", 512, 22.560801)]
)
def test_public_trajectories(data, file, atoms, edge):
    snapshot = read_table(Source(str(data / "neighbors" / file)))
    assert len(snapshot) == atoms
    assert np.allclose(snapshot.cell, edge * np.eye(3))
