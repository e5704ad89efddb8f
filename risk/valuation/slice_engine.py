"""The SIMD kernel behind `revalue`: builds each slice for a block of scenarios, and runs its trades' formulas on it."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import types

from risk.kernel.arrays import Array, Indices, Mask
from risk.kernel.compiling import callback, kernel
from risk.kernel.maths import exp_in_range, where
from risk.kernel.pointers import CACHE_LINE, FLOATS, aligned, call_at, floats_at
from risk.kernel.scenario_loops import adding_loop
from risk.kernel.simd import LANES, KernelArray, Lanes, broadcast, load, store, traced
from risk.market.slice_weights import READS
from risk.pricing.models import Formula
from risk.pricing.slices import CARRY, LOG_DISCOUNT, LOG_FX, LOG_SPOT, QUANTITIES, SKEW, Linear, Slice, make_slice

BLOCK = 2048  # scenarios
STRIDE = BLOCK + CACHE_LINE  # a power of two would put all rows in the same cache sets
FEW_TERMS = 4  # a formula with more is too long to gain from four vectors at once

# Rows of the work space: a slice's fields, its rate to the reporting currency, and sums by quantity.
FORWARD_ROW, SMILE_ROW = Slice._fields.index("forward"), Slice._fields.index("log_atm_strike")
FX_ROW = len(Slice._fields)
SUMS_ROW = FX_ROW + 1
LOOP = FLOATS, FLOATS, types.float64, FLOATS, types.intp  # work space, terms, quantity, out, scenarios

_compiling = threading.Lock()


def accumulator(formula: Formula) -> Callable[..., None]:
    """`_accumulate` for this formula. Its loop is called by address, so a new formula compiles only that loop."""
    with _compiling:
        return _driving(_loop(formula))


def copier() -> Callable[..., None]:
    """`_accumulate` that copies out each trade's slice instead. A trade's one term is the stride between its fields."""
    with _compiling:
        return _driving(_copying_loop())


def _driving(loop: Any) -> Callable[..., None]:
    work, reads = aligned((SUMS_ROW + QUANTITIES) * STRIDE), (np.zeros(sum(READS), np.intp), np.zeros(sum(READS)))
    sums = np.zeros(QUANTITIES, np.intp), np.zeros((QUANTITIES, 2), np.intp)
    return partial(_accumulate, loop.address, work, *reads, *sums)


def padded_width(scenarios: slice) -> int:
    """The number of columns in a kernel's results: the scenarios, rounded up to whole cache lines."""
    return -(-(scenarios.stop - scenarios.start) // CACHE_LINE) * CACHE_LINE


def empty_state(rows: int, scenarios: int) -> Array:
    """An array for the market state, padded with a row and some columns of zeros.

    Kernels read whole lanes, and an odd row length spreads the rows over the cache.
    """
    state = aligned(rows + 1, -(-scenarios // LANES) * LANES + CACHE_LINE)
    state[-1] = state[:, scenarios:] = 0.0
    return state


@cache
def _loop(formula: Formula) -> Any:
    widths = (2 * LANES, CACHE_LINE) if len(formula.terms._fields) <= FEW_TERMS else (LANES,)
    return adding_loop(formula.value, Slice, formula.terms, LOOP, STRIDE, widths, __name__)


@cache
def _copying_loop() -> Any:
    def copy(work: Array, apart: Array, _quantity: float, out: Array, scenarios: int) -> None:
        for field in range(FX_ROW + 1):
            start = field * int(apart[0])
            for s in range(scenarios):
                out[start + s] = work[s + field * STRIDE]

    return callback(copy, LOOP)


def _slice_writer(first: int, last: int, *, may_be_normal: bool) -> Any:
    """Writes these fields of a slice, for some scenarios. The compiler drops the work on the others.

    Speed is limited by the L2 cache. So an empty sum has an index mask of zero, and only the start of its row is read;
    the other sums' masks are all ones.
    """

    @traced
    def write(
        s: int, work: KernelArray, state: KernelArray, places: KernelArray, weights: KernelArray,
        sum_masks: KernelArray, anchor: Lanes, atm_shift: Lanes, normal: Lanes,
    ) -> None:  # fmt: skip
        sums = [work.run((s & sum_masks.item(number)) + STRIDE * (SUMS_ROW + number)) for number in range(QUANTITIES)]
        for read, number in enumerate(np.repeat(range(QUANTITIES), READS)):
            sums[number] += weights[read] * state.run(0, s + places.item(read))
        sums[CARRY] -= sums[LOG_DISCOUNT]  # see risk.market.slice_weights
        given = Linear(*sums)
        centre = where(anchor <= np.inf, anchor, given.log_spot + given.carry)
        market = make_slice(given, centre, atm_shift, normal > (0.0 if may_be_normal else np.inf))
        for field in range(first, last):
            work[s + STRIDE * field] = market[field]

    return write


_write_spot = _slice_writer(0, FORWARD_ROW, may_be_normal=True)
_write_plain = _slice_writer(FORWARD_ROW, SMILE_ROW, may_be_normal=False)
_write_any = _slice_writer(FORWARD_ROW, FX_ROW, may_be_normal=True)


@traced
def _start_subject(work: KernelArray, s: int, converts: Lanes) -> None:
    work[s + STRIDE * FX_ROW] = exp_in_range(where(converts > 0.0, work.run(s + STRIDE * (SUMS_ROW + LOG_FX)), 0.0))
    for field in range(SMILE_ROW, FX_ROW):
        work[s + STRIDE * field] = 0.0


@kernel
def _accumulate(
    formula: int, work: Array, places: Indices, read_weights: Array, sum_masks: Indices, summed: Indices, state: Array,
    place_of: Indices, start: int, starts: Indices, state_rows: Indices, weights: Array, subject: Indices,
    is_normal: Mask, has_smile: Mask, atm_shift: Array, anchor: Array, local: bool, slices: Indices, terms: Array,
    quantity: Array, groups: Indices, out: Array,
) -> None:  # fmt: skip
    """Add each trade's value, in the scenarios from `start` on, to its group's row of `out`.

    Trades come sorted by slice. `starts`, `state_rows` and `weights` are the grid's `SliceWeights`, and `summed` has
    the span of them that each row of sums holds. `place_of` finds their rows in `state`.
    `anchor` is NaN where the smile follows the forward.
    """
    zero_row, width = len(state) - 1, out.shape[1]
    # Inside the loops, `ctypes` or a tuple of arrays would have Numba count references, with atomic instructions.
    work_at, terms_at, out_at = np.intp(work.ctypes.data), np.intp(terms.ctypes.data), np.intp(out.ctypes.data)
    for begin in range(0, width, BLOCK):
        count, column, built, built_subject = min(BLOCK, width - begin), start + begin, -1, -1
        for number in range(QUANTITIES):
            summed[number, 1] = -1  # holds nothing yet
        for trade in range(len(slices)):
            at = slices[trade]
            if at != built:
                new_subject, is_plain, place = subject[at] != built_subject, not (has_smile[at] or is_normal[at]), 0
                built, built_subject = at, subject[at]
                for number in range(LOG_SPOT if new_subject else CARRY, SKEW if is_plain else QUANTITIES):
                    entry, end = starts[QUANTITIES * at + number], starts[QUANTITIES * at + number + 1]
                    for term in range(entry, entry + READS[number]):
                        row = place_of[state_rows[term]] if term < end else zero_row
                        places[place] = row * state.shape[1] + column
                        read_weights[place] = weights[term] if term < end else 0.0
                        place += 1
                    first, held = min(entry + READS[number], end), summed[number, 0]
                    is_held = end - first == summed[number, 1] - held
                    for term in range(first, end if is_held else first):
                        twin = held + term - first
                        is_held &= (state_rows[term] == state_rows[twin]) & (weights[term] == weights[twin])
                    summed[number, 0], summed[number, 1], sum_masks[number] = first, end, -(end > first)
                    for s in range(0, 0 if is_held else count, LANES):
                        total = broadcast(0.0)
                        for term in range(first, end):
                            total += weights[term] * load(state, place_of[state_rows[term]], column + s)
                        store(total, work, s + STRIDE * (SUMS_ROW + number))
                centre, shift, normal = anchor[at], atm_shift[at], 1.0 * is_normal[at]
                for s in range(0, count if new_subject else 0, LANES):
                    _start_subject(work, s, 0.0 if local else 1.0)
                    _write_spot(s, work, state, places, read_weights, sum_masks, centre, shift, normal)
                for s in range(0, count if is_plain else 0, LANES):
                    _write_plain(s, work, state, places, read_weights, sum_masks, centre, shift, normal)
                for s in range(0, 0 if is_plain else count, LANES):
                    _write_any(s, work, state, places, read_weights, sum_masks, centre, shift, normal)
            its_terms = floats_at(terms_at + 8 * trade * terms.shape[1])
            its_sums = floats_at(out_at + 8 * (groups[trade] * width + begin))
            call_at(formula, (floats_at(work_at), its_terms, quantity[trade], its_sums, count))
