"""The Hough accumulator in plain NumPy. The engine never stores it, but pictures and checks do."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from motes.files.table import Numbers

_CELLS_AT_ONCE = 2**22


@dataclass
class Binning:
    sectors: int
    theta_bins: int
    rho_bins: int
    phi_bins: int
    rho_range: tuple[float, float]

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        return cls(**{field.name: keywords[field.name] for field in fields(cls)})

    def slices(self, hits: Numbers) -> Numbers:
        """For each hit, sector · theta_bins + theta_bin."""
        x, y, z = hits.astype(np.float64).T
        turns = np.arctan2(y, x) / (2 * np.pi) % 1
        half_turns = np.arctan2(np.hypot(x, y), z) / np.pi
        sector = np.minimum(turns * self.sectors, self.sectors - 1).astype(int)
        theta_bin = np.minimum(half_turns * self.theta_bins, self.theta_bins - 1).astype(int)
        return np.asarray(sector * self.theta_bins + theta_bin)

    def votes(self, hits: Numbers) -> Numbers:
        """The accumulator (rho_bins, phi_bins) of the hits of one slice."""
        low, high = np.array(self.rho_range, np.float32)
        step = (high - low) / np.float32(self.rho_bins)
        phi = np.arange(self.phi_bins, dtype=np.float32) * np.float32(2 * np.pi / self.phi_bins)
        cos, sin = (f(phi.astype(np.float64)).astype(np.float32) for f in (np.cos, np.sin))
        votes = np.zeros(self.rho_bins * self.phi_bins, np.int64)
        for part in np.array_split(hits, 1 + len(hits) * self.phi_bins // _CELLS_AT_ONCE):
            x, y = part.astype(np.float32).T[:2, :, None]
            with np.errstate(all="ignore"):
                rho = (x * x + y * y) / 2 / (x * cos + y * sin)
            voting = (low < rho) & (rho <= high)
            rho_bin = np.minimum((rho[voting] - low) / step, self.rho_bins - 1).astype(int)
            cell = rho_bin * self.phi_bins + voting.nonzero()[1]
            votes += np.bincount(cell, minlength=len(votes))
        return votes.reshape(self.rho_bins, self.phi_bins)
