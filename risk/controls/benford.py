"""Benford's law: the digit tests of Nigrini, Benford's Law (2012), chapters 6 to 8."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from risk.controls.floors import MOST_BELOW, find_floor, pair_shares_above

NIGRINI_MINIMUM = 10.0
SIGNIFICANCE = 0.01
LEAST_EXPECTED_COUNT = 5
LEAST_DECADES = 1.5  # a lognormal this narrow is at the edge of the first-digit bands, with nothing wrong in it
LEAST_DECADES_ABOVE_FLOOR = 1.0  # there the expected digits follow the spread of the amounts
LEAST_EXCESS = 1.2  # in a large sample trifling excesses are significant too
LEAST_FLOOR_EFFECT = 0.003  # on the first digits' MAD: half the band of close conformity
CONFORMITY = "close", "acceptable", "marginal", "nonconforming"


@dataclass(frozen=True)
class DigitTest:
    """The `expected` share of each of `digits`, and Nigrini's `bands` for the mean absolute deviation (MAD)."""

    digits: np.ndarray
    expected: np.ndarray
    bands: tuple[float, ...] = ()


_PAIRS = np.arange(10, 100)
_PAIR_SHARES = np.log10(1 + 1 / _PAIRS)
TESTS = {
    "first": DigitTest(np.arange(1, 10), _PAIR_SHARES.reshape(9, 10).sum(axis=1), (0.006, 0.012, 0.015)),
    "second": DigitTest(np.arange(10), _PAIR_SHARES.reshape(9, 10).sum(axis=0), (0.008, 0.010, 0.012)),
    "first_two": DigitTest(_PAIRS, _PAIR_SHARES, (0.0012, 0.0018, 0.0022)),
    "last_two": DigitTest(np.arange(100), np.full(100, 0.01)),
}


@dataclass(frozen=True)
class Benford:
    """The results: `tests` has a row for each test, `digits` for each digit, and `rows` for each amount in a spike."""

    tests: pd.DataFrame
    digits: pd.DataFrame
    rows: pd.DataFrame


def first_two_digits(amounts: np.ndarray) -> np.ndarray:
    """The first two digits of finite, non-zero amounts as written in decimal: 29 for 0.29, not 0.28999...'s 28."""
    size = np.abs(amounts)
    exponent = np.floor(np.log10(size))
    mantissa = size / 10.0 ** (exponent // 2) / 10.0 ** (exponent - exponent // 2)  # two steps never overflow
    digits = np.rint(mantissa * 1e13).astype(np.int64) // 10**12
    return np.select([digits < 10, digits > 99], [99, 10], digits)


def last_two_digits(amounts: np.ndarray) -> np.ndarray:
    """The cents, or the tens and units of whole numbers; -1 where those are leading digits or beyond a float."""
    size = np.minimum(np.abs(amounts), 1e15)
    units = np.rint(size * 10 ** _decimals(size))
    return np.where((units >= 1000) & (units < 1e15), units % 100, -1).astype(np.int64)


def default_minimum(amounts: np.ndarray) -> float:
    """The smallest amount to test: Nigrini's 10, unless that leaves out most, as in a table kept in millions."""
    size = np.abs(amounts[np.isfinite(amounts) & (amounts != 0)])
    return NIGRINI_MINIMUM if 2 * np.count_nonzero(size >= NIGRINI_MINIMUM) >= size.size else 0.0


def publication_floor(amounts: np.ndarray, minimum: float = NIGRINI_MINIMUM) -> float:
    """The size under which amounts were not published, if that distorts their digits; otherwise 0.

    A `minimum` above Nigrini's cuts the amounts off as a floor does.
    """
    sizes = max((side[np.isfinite(side) & (side > 0) & (side >= minimum)] for side in (amounts, -amounts)), key=len)
    floor = find_floor(sizes, minimum)
    if not floor or floor == minimum <= NIGRINI_MINIMUM:
        return 0.0
    first = _tests_above(sizes[sizes >= floor], floor)["first"].expected
    return floor if np.abs(first - TESTS["first"].expected).mean() >= LEAST_FLOOR_EFFECT else 0.0


def floors_by_sign(amounts: np.ndarray, floor: float) -> dict[str, float]:
    """The floor of each sign. It holds for the commoner sign; the other, such as credits, may be listed at any size."""
    sides = {"positive": amounts[amounts > 0], "negative": -amounts[amounts < 0]}
    most = max(map(len, sides.values()))
    return {
        sign: floor if len(side) == most or np.count_nonzero(side < floor) <= MOST_BELOW * len(side) else 0.0
        for sign, side in sides.items()
    }


def least_tested(amounts: np.ndarray, minimum: float, floor: float) -> np.ndarray:
    """For each amount, the size from which the digit tests take it."""
    floors = floors_by_sign(amounts, floor)
    return np.maximum(np.where(amounts < 0, floors["negative"], floors["positive"]), minimum)


def _tests_above(sizes: np.ndarray, floor: float) -> dict[str, DigitTest]:
    """The tests, with the leading digits that are expected of amounts from `floor` up."""
    if not floor or not sizes.size:
        return TESTS
    pairs = pair_shares_above(sizes, floor).reshape(9, 10)
    shares = {"first": pairs.sum(axis=1), "second": pairs.sum(axis=0), "first_two": pairs.ravel()}
    return TESTS | {name: replace(TESTS[name], expected=expected) for name, expected in shares.items()}


def benford(amounts: np.ndarray, minimum: float = NIGRINI_MINIMUM, floor: float = 0.0) -> Benford:
    """Test the amounts of size `minimum` or more. Negative ones are tested apart, as their bias is opposite.

    With a `floor`, amounts under it are left out, and the expected digits allow for the cut.
    """
    usable = np.isfinite(amounts) & (np.abs(amounts) >= least_tested(amounts, minimum, floor))
    floors = floors_by_sign(amounts, floor)
    sides = {"positive": np.flatnonzero(usable & (amounts > 0)), "negative": np.flatnonzero(usable & (amounts < 0))}
    tests, tables, behind = [], [], []
    for sign in [sign for sign, positions in sides.items() if positions.size] or ["positive"]:
        positions = sides[sign]
        size = np.abs(amounts[positions])
        pair = first_two_digits(size)
        decades = float(np.ptp(np.quantile(np.log10(size), [0.01, 0.99]))) if size.size else 0.0
        found = {"first": pair // 10, "second": pair % 10, "first_two": pair, "last_two": last_two_digits(size)}
        laws = _tests_above(size, floors[sign] and max(floors[sign], minimum))
        span = LEAST_DECADES_ABOVE_FLOOR if floors[sign] else LEAST_DECADES
        for name, digits in found.items():
            table = _digit_table(laws[name], digits)
            verdict = _verdict(laws[name], table, decades, TESTS[name].expected.min(), span)
            if (
                floors[sign]
                and verdict["conformity"] == "acceptable"
                and cast(float, verdict["p_value"]) < SIGNIFICANCE
            ):
                verdict["conformity"] = "marginal"  # the fit takes up about a third of a real deviation
            table["spike"] &= verdict["applies"]
            spiked = np.isin(digits, table["digits"][table["spike"]])
            labels = {"sign": sign, "test": name}
            tests.append(labels | verdict | {"floor": floors[sign]})
            tables.append(pd.DataFrame(labels | dict(table.items())))
            behind.append(pd.DataFrame(labels | {"digits": digits[spiked], "position": positions[spiked]}))
    return Benford(pd.DataFrame(tests), pd.concat(tables, ignore_index=True), pd.concat(behind, ignore_index=True))


def _decimals(size: np.ndarray) -> int:
    """The places to which the amounts are written; 2 for computed ones, which have no last digit."""
    for places in range(7):
        scaled = size * 10**places
        if np.count_nonzero(np.abs(scaled - np.rint(scaled)) > 1e-14 * scaled) <= 0.01 * size.size:
            return places
    return 2


def _digit_table(test: DigitTest, digits: np.ndarray) -> pd.DataFrame:
    counts = np.bincount(digits[digits >= 0], minlength=100)[test.digits]
    n = max(counts.sum(), 1)
    observed, expected = counts / n, test.expected
    gap = np.abs(observed - expected)
    z = np.where(gap > 0.5 / n, gap - 0.5 / n, gap) / np.sqrt(expected * (1 - expected) / n)
    unlikely = special.bdtrc(counts - 1, int(n), expected) < SIGNIFICANCE / len(counts)
    spike = unlikely & (observed >= LEAST_EXCESS * expected)
    columns = {"digits": test.digits, "count": counts, "observed": observed, "expected": expected, "z": z}
    return pd.DataFrame(columns | {"spike": spike})


def _verdict(test: DigitTest, table: pd.DataFrame, decades: float, rarest: float, span: float) -> dict[str, object]:
    n = int(table["count"].sum())
    gap = table["observed"].to_numpy() - test.expected if n else np.nan
    mad = float(np.mean(np.abs(gap)))
    chi_square = float(n * np.sum(gap**2 / test.expected))
    p_value = float(special.chdtrc(len(table) - 1, chi_square))
    conformity = CONFORMITY[np.searchsorted(test.bands, mad)] if test.bands and n else ""
    needed = int(np.ceil(LEAST_EXPECTED_COUNT / rarest))
    notes = []
    if n < needed:
        notes.append(f"too small: {n:,} amounts, and this test needs {needed:,}")
    elif conformity == "nonconforming" and p_value > SIGNIFICANCE:
        notes.append(f"too small for the bands: chance alone can give this MAD in {n:,} amounts")
    if n > 1 and test.bands and decades < span:
        notes.append(f"too narrow: the amounts span {decades:.1f} powers of ten, and the law needs {span}")
    measures = {"n": n, "mad": mad, "conformity": conformity, "chi_square": chi_square, "p_value": p_value}
    return measures | {"applies": not notes, "note": "; ".join(notes)}
