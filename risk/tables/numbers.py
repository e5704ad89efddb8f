"""Numbers as people write them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk.tables.cells import TEXT, Column, as_mask, cast_whole, is_missing, text_bytes
from risk.tables.readings import Reading, evidence, settle

Unit = Literal["percent", "decimal"] | None

_SPREADSHEET_ERROR = r"^#[A-Z/0_]+[!?]?( .*)?$|^#+$"
_POWERS = {"": 0, "k": 3, "m": 6, "mm": 6, "mn": 6, "mio": 6, "mln": 6, "b": 9, "bn": 9}
_RATE_POWERS = {"%": -2, "bp": -4, "bps": -4}
_SUFFIXES = _POWERS | _RATE_POWERS
_PARTS = (
    r"^[$€£¥]? ?(?P<before>[-+(]?) ?[$€£¥]? ?(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?)(?:e(?P<power>[-+]?\d{1,3}))?"
    rf" ?(?P<suffix>{'|'.join(_SUFFIXES)}) ?[$€£¥]? ?(?P<after>[-)]?)$"
)
_NO_PERCENT = "is a percentage, which this column does not take; write the plain number"
AMBIGUOUS = 'is ambiguous: its mark could be a decimal mark or separate thousands; set `decimal` to "." or ","'
_SIGNS = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}


def read_numbers(
    column: Column, unit: Unit, decimal: str | None, separator: str | None, marks_elsewhere: Callable[[], set[str]]
) -> Reading:
    """Read a column of numbers. 5% is 5 if `unit` is "percent", 0.05 if it is "decimal", and otherwise refused."""
    if column.is_numeric:
        reading = Reading.of(column.stored_numbers().copy())
    elif column.stored is not None:
        stored = ~np.isnan(column.stored)
        typed = Column(pc.if_else(stored, None, column.texts))
        reading = read_numbers(typed, unit, decimal, separator, marks_elsewhere)
        reading.values[stored] = column.stored[stored]
        percent = stored & as_mask(pc.ends_with(column.texts, "%"))
        if unit == "percent":
            reading.values[percent] = pc.utf8_rtrim(column.texts.filter(percent), "%").cast(pa.float64())
        reading.fail(percent & (unit is None), _NO_PERCENT)
    elif (values := plain_numbers(column, decimal, separator, marks_elsewhere)) is not None:
        reading = Reading.of(values)
    else:
        codes, texts = column.distinct
        reading = _read_spelled(texts, unit, decimal, separator, marks_elsewhere).take(codes)
    reading.fail(np.isinf(reading.values), "is not a finite number; correct it")
    return reading


def marks_shown(texts: pa.Array) -> set[str]:
    """The decimal marks that these cells prove, as 1.1302 proves the point."""
    return set(evidence(_candidates(texts, "decimal")[0]))


def unproven_thousands(texts: pa.Array, values: np.ndarray) -> np.ndarray:
    """Which cells such as 147.250 were read as thousands, although none of these texts proves a decimal mark."""
    grouped = as_mask(pc.match_substring_regex(texts, r"^\D*\d{1,3}[.,]\d{3}\D*$")) & (np.abs(values) >= 1000)
    return grouped & (grouped.any() and not marks_shown(pc.unique(texts)))


def plain_numbers(
    column: Column, decimal: str | None, separator: str | None, marks_elsewhere: Callable[[], set[str]]
) -> np.ndarray | None:
    """Read a column of plain numbers quickly; None if any has a separator or a suffix, or is ambiguous."""
    texts, missing, mark = column.texts, column.missing, "."
    if (values := cast_whole(texts, missing, pa.float64()) if decimal != "," else None) is None:
        content, mark = text_bytes(texts.filter(~missing)), ","
        if decimal == "." or content.max(initial=0) > ord("9") or (content == ord(".")).any():
            return None
        values = cast_whole(pc.replace_substring(texts, ",", "."), missing, pa.float64())
    if values is None or (np.isnan(values) != missing).any():
        return None
    if decimal:
        return values
    # 1.234 and 1,234 might be over a thousand.
    if mark == ",":
        is_three = _decimals(texts, missing, mark) == 3
        return values if not is_three.any() or (not is_three.all() and "." not in marks_elsewhere()) else None
    for top in 100, None:
        if not (is_three := _decimals(texts[:top], missing[:top], mark) == 3).all():
            return values
    return values if not len(is_three) or (separator in (None, ",") and "," not in marks_elsewhere()) else None


def _decimals(texts: pa.Array, missing: np.ndarray, mark: str) -> np.ndarray:
    """How many characters follow the mark, in each cell that has one."""
    at = pc.find_substring(texts, mark).to_numpy()
    return (pc.binary_length(texts).to_numpy() - at - 1)[(at >= 0) & ~missing]


def _read_spelled(
    texts: pa.Array, unit: Unit, decimal: str | None, separator: str | None, marks_elsewhere: Callable[[], set[str]]
) -> Reading:
    candidates, is_rate = _candidates(texts, unit)

    def elsewhere() -> set[str]:
        # Where commas separate the cells, a stray 1,5 is too little to turn 1.125 into a thousand.
        points = separator == "," and as_mask(pc.match_substring_regex(texts, r"^\D*\d+\.\d{3}\D*$")).any()
        return marks_elsewhere() | ({"."} if points else set())

    reading = settle(
        candidates,
        decimal,
        elsewhere,
        ambiguous=AMBIGUOUS,
        contrary=f"does not fit the decimal mark {'that is set' if decimal else 'of the other rows'}; "
        "write all numbers one way, and check the setting `decimal`",
    )
    if unit is None:
        reading.fail(is_rate, _NO_PERCENT)
    reading.fail(
        as_mask(pc.match_substring_regex(texts, _SPREADSHEET_ERROR)),
        "is a spreadsheet error; mend or recalculate its formula",
    )
    reading.fail(np.isnan(reading.values) & ~is_missing(texts), "is not a number; write it like 1234.5")
    return reading


def _candidates(texts: pa.Array, unit: Unit) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each text's value under either decimal mark (NaN if it has none), and whether it ends in % or bp."""
    texts = pc.utf8_lower(texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), "[\u2212\u2013]", "-")
        texts = pc.replace_substring(texts, "\u2019", "'")
    before, digits, power, suffix, after = pc.extract_regex(texts, _PARTS).flatten()
    nothing = pa.scalar("", TEXT)
    sign = _looked_up(pc.binary_join_element_wise(before, after, nothing), _SIGNS)
    is_rate = as_mask(pc.is_in(suffix, pa.array(_RATE_POWERS, TEXT)))
    powers = pc.if_else(pc.equal(power, ""), None, power).cast(pa.float64()).fill_null(0).to_numpy()
    powers = powers + np.nan_to_num(_looked_up(suffix, _SUFFIXES)) + 2 * is_rate * (unit == "percent")
    # Shifting the exponent in the text gives exactly the clean file's float; multiplying would not.
    exponent = pa.array(powers.astype(int)).cast(TEXT)
    candidates = {}
    for mark, group in ((".", ","), (",", ".")):
        grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
        valid = pc.match_substring_regex(digits, rf"^(?:\d*|{grouped})(?:[{mark}]\d*)?$")
        bare = pc.if_else(valid, digits, None)
        for old, new in ((group, ""), (" ", ""), ("'", ""), (mark, ".")):
            bare = pc.replace_substring(bare, old, new)
        bare = pc.if_else(pc.less_equal(pc.count_substring(bare, "."), 1), bare, None)
        literal = pc.binary_join_element_wise(bare, exponent, pa.scalar("e", TEXT))
        candidates[mark] = sign * literal.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return candidates, is_rate


def _looked_up(texts: pa.Array, values: dict[str, int] | dict[str, float]) -> np.ndarray:
    return np.array([*values.values(), np.nan])[pc.index_in(texts, pa.array(values, TEXT)).fill_null(-1).to_numpy()]
