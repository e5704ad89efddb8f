"""The types that describe a possible cause of a break. `inputs.py` and `quoting.py` list the causes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.validation.figures import Figures
from risk.validation.repricing import Changes

# The burdens. A random difference is seldom near a factor such as 100 or -1, so a gross cause needs less evidence
# than one that changes a figure by a fraction of a percent.
GROSS, SUBTLE = 5.5, 8.0
DRASTIC = {"touch", "side"}  # slots that change the payoff, so that a second cause's effect does not simply add
UNITS = np.array([1.0, -1.0, 1e-3, -1e-3, 1e-6, 1e3])  # signs and units that may apply to a whole trade


class Restated(NamedTuple):
    """How to turn our figure into the vendor's: (ours + `add`) x `times`. NaN where the cause cannot apply."""

    add: Any = 0.0
    times: Any = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Cause:
    """A possible reason for a break. `key` names it in a vendor profile, and `words` in the report.

    Two causes that share a slot cannot both hold. `burden` is the evidence that the cause needs to be named.
    """

    key: str
    words: str
    slots: tuple[str, ...]
    burden: float = SUBTLE

    def goes_with(self, other: "Cause") -> bool:
        return set(self.slots).isdisjoint(other.slots)


@dataclass(frozen=True, kw_only=True, eq=False)
class InputCause(Cause):
    """The vendor values the trade on other inputs or another model, so all its measures change together."""

    changes: Changes
    applies: Callable[[pd.DataFrame], Any] = lambda trades: True
    after: "InputCause | None" = None  # it needs a simulation, so it is tried only where this closed form comes near
    is_free: bool = False  # it has a parameter that is fitted to the break


def together(inputs: Iterable[InputCause]) -> Changes:
    """The changes of several input causes as one."""
    return reduce(or_, (cause.changes for cause in inputs))


@dataclass(frozen=True, kw_only=True, eq=False)
class QuotingCause(Cause):
    """The vendor has our valuation, and states one measure in another way."""

    measures: tuple[str, ...]
    restate: Callable[[Figures, str], Restated]
    is_costly: bool = False  # it needs further valuations
