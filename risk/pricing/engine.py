"""The vector kernel: slices are built in cache, a block of scenarios at a time, and each formula runs over them."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba import types

from risk.pricing.compiling import OPTIONS, cache_for, inlined, interleaving
from risk.pricing.jets import Array
from risk.pricing.lanes import WIDTH
from risk.pricing.maths import exp_in_range
from risk.pricing.models import Formula
from risk.pricing.pointers import FLOATS, LANES, aligned_zeros, call_at, floats_at, read_input, write_rows
from risk.pricing.scenario_loops import adding_loop
from risk.pricing.slices import CARRY, LOG_FX, LOG_SPOT, QUANTITIES, SKEW, Linear, Slice, make_slice

BLOCK = 512  # scenarios
STRIDE = BLOCK + LANES  # a power of two would put all rows in the same cache sets
ROW_BYTES = 8 * STRIDE
FEW_TERMS = 4  # a formula with more is too long to gain from four vectors at once

# Rows of the work space: a slice's fields, its rate to the reporting currency, sums by quantity, and two constants.
FORWARD_ROW, SMILE_ROW = Slice._fields.index("forward"), Slice._fields.index("log_atm_strike")
FX_ROW = len(Slice._fields)
SUMS_ROW = FX_ROW + 1
ZERO_ROW, NORMAL_ROW = SUMS_ROW + QUANTITIES, SUMS_ROW + QUANTITIES + 1
# The loop that builds a slice reads this many rows of the state for the carry, and two for each later quantity.
CARRY_READS = 6
READS = CARRY_READS + 2 * (QUANTITIES - CARRY - 1)
LOOP = types.void(FLOATS, FLOATS, types.float64, FLOATS, types.intp)  # work space, terms, quantity, out, scenarios

_compiling = threading.Lock()


def accumulator(formula: Formula) -> Callable[..., None]:
    """`_accumulate` for this formula. Its loop is called by address, so a new formula compiles only that loop."""
    with _compiling:
        return _driving(_loop(formula))


def copier() -> Callable[..., None]:
    """`_accumulate` that writes out each trade's slice instead. A trade's one term is how far apart its fields go."""
    with _compiling:
        return _driving(_copying_loop())


def _driving(loop: Any) -> Callable[..., None]:
    space = aligned_zeros(NORMAL_ROW + 1, STRIDE)
    return partial(_driver(), loop.address, space, np.full(READS, space[ZERO_ROW].ctypes.data), np.zeros(READS))


def empty_rows(rows: int, scenarios: slice) -> Array:
    """For a kernel's results, which come in whole vectors."""
    return aligned_zeros(rows, -(-(scenarios.stop - scenarios.start) // LANES) * LANES)


def empty_state(rows: int, scenarios: int) -> Array:
    """Zeros, with spare columns: kernels read whole vectors, and an odd number of them spreads rows in the cache."""
    return aligned_zeros(rows, LANES * (-(-scenarios // LANES) | 1))


@cache
def _driver() -> Any:
    whole, floats, table, flags = types.intp, types.float64[::1], types.float64[:, ::1], types.boolean[::1]
    numbers = types.intp[::1]
    grid = numbers, numbers, floats, numbers, flags, flags, floats, floats, types.boolean
    signature = types.void(whole, table, numbers, floats, table, whole, *grid, numbers, table, floats, numbers, table)
    with cache_for(__name__) as cached, interleaving(2):
        return numba.njit(signature, nogil=True, cache=cached, **OPTIONS)(_accumulate)


@cache
def _loop(formula: Formula) -> Any:
    widths = (2 * WIDTH, LANES) if len(formula.terms._fields) <= FEW_TERMS else (WIDTH,)
    return adding_loop(formula.value, formula.terms, LOOP, STRIDE, widths)


@cache
def _copying_loop() -> Any:
    def copy(work: Any, apart: Any, _quantity: float, out: Any, scenarios: int) -> None:
        for field in range(FX_ROW + 1):
            start = field * int(apart[0])
            for s in range(scenarios):
                out[start + s] = work[s + field * STRIDE]

    with cache_for(__name__) as cached:
        return numba.cfunc(LOOP, cache=cached, **OPTIONS)(copy)


@inlined
def _two(rows: Any, weights: Any, place: int) -> Any:
    return floats_at(rows[place]), weights[place], floats_at(rows[place + 1]), weights[place + 1]


@inlined
def _sum(two: Any, s: int, rest: float) -> float:
    return two[1] * read_input(two[0], s) + (two[3] * read_input(two[2], s) + rest)


def _slice_builder(first: int, last: int, may_be_normal: bool) -> Any:
    """A loop that writes these fields of a slice, from the state's `rows`. The compiler drops the work on others."""

    @inlined
    def build(work: int, rows: Any, weights: Any, count: int, anchor: float, atm_shift: float) -> None:
        fields, normal = floats_at(work + ROW_BYTES * first), floats_at(work + ROW_BYTES * NORMAL_ROW)
        log_spot = floats_at(work + ROW_BYTES * (SUMS_ROW + LOG_SPOT))
        carry = _two(rows, weights, 0), _two(rows, weights, 2), _two(rows, weights, 4)
        discount, variance = _two(rows, weights, 6), _two(rows, weights, 8)
        shape = _two(rows, weights, 10), _two(rows, weights, 12), _two(rows, weights, 14), _two(rows, weights, 16)
        # A choice that is the same in all scenarios would become a branch, hence this product and the row of flags.
        fixed, follows = (anchor, 0.0) if anchor == anchor else (0.0, 1.0)
        for s in range(count):
            given = Linear(
                read_input(log_spot, s), 0.0, _sum(carry[0], s, _sum(carry[1], s, _sum(carry[2], s, -0.0))),
                _sum(discount, s, -0.0), _sum(variance, s, -0.0), _sum(shape[0], s, -0.0), _sum(shape[1], s, -0.0),
                _sum(shape[2], s, -0.0), _sum(shape[3], s, -0.0),
            )  # fmt: skip
            centre = fixed + follows * (given.log_spot + given.carry)
            market = make_slice(given, centre, atm_shift, may_be_normal and read_input(normal, s) > 0.0)
            write_rows(fields, STRIDE, s, market[first:last])

    return build


_build_spot = _slice_builder(0, FORWARD_ROW, may_be_normal=True)
_build_plain = _slice_builder(FORWARD_ROW, SMILE_ROW, may_be_normal=False)
_build_any = _slice_builder(FORWARD_ROW, FX_ROW, may_be_normal=True)


def _accumulate(
    formula: int, space: Array, read_rows: Any, read_weights: Array, state: Array, start: int, starts: Any,
    columns: Any, weights: Array, subject: Any, is_normal: Any, has_smile: Any, atm_shift: Array, anchor: Array,
    local: bool, slices: Any, terms: Array, quantity: Array, groups: Any, out: Array,
) -> None:  # fmt: skip
    """Add each trade's value in the scenarios from `start` to its group's row of `out`. Trades come sorted by slice.

    `starts`, `columns` and `weights` are the grid's matrix. `anchor` is NaN where the smile follows the forward.
    """
    work, width, state_row = np.intp(space.ctypes.data), out.shape[1], 8 * state.shape[1]
    cells, zeros = floats_at(work), work + ROW_BYTES * ZERO_ROW
    for first in range(0, width, BLOCK):
        count, built, built_subject = min(BLOCK, width - first), -1, -1
        scenarios = np.intp(state.ctypes.data) + 8 * (start + first)
        for trade in range(len(slices)):
            at = slices[trade]
            if at != built:
                new_subject, is_plain, place = subject[at] != built_subject, not (has_smile[at] or is_normal[at]), 0
                built, built_subject = at, subject[at]
                for number in range(LOG_SPOT if new_subject else CARRY, SKEW if is_plain else QUANTITIES):
                    entry, end = starts[QUANTITIES * at + number], starts[QUANTITIES * at + number + 1]
                    reads = 0 if number < CARRY else CARRY_READS if number == CARRY else 2
                    if reads == 0 or end - entry > reads:  # what does not fit is summed first, and read as one row
                        total = floats_at(work + ROW_BYTES * (SUMS_ROW + number))
                        for s in range(count):
                            total[s] = 0.0
                        while entry < min(end, end - reads + 1):
                            weight, row = weights[entry], floats_at(scenarios + state_row * columns[entry])
                            for s in range(count):
                                total[s] += weight * row[s]
                            entry += 1
                        if reads:
                            read_rows[place], read_weights[place] = work + ROW_BYTES * (SUMS_ROW + number), 1.0
                            place, reads = place + 1, reads - 1
                    for term in range(entry, entry + reads):
                        read_rows[place] = scenarios + state_row * columns[term] if term < end else zeros
                        read_weights[place] = weights[term] if term < end else 0.0
                        place += 1
                if new_subject:
                    normal = 1.0 if is_normal[at] else 0.0
                    for s in range(count):
                        log_fx = 0.0 if local else cells[s + (SUMS_ROW + LOG_FX) * STRIDE]
                        cells[s + FX_ROW * STRIDE], cells[s + NORMAL_ROW * STRIDE] = exp_in_range(log_fx), normal
                        for field in range(SMILE_ROW, FX_ROW):
                            cells[s + field * STRIDE] = 0.0
                    _build_spot(work, read_rows, read_weights, count, anchor[at], atm_shift[at])
                if is_plain:
                    _build_plain(work, read_rows, read_weights, count, anchor[at], atm_shift[at])
                else:
                    _build_any(work, read_rows, read_weights, count, anchor[at], atm_shift[at])
            its_terms = floats_at(np.intp(terms.ctypes.data) + 8 * trade * terms.shape[1])
            its_sums = floats_at(np.intp(out.ctypes.data) + 8 * (groups[trade] * width + first))
            call_at(formula, (cells, its_terms, quantity[trade], its_sums, count))
