"""The record of a search. A fit is one row: a figure, and a combination of causes that closes its break."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from risk.kernel.arrays import Indices
from risk.market.layout import Missing
from risk.problems import InputError
from scenarios.reconciliation.trades.causes import Cause, InputCause
from scenarios.reconciliation.trades.inputs import FREE, INPUTS
from scenarios.reconciliation.trades.quoting import QUOTINGS

CAUSES: list[Cause] = [*INPUTS, *FREE, *QUOTINGS]
NUMBER = {cause: number for number, cause in enumerate(CAUSES)}
NONE = -1
PARTS = ["input", "input_2", "quoting", "quoting_2"]
NEAR = 3.5  # evidence from which a miss is worth a hint: it leaves 3% of the break
CLEAR = 3.0  # evidence from which a cause is worth further valuations
DEFAULTS = {
    "trade": 0,
    "measure": 0,
    **dict.fromkeys(PARTS, NONE),
    "value": np.nan,  # recomputed
    "evidence": 0.0,
    "extra": np.inf,  # the part of it that the quoting alone would not have
    "closes": True,  # or only comes near
    "is_exact": False,  # to the vendor's last digit
    "clashes": 0,  # how many of the trade's figures agree with ours and not with these inputs
    "parameter": np.nan,
    "moves": 0,  # a bit for each input that changes this figure
}


@dataclass
class Fits:
    """The fits found so far. `untried` names the causes under which nothing could be priced."""

    untried: set[str] = field(default_factory=set)
    _parts: list[dict[str, Any]] = field(default_factory=list)

    def add(self, inputs: Sequence[InputCause], trade: Indices, **columns: Any) -> None:
        if len(trade):
            numbers = dict(zip(PARTS, (NUMBER[cause] for cause in inputs), strict=False))
            self._parts.append(DEFAULTS | numbers | columns | {"trade": trade})

    def frame(self) -> pd.DataFrame:
        def column(name: str) -> np.ndarray:
            parts = (np.full(len(part["trade"]), part[name]) for part in self._parts)
            return np.concatenate([np.full(0, DEFAULTS[name]), *parts])

        self._parts = [{name: column(name) for name in DEFAULTS}]
        return pd.DataFrame(self._parts[0], copy=False)

    @contextmanager
    def attempt(self, *causes: Cause) -> Iterator[None]:
        """Try these causes. If they lead to a market on which nothing can be priced, record them as not tried."""
        try:
            yield
        except (InputError, Missing, FloatingPointError):
            self.untried.add(" + ".join(cause.words for cause in causes))
