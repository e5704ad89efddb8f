"""Moves of the market, to be applied to today's levels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, get_args

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.factors import factor
from risk.market.kinds import ShockKind
from risk.problems import InputError

Selection = slice | list[int] | Indices | Mask


class Scenarios(Protocol):
    """A `ScenarioSet`, or a generator of Monte Carlo scenarios that makes each part when it is taken."""

    @property
    def labels(self) -> pd.Index: ...
    @property
    def roll_days(self) -> float: ...
    def __len__(self) -> int: ...
    def take(self, which: Selection) -> "ScenarioSet": ...


@dataclass(frozen=True, eq=False)
class ScenarioSet:
    """`shocks[i, s]` moves `factors[i]` in scenario s; factors that are not named stay where they are.

    A `log` shock multiplies a level by exp(shock) and an `absolute` one is added, in decimals for rates and vols.
    `roll_days` of time pass in every scenario, with quotes and the spot lag held.
    """

    factors: Sequence[str]
    kinds: Sequence[ShockKind]
    shocks: Array
    labels: pd.Index = field(default_factory=lambda: pd.RangeIndex(0))
    weights: Array | None = None
    horizon: int = 1
    roll_days: float = 0.0

    def __post_init__(self) -> None:
        if self.shocks.ndim != 2 or not len(self.factors) == len(self.kinds) == len(self.shocks):
            raise ValueError("shocks must have one row, and one kind, for each factor")
        if len(set(self.factors)) != len(self.factors):
            raise InputError("a factor is named twice among the shocks; keep one")
        if self.shocks.dtype != float or not self.shocks[:1].flags.c_contiguous:  # a run of scenarios needs no copy
            object.__setattr__(self, "shocks", np.ascontiguousarray(self.shocks, dtype=float))
        if not len(self.labels):
            object.__setattr__(self, "labels", pd.RangeIndex(len(self)))

    def __len__(self) -> int:
        return self.shocks.shape[1]

    @classmethod
    def unchanged(cls, count: int = 1, *, roll_days: float = 0.0) -> "ScenarioSet":
        return cls([], [], np.zeros((0, count)), roll_days=roll_days)

    @classmethod
    def from_frame(
        cls, shocks: pd.DataFrame, kinds: Mapping[str, ShockKind] | None = None, **more: Any
    ) -> "ScenarioSet":
        """From one row per scenario and one column per factor; a factor not in `kinds` takes its default kind."""
        if not isinstance(shocks, pd.DataFrame):
            raise InputError("the shocks must be a DataFrame: a row for each scenario, a column for each factor")
        names = list(map(_factor_name, shocks.columns))
        stated = {_factor_name(name): kind for name, kind in (kinds or {}).items()}
        for name, kind in stated.items():
            if kind not in get_args(ShockKind):
                raise InputError(f"the kind of shock to {name} is {kind!r}; write log or absolute")
        chosen = [stated.get(name, factor(name).default_shock) for name in names]
        return cls(names, chosen, _sizes(shocks).T, shocks.index, **more)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.shocks.T, self.labels, list(self.factors))

    def and_unchanged(self) -> "ScenarioSet":
        """These scenarios and one more, in which nothing moves."""
        shocks = np.hstack([self.shocks, np.zeros((len(self.factors), 1))])
        labels = pd.Index(np.append(self.labels.to_numpy(object), "unchanged"), object)
        return replace(self, shocks=shocks, labels=labels, weights=None)

    def only(self, names: Iterable[str]) -> "ScenarioSet":
        """These scenarios with only those of their factors that are named."""
        rows = sorted(self._rows[name] for name in names if name in self._rows)
        factors, kinds = [self.factors[row] for row in rows], [self.kinds[row] for row in rows]
        return replace(self, factors=factors, kinds=kinds, shocks=self.shocks[rows])

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.factors)}

    def take(self, which: Selection) -> "ScenarioSet":
        """Some of the scenarios, by slice, positions or mask."""
        weights = None if self.weights is None else self.weights[which]
        shocks, labels = self.shocks[:, which], self.labels[which]
        # Not by `replace`, which is slow for a backtest's calls on every day.
        return ScenarioSet(self.factors, self.kinds, shocks, labels, weights, self.horizon, self.roll_days)


def _factor_name(typed: object) -> str:
    try:
        return str(factor(str(typed)))
    except ValueError as error:
        raise InputError(str(error)) from None


def _sizes(shocks: pd.DataFrame) -> Array:
    """The shocks as floats. "5%" is refused, as it may mean a log move, a relative one or five points."""
    is_numeric = all(map(pd.api.types.is_numeric_dtype, shocks.dtypes))
    sizes = (shocks if is_numeric else shocks.apply(pd.to_numeric, errors="coerce")).to_numpy(float, na_value=np.nan)
    for row, column in np.argwhere(np.isnan(sizes) & shocks.notna().to_numpy(bool))[:1]:
        place = f"the shock to {shocks.columns[column]} in scenario {shocks.index[row]}"
        raise InputError(f"{place} is {shocks.iat[row, column]}; give a number such as 0.05")
    return sizes


def in_parts(scenarios: Scenarios, size: int) -> Iterator[ScenarioSet]:
    """The scenarios in consecutive parts, made one at a time so that Monte Carlo draws are never all in memory."""
    return (scenarios.take(slice(first, first + size)) for first in range(0, len(scenarios), size))
