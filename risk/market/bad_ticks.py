"""Bad ticks: quotes that jump too far from the day before. A real crisis passes; a slipped decimal point does not."""

from collections.abc import Iterator, Sequence

import numpy as np

from risk.kernel.arrays import Array, Mask
from risk.market.dates import Days
from risk.market.factors import factor
from risk.market.quotes import Quotes
from risk.problems import Problem

USUAL_MOVES = 20  # a quote that may cross zero passes any ratio while it moves by fewer of its median moves
DAYS_AROUND = 60  # either side, for that median


def or_accept(name: str, day: np.datetime64) -> str:
    return f"if it is right, add {{factor: {name}, date: {day}}} under `accept` in the config"


def is_jump(names: Sequence[str], before: Array, after: Array) -> Mask:
    """Whether each move of these factors (rows) is beyond the bounds of its kind."""
    ratio, small_change = np.array([factor(name).rules.jump for name in names]).T[:, :, None]
    was, now = np.abs(before), np.abs(after)
    return ((now > ratio * was) | (was > ratio * now)) & (np.abs(after - before) > small_change)


def bad_ticks(quotes: Quotes, name: str, days: Days, levels: Array) -> Iterator[tuple[np.datetime64, Problem]]:
    """The bad ticks among one factor's quotes, each with its day."""
    quoted = factor(name)
    if quoted.rules.is_positive and (levels <= 0).any():
        for day, level in zip(days[levels <= 0], levels[levels <= 0], strict=True):
            message = f"{name} is {level:g} on {day}, and must be above zero; correct it or leave the cell empty"
            yield day, quotes.problem(name, message, day)
        days, levels = days[levels > 0], levels[levels > 0]
    jumps, changes = (np.flatnonzero(is_jump([name], levels[:-1], levels[1:])) + 1).tolist(), np.abs(np.diff(levels))
    if quoted.rules.jump[1]:
        usual = (np.quantile(changes[max(at - DAYS_AROUND, 0) : at + DAYS_AROUND], 0.5, method="lower") for at in jumps)
        jumps = [
            at for at, move in zip(jumps, usual, strict=True) if changes[at - 1] > USUAL_MOVES * move or len(days) < 6
        ]
    for at in sorted(set(jumps) - {at + 1 for at in jumps}):  # the way back from a spike is no second fault
        odd, neighbour = (0, 1) if at == 1 and 2 not in jumps and len(levels) > 2 else (at, at - 1)
        if not quotes.is_accepted(name, days[odd]):
            scale = 100 if quotes.source(name).unit == "percent" and quoted.rules.unit == "decimal" else 1
            message = (
                f"{name} is {scale * levels[odd]:.6g} on {days[odd]} beside {scale * levels[neighbour]:.6g} on "
                f"{days[neighbour]}; correct the quote or, {or_accept(name, days[odd])}"
            )
            yield days[odd], quotes.problem(name, message, days[odd])
