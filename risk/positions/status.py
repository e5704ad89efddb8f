"""The booking system's `status` column: live, cancelled, exercised and so on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Mask
from risk.products.splitting import LEG
from risk.statuses import KNOCKED_OUT, REDEEMED
from risk.tables import Table
from risk.tables.cells import MISSING_MARKS
from risk.tables.names import name_key, quoted
from risk.tickets import is_fixing_leg

# Words with one meaning only. A pending trade may not have been dealt, and an amended one may be the old version.
WORDS = {
    "live": "live active open outstanding new booked done executed verified validated confirmed matched approved",
    "cancelled": "cancelled canceled cancel cxl void voided deleted rejected rescinded busted",
    "terminated": "terminated unwound closedout lapsed abandoned",
    "exercised": "exercised assigned",
    "ended": "expired matured settled delivered dead",
    KNOCKED_OUT: "knockedout redeemed",
}
STATUS_OF_WORD = {word: status for status, words in WORDS.items() for word in words.split()}
WITHOUT_RISK = ("cancelled", "terminated")
REMEDY = (
    "under positions.values, map it to live, cancelled or terminated; if the column says nothing about risk, "
    "list it under positions.tags"
)


def read_status(table: Table, *, refuse_unknown: bool) -> NDArray[np.str_]:
    """A key of `WORDS` for each row. A blank cell is live."""
    codes, texts = table.codes("status")
    known = ["live" if text.lower() in MISSING_MARKS else STATUS_OF_WORD.get(name_key(text), "") for text in texts]
    status = np.array(known, dtype=str)[codes]
    if refuse_unknown:
        for code in (code for code, meaning in enumerate(known[:100]) if not meaning):
            table.refuse(codes == code, "status", f"{quoted(texts[code])} is no known status; {REMEDY}", once=True)
        table.refuse(status == "", "status", f"is no known status; {REMEDY}", once=True)
    return status


def refuse_early_ends(table: Table, booked: NDArray[np.str_], ours: NDArray[Any], runs_on: Mask) -> None:
    """Refuse a trade that is booked as ended or knocked out, but that by its terms `runs_on` after today."""
    said_over = runs_on & ((booked == "ended") | (booked == "exercised")) | (booked == KNOCKED_OUT)
    said_over[said_over] = ~np.isin(ours[said_over], [KNOCKED_OUT, REDEEMED, "expired"])
    said_over[said_over] = ~is_fixing_leg(table.take(said_over).text(LEG))
    remedy = "correct its dates or `touched`; if no risk is left in this row, write terminated"
    table.refuse(said_over, "status", f"says that the trade is over, but by its terms it runs on; {remedy}")
