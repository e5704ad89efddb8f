"""Spearman rank correlations between series with missing values, a block at a time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from risk.kernel.arrays import Array, Indices

MOST_IN_WALK = 3_000  # series whose correlations are all held at once; any others are compared only with these
LEAST_MOVES = 20  # that two series must share to have a correlation
MARGIN = 2.0  # standard errors that are taken off a correlation, so that a short overlap counts for less
SIGNIFICANCE = 0.01  # the chance that a series of pure noise is linked to any other


@dataclass(frozen=True)
class Correlations:
    """Correlations of some series (rows) with others (columns), and how many moves each pair shares."""

    correlation: Array
    overlap: Array
    either_sign: bool

    @property
    def strength(self) -> Array:
        return np.abs(self.correlation) if self.either_sign else np.maximum(self.correlation, 0)

    def lower_bound(self, errors: float = MARGIN) -> Array:
        """A lower confidence bound on the strength, by Fisher's z, whose variance is 1 / (n - 3)."""
        z = np.arctanh(np.minimum(self.strength, 0.9999)) - errors / np.sqrt(np.maximum(self.overlap - 3, 1))
        return np.tanh(np.maximum(z, 0))

    def are_significant(self) -> np.ndarray:
        """Whether each correlation is significant, with Bonferroni's correction for its row."""
        return self.lower_bound(-float(special.ndtri(SIGNIFICANCE / 2 / max(self.overlap.shape[1], 1)))) > 0


class Ranks:
    """The moves of each series (rows) as centred ranks, so that one devaluation does not decide a correlation.

    With `either_sign`, series that move against each other are as close as those that move together, since the
    direction of a quote is only a convention.
    """

    def __init__(self, moves: pd.DataFrame, *, either_sign: bool) -> None:
        ranks = moves.rank().to_numpy(np.float32).T
        self.given = np.isfinite(ranks).astype(np.float32)
        centred = np.nan_to_num(ranks - (self.given.sum(axis=1, keepdims=True) + 1) / 2)
        size = np.sqrt((centred**2).sum(axis=1, keepdims=True) / self.given.sum(axis=1, keepdims=True))
        self.scores, self.either_sign = centred / size, either_sign

    def __len__(self) -> int:
        return len(self.scores)

    def correlations(self, rows: Indices, columns: Indices) -> Correlations:
        """Each pair's correlation over the moves that both have; 0 with too few, and for a series with itself."""
        one, other = self.scores[rows], self.scores[columns]
        (one_has, of_row), (other_has, of_column) = self._patterns(rows), self._patterns(columns)
        overlap = (one_has @ other_has.T)[of_row][:, of_column]
        count = np.maximum(overlap, 1)
        one_sum, other_sum = (one @ other_has.T)[:, of_column], (one_has @ other.T)[of_row]
        one_spread = (one**2 @ other_has.T)[:, of_column] - one_sum**2 / count
        other_spread = (one_has @ (other**2).T)[of_row] - other_sum**2 / count
        is_known = (overlap >= LEAST_MOVES) & (np.minimum(one_spread, other_spread) > 1e-3 * count)
        is_known &= rows[:, None] != columns
        size = np.sqrt(np.where(is_known, one_spread * other_spread, np.inf))
        return Correlations(
            np.clip((one @ other.T - one_sum * other_sum / count) / size, -1, 1), overlap, self.either_sign
        )

    def _patterns(self, rows: Indices) -> tuple[Array, Indices]:
        """The distinct patterns of holes, and each row's. Most series share one, which saves most of the work."""
        codes = pd.factorize(np.array([row.tobytes() for row in np.packbits(self.given[rows] > 0, axis=1)], object))[0]
        return self.given[rows[np.unique(codes, return_index=True)[1]]], codes
