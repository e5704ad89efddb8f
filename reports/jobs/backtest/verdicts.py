"""What a backtest rejects, and which of its tests could not be run."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from reports.wording import counted, first_phrases, in_words
from scenarios.backtest.statistics import AMBER_CHANCE, FEWEST_ATTRIBUTION_DAYS, can_pass
from scenarios.var.settings import in_percent


def findings(tests: pd.DataFrame) -> list[str]:
    """Each rejection of the first method, which is the one reported."""
    lines = (f"{row.book}: {line}" for row in _of_first_method(tests).itertuples() for line in _rejections(row))
    return list(dict.fromkeys(lines))  # the tests of ES and attribution are the same at each confidence


def warnings(tests: pd.DataFrame) -> list[str]:
    """The rejected methods among those that are there only for comparison."""
    lines = []
    for method, rows in tests[tests["method"] != tests["method"].iloc[0]].groupby("method", sort=False):
        if books := list(dict.fromkeys(row.book for row in rows.itertuples() if any(_rejections(row)))):
            lines.append(f"For comparison, {in_words(str(method))} VaR is rejected for {first_phrases(books)}")
    return lines


def not_run(tests: pd.DataFrame, *, is_static: bool) -> list[str]:
    own, lines = _of_first_method(tests), []
    first = own.iloc[0]
    if not all(map(can_pass, own["days"], own["confidence"])):
        tested = counted(own["days"].min(), "day")
        lines.append(f"The traffic light and the statistics, as {tested} can reject a model but cannot clear it")
    if (own["es_zone"] == "").all():
        lines.append("The test of ES, as no day has both ES and P&L")
    if (own["pla_zone"] == "").all():
        is_circular = is_static and pd.isna(first["spearman"])
        why = f"it needs {FEWEST_ATTRIBUTION_DAYS} days with both hypothetical and risk-theoretical P&L"
        lines.append(f"P&L attribution, as {'a book held still would be compared with itself' if is_circular else why}")
    return lines


def _of_first_method(tests: pd.DataFrame) -> pd.DataFrame:
    return tests[tests["method"] == tests["method"].iloc[0]]


def _rejections(row: Any) -> Iterator[str]:
    method = in_words(row.method)
    var, exceptions = f"{method} VaR at {in_percent(row.confidence)}", max(row.exceptions, row.hypothetical_exceptions)
    count = f"{counted(exceptions, 'exception')} in {row.days:,} days where {row.expected:.1f} are expected"
    if row.zone in ("amber", "red"):
        yield f"{var} is {row.zone}, with {count}"
    elif row.kupiec_p <= AMBER_CHANCE:
        yield f"Kupiec's test rejects {var} (p {row.kupiec_p:.3f}), with {count}"
    if row.independence_p <= AMBER_CHANCE:
        yield f"the exceptions of {var} are not independent (Christoffersen's p is {row.independence_p:.3f})"
    elif row.conditional_coverage_p <= AMBER_CHANCE < row.kupiec_p:
        yield f"conditional coverage rejects {var} (p {row.conditional_coverage_p:.3f})"
    if row.es_zone in ("amber", "red"):
        yield f"{method} ES is too low (Acerbi-Szekely Z2 is {row.z2:.2f}, which is {row.es_zone})"
    if row.pla_zone in ("amber", "red"):
        yield f"P&L attribution is {row.pla_zone} (Spearman {row.spearman:.2f}, KS {row.ks:.3f})"
    if row.desk_test == "fail":
        yield f"{method} VaR fails FRTB's desk test"
