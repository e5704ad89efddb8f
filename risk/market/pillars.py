"""The pillars of one vol surface, as arrays for the kernels that fit their smiles."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.market.conventions import SmileConvention
from risk.market.factors import factor
from risk.market.kinds import Kind
from risk.market.layout import Layout, Surface

QUOTES_A_PILLAR = 5  # ATM, RR25, BF25, RR10, BF10


class Pillars(NamedTuple):
    """One vol surface's expiries and the positions of their quotes. Arrays have a row for each pillar."""

    subject: str
    convention: SmileConvention
    atm: list[str]
    quotes: list[str]  # all that the fit reads, beginning with `atm`
    positions: Indices  # of `quotes` in the layout
    quote_rows: Indices  # of `quotes` in the state
    rows: Indices  # the places of the pillar's quotes in `quotes`, or -1
    roots: Array  # square roots of the years to expiry
    lenders: dict[int, dict[int, float]]  # for each pillar without a quoted smile, those that it averages
    earlier: Indices  # the pillar before, or -1
    time_shares: Array  # 1 - earlier / own time; zero if total variance may fall between the two

    @classmethod
    def of(cls, layout: Layout, surface: Surface, known: Container[str]) -> "Pillars":
        """The surface's pillars that can be fitted from the `known` factors."""
        (names, years), wings = surface.atm, surface.wings
        kept = [
            at
            for at, atm in enumerate(names if wings else ())
            if atm in known and all(name in known for one in surface.borrowed[atm] for name in (one, *wings[one]))
        ]
        atm = [names[at] for at in kept]
        quotes = atm + [name for one in atm for name in wings.get(one, ())]
        place, rows = {name: at for at, name in enumerate(quotes)}, np.full((len(atm), QUOTES_A_PILLAR), -1)
        for its_rows, one in zip(rows, atm, strict=True):
            its_rows[: 1 + len(wings.get(one, ()))] = [place[name] for name in (one, *wings.get(one, ()))]
        follows = np.array([at - 1 in kept and not factor(names[at]).is_contract_vol for at in kept], bool)
        # Tenors of a commodity with futures are options on different prices, whose variance may well fall.
        has_calendar = not any(factor(name).tenor for name in layout.named(Kind.COMMODITY, surface.subject))
        borrowers = [one for one in atm if one not in wings]
        return cls(
            surface.subject,
            surface.convention,
            atm,
            quotes,
            np.array([layout.position[name] for name in quotes], np.intp),
            np.array([layout.state.first_row[name] for name in quotes], np.intp),
            rows,
            np.sqrt(years[kept]),
            {place[one]: {place[name]: weight for name, weight in surface.borrowed[one].items()} for one in borrowers},
            np.where(follows, np.arange(len(kept)) - 1, -1),
            np.where(follows & has_calendar, 1.0 - np.roll(years, 1)[kept] / years[kept], 0.0),
        )

    @property
    def state_rows(self) -> Indices:
        """The first of each pillar's rows in the state."""
        return self.quote_rows[: len(self.atm)]
