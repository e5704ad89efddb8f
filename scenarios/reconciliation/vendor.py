"""Read a vendor's file, wide or long, into one row per figure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.book import TOTAL
from risk.kernel.arrays import Array
from risk.problems import InputError, Problem
from risk.tables import Table, read_table
from risk.tables.names import name_key, quoted
from risk.tables.opening import Source
from risk.validation.figures import MEASURES
from scenarios.reconciliation.profile import ALL_MEASURES, DESCRIBING, VendorProfile
from scenarios.reconciliation.rounding import rounding_of

AS_OF_NAMES = ("as_of", "as_of_date", "valuation_date", "report_date", "cob_date", "cob", "date")
NOT_FIGURES = ("notional", "strike", "barrier", "quantity", "spot", "forward", "fx_rate", "std_error", "row", "weight")
MAPPING = "map the vendor's names to ours under `columns` in a profile (--profile)"


@dataclass(frozen=True)
class Vendor:
    """A vendor's figures, scaled to our units. `rounding` is the most that its rounding can have moved each."""

    name: str
    sha256: str
    ids: pd.Index
    by_trade: dict[str, tuple[Array, Array]]  # by measure: a figure (or NaN) and its rounding for each of `ids`
    by_book: pd.DataFrame  # trade_id, book, scenario, measure, method, confidence, horizon, vendor, rounding
    warnings: list[str]


class MeasureCells(NamedTuple):
    """The cells that hold one measure, and what their header says of them."""

    measure: str
    rows: np.ndarray
    column: str
    heading: dict[str, Any]


def read_vendor(source: Source, profile: VendorProfile, as_of: np.datetime64, books: Sequence[str]) -> Vendor:
    """Read a vendor's file. Raises InputError with every problem in it."""
    name = "the vendor's table" if isinstance(source, pd.DataFrame) else None
    expected = [*DESCRIBING, *ALL_MEASURES, *AS_OF_NAMES[1:], *profile.columns]
    names = (
        dict.fromkeys(["total", "totals", "grandtotal"], TOTAL) | {name_key(book): book for book in books} | {"": TOTAL}
    )
    names |= {name_key(theirs): ours for theirs, ours in profile.books.items()}
    read = partial(read_table, source, profile.read, expect=expected, name=name)
    reader = _Reader(read(), profile, names)
    if "book" in reader.has and "trade_id" not in reader.has:  # among books, the total is the figure that matters most
        reader = _Reader(read(keep_totals=True), profile, names)
    return reader.read(as_of)


@dataclass
class _Reader:
    table: Table
    profile: VendorProfile
    books: dict[str, str]  # by `name_key`
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # One profile serves all of a vendor's files, so a name that this file lacks is no fault.
        self.ours = {name_key(name): name for name in (*DESCRIBING, *ALL_MEASURES)}
        self.ours |= {name_key(theirs): ours for theirs, ours in self.profile.columns.items()}
        mapped = [name for name in self.table.columns if name_key(name) in self.ours]
        self.header = {
            self.ours[name_key(name)]: name for name in sorted(mapped, key=self.profile.columns.__contains__)
        }
        self.has = set(self.header)
        self.header = {name: f"({name})" for name in DESCRIBING} | self.header
        if (
            "scenario" not in self.has
            and "date" in self.table
            and self.has.isdisjoint([*MEASURES, "var", "es", "measure"])
            and not any(map(_at_confidence, self.table.columns))
        ):
            self.header["scenario"] = "date"
            self.has.add("scenario")

    def read(self, as_of: np.datetime64) -> Vendor:
        table, id_column = self.table, self.header["trade_id"]
        parts = self._parts()
        self._check_as_of(as_of)
        codes, ids = table.codes(id_column)
        named, by_trade, by_book = ids != "", {}, []
        for measure, rows, column, heading in parts:
            cells, scale = table.take(rows), self.profile.scale.get(measure, 1.0)  # type: ignore[call-overload]
            values, own = cells.numbers(column), codes[rows]
            figures, given = np.array([values * scale, rounding_of(values) * abs(scale)]), ~np.isnan(values)
            if not given.any():
                self.warnings.append(f"Not compared: {measure} in column {quoted(column)}, as every cell is empty")
            if measure in MEASURES:
                cells.refuse(given & ~named[own], id_column, "is missing; give each trade's figures its id")
                _refuse_repeats(cells.take(given & named[own]), own[given & named[own]], id_column)
                if given.any():
                    spread = np.array([np.full(len(ids), np.nan), np.zeros(len(ids))])
                    spread[:, own[given]] = figures[:, given]
                    by_trade[measure] = spread[0, named], spread[1, named]
            elif given.any():
                frame = self._described(cells.take(given), measure, heading)
                keys = frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()
                by_scenario = measure == "pnl" and "scenario" in self.has
                _refuse_repeats(cells.take(given), keys, self.header["scenario" if by_scenario else "book"])
                by_book.append(frame.assign(vendor=figures[0, given], rounding=figures[1, given]))
        table.raise_problems()
        if not by_trade and not by_book:
            raise InputError(Problem("holds no figures; check that the export finished", table.name))
        listed = pd.Index(ids[named & bool(by_trade)], dtype="str")
        others = pd.concat(by_book, ignore_index=True) if by_book else pd.DataFrame()
        return Vendor(table.name, table.sha256, listed, by_trade, others, [*table.notes, *self.warnings])

    def _parts(self) -> list[MeasureCells]:
        """Where each measure's cells are, in a wide file, a long file or a grid of P&L vectors."""
        table, everything = self.table, np.arange(len(self.table))
        others = [name for name in table.columns if name not in (*self.header.values(), *AS_OF_NAMES)]
        if {"measure", "value"} <= self.has:
            codes, texts = table.codes(self.header["measure"])
            ours = np.array([self.ours.get(name_key(text), "") for text in texts], dtype=str)
            found = [measure for measure in ALL_MEASURES if measure in ours]
            parts = [
                MeasureCells(name, np.flatnonzero((ours == name)[codes]), self.header["value"], {}) for name in found
            ]
            levels = {code: at for code, text in enumerate(texts) if not ours[code] and (at := _at_confidence(text))}
            parts += [
                MeasureCells(at[0], np.flatnonzero(codes == n), self.header["value"], at[1]) for n, at in levels.items()
            ]
            unused = [text for code, text in enumerate(texts) if ours[code] not in found and code not in levels]
        else:
            parts = [MeasureCells(name, everything, self.header[name], {}) for name in ALL_MEASURES if name in self.has]
            parts += [MeasureCells(at[0], everything, name, at[1]) for name in others if (at := _at_confidence(name))]
            if not parts and "scenario" in self.has:  # a column for each book's P&L
                books = {name: self.books[name_key(name)] for name in others if name_key(name) in self.books}
                parts = [MeasureCells("pnl", everything, name, {"book": book}) for name, book in books.items()]
            elif not parts and self.has & {"book", "trade_id"}:  # a column for each scenario's
                parts = [
                    MeasureCells("pnl", everything, name, {"scenario": name[:10]})
                    for name in others
                    if name[0].isdigit()
                ]
            unused = [name for name in others if name not in {part.column for part in parts}]
            unused = [name for name in unused if name.lower() not in NOT_FIGURES and table.kind(name) == "number"]
        faults = []
        if not parts:
            found_instead = ", ".join(map(quoted, (unused or table.columns)[:12]))
            faults.append(f"has no figures under our names ({', '.join(ALL_MEASURES)}), only {found_instead}")
        elif "trade_id" not in self.has and any(part.measure in MEASURES for part in parts):
            faults.append(f"has no column trade_id, only {', '.join(map(quoted, table.columns[:12]))}")
        if faults:
            raise InputError([*table.problems, *(Problem(f"{fault}; {MAPPING}", table.name) for fault in faults)])
        if unused:
            self.warnings.append(f"Not compared: {', '.join(map(quoted, unused[:12]))}. To compare one, {MAPPING}")
        return parts

    def _described(self, cells: Table, measure: str, heading: dict[str, Any]) -> pd.DataFrame:
        """Which book, scenario, method, confidence and horizon each figure is for."""
        header, is_vector = self.header, measure == "pnl"
        codes, texts = cells.codes(header["book"])
        confidence, horizon = cells.numbers(header["confidence"], unit="decimal"), cells.numbers(header["horizon"])
        confidence = np.where(confidence > 1, np.round(confidence / 100, 10), confidence)
        outside = (confidence < 0.5) | (confidence >= 1)
        cells.refuse(outside, header["confidence"], "must be from 50% to under 100%; correct it")
        cells.refuse((horizon < 1) | (horizon % 1 > 0), header["horizon"], "must be a whole number of days; correct it")
        labels = cells.text(header["scenario"]).to_numpy() if is_vector else ""
        if is_vector and "scenario" not in heading:
            if "scenario" not in self.has:
                raise InputError(Problem(f"has P&Ls, but no column scenario with their dates; {MAPPING}", cells.name))
            cells.refuse(cells.blank(header["scenario"]), header["scenario"], "is missing; give its date or number")
            if cells.kind(header["scenario"]) == "date":
                labels = cells.dates(header["scenario"]).astype(str)
        columns = {
            "trade_id": cells.text(header["trade_id"]) if is_vector else "",
            "book": np.array([self.books.get(name_key(text), text) for text in texts], object)[codes],
            "scenario": labels,
            "measure": measure,
            "method": cells.text(header["method"]).str.lower(),
            "confidence": confidence,
            "horizon": horizon,
        }
        return pd.DataFrame(columns | heading)

    def _check_as_of(self, as_of: np.datetime64) -> None:
        table, names = self.table, (self.header["as_of"], *AS_OF_NAMES)
        for column in [name for name in names if name in table and name != self.header["scenario"]][:1]:
            days = table.dates(column)
            if column == "date" and len(np.unique(days)) > 1:  # such as each trade's own date
                return
            for day in np.unique(days[~np.isnat(days) & (days != as_of)])[:5]:
                message = (
                    f"the vendor's figures are as of {day}, and our as-of date is {as_of}; "
                    f"run with --as-of {day}, or ask for the file of {as_of}"
                )
                table.problems.append(Problem(message, table.name, int(table.rows[np.argmax(days == day)]), column))


def _at_confidence(name: str) -> tuple[str, dict[str, Any]] | None:
    """The measure and the heading in a name such as ES 97.5% or var_99."""
    match = re.fullmatch(r"(var|es)(9\d{1,3})%?", name_key(name))
    return (match[1], {"confidence": float(f"0.{match[2]}")}) if match else None


def _refuse_repeats(cells: Table, keys: np.ndarray, column: str) -> None:
    if (repeated := pd.Index(keys).duplicated()).any():
        first, texts = pd.Series(cells.rows).groupby(keys).transform("first").to_numpy(), cells.text(column).to_numpy()
        remedy = "keep one row for each, adding up a trade's legs"
        cells.refuse(repeated, column, lambda row: f"{quoted(texts[row])} is a duplicate of row {first[row]}; {remedy}")
