"""Each of n tasks sends a parcel to each of n others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from dask.delayed import Delayed
from dask.sizeof import sizeof

from motes.dask._graphs import tasks

# Sending directly takes n² tasks. Through hubs it takes 2 n √n, but the data move twice.
_MOST_SENT_DIRECTLY = 32


@dataclass
class Mail:
    """Dask places tasks, and spills to disk, by size. That of a list it guesses from a sample."""

    parcels: list[Any]

    def __sizeof__(self) -> int:
        return sum(map(sizeof, self.parcels))


def _pick(mail: Mail, which: slice) -> Mail:
    return Mail(mail.parcels[which])


def _join(mails: Sequence[Mail]) -> Mail:
    return Mail([parcel for mail in mails for parcel in mail.parcels])


def _collected(orders: Sequence[Sequence[tuple[Delayed, slice]]]) -> list[Delayed]:
    """Picking is a task of its own so that it can run at the sender, and only the pick moves."""
    picks = iter(tasks(_pick, chain.from_iterable(orders)))
    return tasks(_join, ([list(islice(picks, len(order)))] for order in orders))


def exchanged(mails: Sequence[Delayed]) -> list[Delayed]:
    """Parcel j of mail i becomes parcel i of mail j."""
    count = len(mails)
    if count <= _MOST_SENT_DIRECTLY:
        return _collected([[(mail, slice(j, j + 1)) for mail in mails] for j in range(count)])
    width = math.isqrt(count)
    groups = [slice(first, min(first + width, count)) for first in range(0, count, width)]
    hubs = iter(_collected([[(mail, to) for mail in mails[by]] for to in groups for by in groups]))
    orders = []
    for to in groups:
        own, size = list(islice(hubs, len(groups))), to.stop - to.start
        orders += [[(hub, slice(j, None, size)) for hub in own] for j in range(size)]
    return _collected(orders)
