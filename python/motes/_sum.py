"""Correctly rounded sums."""

from motes import _motes
from motes._arrays import Argument, Caller
from motes._libraries import NUMPY, Array


def sum(x: object, *, device: object = None) -> Array:
    """The exact sum of all of `x`, rounded once, to nearest with ties to even.

    The result is a scalar of `x`'s float type. It has the same bits for any order of the values,
    any number of threads and any device. On a GPU the call does not wait.

    >>> float(motes.sum([1e308, 1e308, -1e308]))
    1e+308
    """
    values = Argument("x", x)
    values.array = values.library.flat(values.array)
    caller = Caller(values, device)
    total = caller.receive(_motes.sum(caller.lend(values, values.float_type), caller.setting))
    return total[()] if values.library is NUMPY else total
