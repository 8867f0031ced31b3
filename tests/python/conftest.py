import os
import signal
from dataclasses import dataclass
from pathlib import Path

import motes
import numpy as np
import pytest

# A shell starts a background job with Ctrl-C ignored, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def require_gpu(why_not):
    if not why_not:
        return
    if os.environ.get("MOTES_REQUIRE_GPU") == "1":
        pytest.fail(why_not)
    pytest.skip(why_not)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        require_gpu(motes.why_no_gpu())
    return request.param


@pytest.fixture
def torch_cuda():
    require_gpu(motes.why_no_gpu())
    return pytest.importorskip("torch")


@pytest.fixture
def data():
    if "MOTES_DATA" not in os.environ:
        pytest.skip("MOTES_DATA does not name the folder of public data")
    return Path(os.environ["MOTES_DATA"])


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@dataclass
class Kind:
    """One array library on one device."""

    name: str
    make: object
    to_numpy: object


def array_kind(library, device):
    if library == "numpy":
        return Kind(library, np.asarray, np.asarray)
    module = pytest.importorskip(library)
    if library == "torch":
        return Kind(
            library, lambda x: module.as_tensor(x, device=device), lambda x: x.cpu().numpy()
        )
    if library == "cupy":
        return Kind(library, module.asarray, module.asnumpy)
    return Kind(library, lambda x: module.device_put(x, module.devices(device)[0]), np.asarray)


@pytest.fixture(params=["numpy-cpu", "torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"])
def kind(request):
    library, device = request.param.split("-")
    if device == "cuda":
        require_gpu(motes.why_no_gpu())
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return array_kind(library, device)
