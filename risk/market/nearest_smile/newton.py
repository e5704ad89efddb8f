"""The cost function of the smile fit, and its minimum by Newton's method."""

import math

import numpy as np

from risk.kernel.arrays import Array
from risk.market.nearest_smile.barrier import barrier, measure_row, penalty_of
from risk.market.nearest_smile.misses import quote_rows
from risk.market.nearest_smile.problem import (
    FORCE,
    MEANS,
    MISS,
    QUOTE_ROWS,
    STRIKES,
    UNKNOWNS,
    SearchCase,
    compiled,
)

MOST_PULL = 5000.0  # on the misses; without it a smile would twist itself for a slightly smaller large miss
MOST_STEPS = 150


@compiled
def _is_regularised(problem: SearchCase, n: int) -> bool:
    """Whether this unknown is pulled to its prior: the shapes that the quotes leave open, and unused means."""
    deltas = problem.how.deltas
    return n > 2 * deltas if n < MEANS else n - MEANS >= deltas


@compiled
def _easing(weight: float, squares: float) -> float:
    """What the squared weight is divided by, so that large misses cost their size and not its square (pseudo-Huber)."""
    return math.sqrt(1.0 + squares * (weight * weight / MOST_PULL) ** 2)


@compiled
def _cost(problem: SearchCase, at: Array, weight: float) -> float:
    cost = barrier(problem, at)
    if cost < np.inf:
        squares = quote_rows(problem, at, problem.trial)
        cost += 2.0 * weight * weight * squares / (1.0 + _easing(weight, squares))
        for n in range(UNKNOWNS):
            cost += (at[n] - problem.prior[n]) ** 2 if _is_regularised(problem, n) else 0.0
    return cost


@compiled
def _gradient_and_hessian(problem: SearchCase, at: Array, weight: float, gradient: Array, hessian: Array) -> None:
    """Half the cost's gradient, and its Gauss-Newton Hessian. It reads the measures and rows at `at`."""
    prior, measures, rows, near = problem.prior, problem.measures, problem.rows, problem.near
    count = QUOTE_ROWS + near[0]
    for n in range(UNKNOWNS):
        gradient[n] = at[n] - prior[n] if _is_regularised(problem, n) else 0.0
        for m in range(UNKNOWNS):
            hessian[n, m] = 1.0 if n == m and _is_regularised(problem, n) else 0.0
    for number in range(count):
        row, stiffness = rows[number], weight * weight
        row[FORCE] = stiffness * row[MISS]
        if number >= QUOTE_ROWS:
            place = near[1 + number - QUOTE_ROWS]
            measure_row(problem, at, place, row)
            penalty, slope, curvature = penalty_of(
                problem, measures[place // STRIKES, place % STRIKES], place // STRIKES
            )
            row[FORCE], stiffness = penalty * slope, slope * slope + penalty * curvature
        for n in range(UNKNOWNS):
            gradient[n] += row[FORCE] * row[n]
            for m in range(UNKNOWNS):
                hessian[n, m] += stiffness * row[n] * row[m]


@compiled
def _add_curvature(problem: SearchCase, at: Array, weight: float, step: Array, hessian: Array) -> None:
    """Make the Hessian exact, by finite differences. Each quote's multiplier (force) is the one after this step."""
    rows, near, moved, nudge = problem.rows, problem.near, problem.trial, 1e-7
    count, pull = QUOTE_ROWS + near[0], problem.spare[0]
    for n in range(UNKNOWNS):
        pull[n] = 0.0
        for number in range(QUOTE_ROWS):
            pull[n] += rows[number, FORCE] * rows[number, n] * weight / MOST_PULL
        for m in range(n + 1):  # the easing's own curvature; only the lower triangle is read
            hessian[n, m] -= pull[n] * pull[m]
    for number in range(QUOTE_ROWS):
        for n in range(UNKNOWNS):
            rows[number, FORCE] += weight * weight * rows[number, n] * step[n]
    for n in range(UNKNOWNS):
        held = at[n]
        at[n] += nudge
        quote_rows(problem, at, moved)
        for number in range(count if n < MEANS else QUOTE_ROWS):
            if number >= QUOTE_ROWS:
                measure_row(problem, at, near[1 + number - QUOTE_ROWS], moved[QUOTE_ROWS])
            for m in range(UNKNOWNS):
                hessian[n, m] += rows[number, FORCE] * (moved[min(number, QUOTE_ROWS), m] - rows[number, m]) / nudge
        at[n] = held


@compiled
def _factorise(hessian: Array, ridge: float, lower: Array) -> bool:
    """Cholesky's factor of the Hessian with `ridge` added to its diagonal, if that is positive definite."""
    for n in range(UNKNOWNS):
        for m in range(n + 1):
            total = hessian[n, m] + (ridge if m == n else 0.0)
            for k in range(m):
                total -= lower[n, k] * lower[m, k]
            if m == n and not total > 0.0:
                return False
            lower[n, m] = total / lower[m, m] if m < n else math.sqrt(total)
    return True


@compiled
def _newton_step(lower: Array, gradient: Array, step: Array) -> float:
    """Solve for the step that cancels this gradient. Gives the fall in cost to expect."""
    fall = 0.0
    for n in range(UNKNOWNS):
        step[n] = -gradient[n]
        for m in range(n):
            step[n] -= lower[n, m] * step[m]
        step[n] /= lower[n, n]
        fall += step[n] * step[n]
    for n in range(UNKNOWNS - 1, -1, -1):
        for m in range(n + 1, UNKNOWNS):
            step[n] -= lower[m, n] * step[m]
        step[n] /= lower[n, n]
    return fall


@compiled
def _correct_step(problem: SearchCase, lower: Array, step: Array, length: float, weight: float, tried: Array) -> None:
    """A second-order correction of a step. Straight steps would crawl along the quotes' curved, narrow valley."""
    gradient, correction = problem.spare[0], problem.spare[1]
    quote_rows(problem, tried, problem.trial)
    for n in range(UNKNOWNS):
        gradient[n] = 0.0
    for number in range(QUOTE_ROWS):
        surprise = problem.trial[number, MISS] - problem.rows[number, MISS]
        for n in range(UNKNOWNS):
            surprise -= problem.rows[number, n] * length * step[n]
        for n in range(UNKNOWNS):
            gradient[n] += weight * weight * surprise * problem.rows[number, n]
    _newton_step(lower, gradient, correction)
    for n in range(UNKNOWNS):
        tried[n] += correction[n]


@compiled
def minimise(problem: SearchCase, at: Array, weight: float, is_last: bool) -> None:
    """Damped Newton steps with a line search. The last weight is solved to rounding, as bumped Greeks need."""
    gradient, step, tried = problem.spare[2], problem.spare[3], problem.spare[4]
    hessian, lower = np.zeros((UNKNOWNS, UNKNOWNS)), np.zeros((UNKNOWNS, UNKNOWNS))
    cost, exact, damping = _cost(problem, at, weight), False, 0.1
    for _ in range(MOST_STEPS if cost < np.inf else 0):
        eased = weight / math.sqrt(_easing(weight, quote_rows(problem, at, problem.rows)))
        _gradient_and_hessian(problem, at, eased, gradient, hessian)
        fall = 0.0
        for attempt in range(1 + exact):
            if attempt:
                _add_curvature(problem, at, eased, step, hessian)
            ridge = damping + 1e-9
            while ridge < 1e12 and not _factorise(hessian, ridge, lower):
                ridge = max(4.0 * ridge, 0.01)
            fall = _newton_step(lower, gradient, step)
        if not fall > (0.0 if is_last else 1e-2 * (1.0 + 0.01 * cost)):
            return
        length, is_tiny = 1.0, fall < 1e-9 * (1.0 + cost)  # so tiny that rounding may hide it
        while True:
            for n in range(UNKNOWNS):
                tried[n] = at[n] + length * step[n]
            for _ in range(0 if is_tiny else 2):
                _correct_step(problem, lower, step, length, eased, tried)
            reached = _cost(problem, tried, weight)
            if reached < cost - 0.2 * length * fall or (is_tiny and reached < cost + 1e-8 * (1.0 + cost)):
                break
            length *= 0.5
            if length < 1e-9:
                return
        for n in range(UNKNOWNS):
            at[n] = tried[n]
        if exact and fall < 1e-17 * (1.0 + cost):
            return
        damping = 0.1 * damping if length == 1.0 else min(max(2.0 * damping, 0.05), 0.1 * (1.0 + cost))
        cost, exact = reached, fall < 0.05 * (1.0 + cost)
