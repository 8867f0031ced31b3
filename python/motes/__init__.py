"""Exact algorithms on points, on the CPU and on CUDA GPUs.

Every function takes NumPy, PyTorch, CuPy or JAX arrays, and returns that kind, on their device.
"""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from motes._api import *  # noqa: F403
else:
    # NumPy and the extension load on first use, so that `motes --help` does not wait for them.
    def __getattr__(name: str) -> object:
        if not name.startswith("_") or name == "__all__":
            import motes._api as api

            globals().update({key: getattr(api, key) for key in api.__all__}, __all__=api.__all__)
        if name not in globals():
            raise AttributeError(f"module 'motes' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
