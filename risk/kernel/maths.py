"""The elementary functions in which formulas are written. They take floats, arrays, dual numbers or SIMD lanes.

A formula built from these and + - * / (no `if`, no `**`; combine conditions with &, | and ~) compiles to SIMD
instructions, and gives its own derivatives when it is run on dual numbers.
"""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any, TypeAlias

import numpy as np
from scipy.special import erfcx

from risk.kernel import control_flow, simd, simd_functions
from risk.kernel.autodiff import Dual, select, value_of
from risk.kernel.compiling import Function

Number: TypeAlias = Any  # a float, SIMD lanes, an array or a dual number

NORMAL_PEAK = simd_functions.NORMAL_PEAK


def on_lanes(implementation: Callable[..., Any]) -> Callable[[Function], Function]:
    """Use `implementation` in place of the decorated function when its first argument is SIMD lanes."""

    def register(function: Function) -> Function:
        dispatching: Any = singledispatch(function)
        dispatching.register(simd.Traced, implementation)
        return dispatching

    return register


@on_lanes(simd_functions.exp)
def exp(x: Number) -> Number:
    value = np.exp(value_of(x))
    return x.chain(value, value, value) if isinstance(x, Dual) else value


@on_lanes(simd_functions.exp_in_range)
def exp_in_range(x: Number) -> Number:
    """A cheaper `exp`, for arguments known to lie between -708 and 709."""
    return exp(x)


@on_lanes(simd_functions.log)
def log(x: Number) -> Number:
    if isinstance(x, Dual):
        return x.chain(np.log(x.value), 1 / x.value, -1 / (x.value * x.value))
    return np.log(x)


@on_lanes(simd.sqrt)
def sqrt(x: Number) -> Number:
    root = np.sqrt(value_of(x))
    return x.chain(root, 0.5 / root, -0.25 / (root * x.value)) if isinstance(x, Dual) else root


@on_lanes(simd.where)
def where(condition: Any, if_true: Number, if_false: Number) -> Number:
    return select(condition, if_true, if_false)


@on_lanes(abs)
def absolute(x: Number) -> Number:
    """|x|. At zero a dual number takes the slope of -x, so pair it with the test `x > 0`."""
    return x * np.where(x > 0, 1.0, -1.0)


@on_lanes(simd_functions.scaled_tail)
def scaled_tail(x: Number) -> Number:
    """N(-x) exp(x^2 / 2) for x >= 0: the normal tail without the factor that underflows."""
    at = value_of(x)
    value = 0.5 * erfcx(at * math.sqrt(0.5))
    if not isinstance(x, Dual):
        return value
    # Far out, x value - peak cancels to nothing, so the asymptotic series (Abramowitz and Stegun 26.2.12) takes over.
    far, u = at > 35, 1 / np.maximum(at * at, 1.0)
    slope = np.where(far, -NORMAL_PEAK * u * (1 - u * (3 - u * (15 - 105 * u))), at * value - NORMAL_PEAK)
    curvature = np.where(far, NORMAL_PEAK * u * u * at * (2 - u * (12 - u * (90 - 840 * u))), value + at * slope)
    return x.chain(value, slope, curvature)


@on_lanes(simd_functions.scaled_tails)
def scaled_tails(x: Number, y: Number) -> tuple[Number, Number]:
    """`scaled_tail` of two numbers, each at most 1e15."""
    return scaled_tail(x), scaled_tail(y)


def maximum(x: Number, floor: Number) -> Number:
    """The larger of the two. A NaN in `x` comes through, where the built-in would hide it."""
    return where(x < floor, floor, x)


def minimum(x: Number, cap: Number) -> Number:
    return where(x > cap, cap, x)


def clip(x: Number, low: Number, high: Number) -> Number:
    return minimum(maximum(x, low), high)


def normal_cdf(x: Number) -> Number:
    """The standard normal distribution function N(x), accurate far into the lower tail."""
    size = minimum(absolute(x), 1e15)  # keeps an infinite x from giving NaN
    tail = exp(-0.5 * size * size) * scaled_tail(size)
    return where(x > 0.0, 1.0 - tail, tail)


@on_lanes(control_flow.only_if)
def only_if(condition: Any, compute: Callable[[], Number], otherwise: Number = 0.0) -> Number:
    """`where(condition, compute(), otherwise)`, but with no work if it holds nowhere. Both may be tuples."""
    if not condition.any():
        return otherwise
    found = compute()
    if condition.all():
        return found
    if isinstance(otherwise, tuple):
        return tuple(select(condition, *pair) for pair in zip(found, otherwise, strict=True))
    return select(condition, found, otherwise)
