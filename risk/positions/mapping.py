"""Read a booking system's export as it is: map its headers and codes, and skip rows that are no positions."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from risk.problems import Problem
from risk.tables import ReadOptions, Table
from risk.tables.headers import matching_columns
from risk.tables.names import name_key, suggestion


class PositionsSource(ReadOptions):
    """The file of positions. Below `columns`, a column goes by the file's header or by our name."""

    file: Path
    """CSV, Excel or parquet; or a folder or pattern of them, each a part of the book. The path may hold {as_of}."""
    columns: dict[str, str] | None = None
    """The file's headers and our names for them: {Deal No: trade_id}."""
    join: dict[str, list[str]] = Field(default_factory=dict)
    """Columns made by joining others with a slash: {book: [Desk, Portfolio], underlying: [Ccy1, Ccy2]}."""
    values: dict[str, dict[str, str]] = Field(default_factory=dict)
    """The file's codes in a column, and our words for them: {product: {FXO: european}}."""
    defaults: dict[str, str] = Field(default_factory=dict)
    """What stands for a blank cell, or for a column that the file lacks: {product: forward}."""
    skip: dict[str, list[str]] = Field(default_factory=dict)
    """Leave out the rows that have one of these values: {Status: [Cancelled]}. A warning counts them."""
    tags: list[str] = Field(default_factory=list)
    """Columns that change no trade, though their names suggest it: [Notional USD]. They are kept to group by."""
    closed: list[str] = Field(default_factory=list)
    """Files of a folder or pattern that may be absent, such as a closed desk's: [desk_3.csv]. * stands for anything."""


def mapped(table: Table, source: PositionsSource, known: Iterable[str]) -> Table:
    """The table with our column names and codes in place of the export's. `known` are our column names."""
    ours = {name_key(name): name for name in known}
    skipped = np.zeros(len(table), bool)
    for column, words in _by_column(table, source.skip, "skip"):
        rows = pd.notna(_translated(table, column, dict.fromkeys(words, "")))
        skipped |= rows
        table.harmless.add(column)
        header = [*table.headers[column], column][0]
        for word, count in table.text(column)[rows].value_counts().items():
            table.notes.append(f"{table.name}: left out {count:,} row{'s' * (count > 1)} whose {header} is {word!r}")
    for name, parts in source.join.items():
        columns = [column for part in parts for column in _columns(table, part, "join")]
        table.harmless.update(columns)
        if texts := list(map(table.text, columns)):
            joined = texts[0].str.cat(texts[1:], sep="/").str.strip("/")
            table = table.with_texts(ours.get(name_key(name), name), joined.to_numpy(object))
    for column, words in _by_column(table, source.values, "values"):
        table = table.with_texts(column, _translated(table, column, words))
    for name, text in source.defaults.items():
        found = [ours[name_key(name)]] if name_key(name) in ours else _columns(table, name, "defaults", ours.values())
        for column in found:
            table = table.with_texts(column, np.where(table.text(column) == "", text, np.array(None)))
    return table.take(~skipped) if skipped.any() else table


def with_declared_tags(table: Table, tags: Iterable[str], known: Collection[str]) -> Table:
    """Prefix tag_ to a declared tag that has one of our column names, so that nothing reads it. It may be absent."""
    for column in [column for tag in tags for column in _matching(table, tag)]:
        if column in known and column in table:
            table, column = table.renamed(column, f"tag_{column}"), f"tag_{column}"
        table.harmless.add(column)
    return table


def _matching(table: Table, name: str) -> list[str]:
    headers = [[column, *table.headers.get(column, ())] for column in table.columns]
    return [name] if name in table else [table.columns[index] for index in matching_columns(headers, name)[:1]]


def _by_column(table: Table, settings: Mapping[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    return ((column, setting) for name, setting in settings.items() for column in _columns(table, name, key))


def _columns(table: Table, name: str, key: str, also: Iterable[str] = ()) -> list[str]:
    """The column with this name or header; if there is none, that is a problem."""
    if not (found := _matching(table, name)):
        headers = (cell for column in table.columns for cell in (*table.headers.get(column, ()), column))
        near = suggestion(name, [*headers, *also])
        table.problems.append(Problem(f"there is no column {name!r}, which positions.{key} names; {near}", table.name))
    return found


def _translated(table: Table, column: str, words: Mapping[str, str]) -> np.ndarray:
    """Each cell's word, or None. A code matches as typed, or else in any case."""
    codes, texts = table.codes(column)
    folded = {code.strip().casefold(): word for code, word in words.items()}
    return np.array([words.get(text, folded.get(text.casefold())) for text in texts], object)[codes]
