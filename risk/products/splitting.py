"""The interface for products that split their tickets into legs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.history import History
from risk.tables import Table
from risk.tables.derived import FromColumn, Rows

__all__ = ["FromColumn", "TicketRows"]

LEG, LEG_WEIGHT, TICKET_PRODUCT = "leg", "leg_weight", "ticket_product"


def within_leg(table: Table, name: Any) -> Any:
    """The name of a leg that is made from rows which may be legs themselves, such as 2/premium."""
    if LEG not in table:
        return name
    outer = table.text(LEG)
    return (outer + "/" + name).str.strip("/").to_numpy(object)


@dataclass(eq=False)
class TicketRows:
    """One product's rows of the positions, as they were typed. Ended and cancelled ones are among them."""

    table: Table
    history: History
    underlying: NDArray[np.str_]  # as mrisk spells it, without a contract; "" where it is not known
    legs: list[Rows] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.table)

    def add_leg(
        self, name: Any, rows: Indices | Mask | bool = True, /, *, weight: Array | float = 1.0, **cells: Any
    ) -> None:
        """Give these rows a leg: a copy of the row with some cells replaced, and `weight` times its signed notional.

        `rows` is a mask, or positions that may repeat. The name, the weight and each cell are one value or an array
        with an entry for each new leg. A cell may also be a `FromColumn`, or "" to clear it.
        """
        rows = np.asarray(rows)
        positions = np.flatnonzero(np.broadcast_to(rows, len(self))) if rows.dtype == bool else rows
        if len(positions):
            self.legs.append(Rows(positions, {**cells, LEG: name, LEG_WEIGHT: weight}))
