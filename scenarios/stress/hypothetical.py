"""Hypothetical stress scenarios, from the config or from a user's table."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from risk.market.history import History
from risk.market.kinds import Kind
from risk.problems import InputError, Problem
from risk.tables import Table, read_table
from scenarios.stress.scenario import Scenario
from scenarios.stress.settings import ScenarioTable
from scenarios.stress.shocks import FORMS, Shock, moves_from, read_shock

COLUMNS = ("scenario", "factor", "shock", "unit", "description")

Cell = tuple[int, str, str, str]  # its position and column, the scenario and the factor


def from_config(name: str, written: Mapping[str, str], history: History) -> Scenario:
    moves, faults = moves_from({pattern: read_shock(shock) for pattern, shock in written.items()}, history)
    if faults or not written:
        problems = [Problem(f"stress.scenarios: {name}: {pattern}: {fault}") for pattern, fault in faults.items()]
        raise InputError(problems or f"stress.scenarios: {name} has no shocks; add some, or remove it")
    return Scenario(name, "hypothetical", ", ".join(f"{key} {shock}" for key, shock in written.items()), moves)


def open_table(source: ScenarioTable, folder: Path) -> Table:
    return read_table(folder / source.file, source, expect=COLUMNS, name=str(source.file))


def from_table(table: Table, source: ScenarioTable, history: History) -> list[Scenario]:
    shocks: dict[str, dict[str, Shock]] = {}
    places: dict[tuple[str, str], tuple[int, str]] = {}
    problems: list[Problem] = []

    def refuse(position: int, column: str, message: str) -> None:
        problems.append(Problem(message, table.name, int(table.rows[position]), column))

    cells = list(_cells(table))
    read = {column: _column_of_shocks(table, column, source) for column in {cell[1] for cell in cells}}
    for position, column, name, pattern in cells:
        shock = read[column][position]
        if not name or not pattern:
            refuse(position, column, "this shock has no scenario or no factor; fill in both on every row")
        elif isinstance(shock, str):
            refuse(position, column, shock)
        elif pattern.upper() in shocks.setdefault(name, {}):
            refuse(position, column, f"{name} shocks {pattern} twice; keep one")
        elif shock is not None:
            shocks[name][pattern.upper()], places[name, pattern.upper()] = shock, (position, column)
    scenarios = []
    for name, its_shocks in shocks.items():
        moves, faults = moves_from(its_shocks, history)
        for pattern, fault in faults.items():
            refuse(*places[name, pattern], f"{pattern}: {fault}")
        scenarios.append(Scenario(name, "hypothetical", f"From {table.name}", moves))
    if problems or table.problems or not scenarios:
        raise InputError([*table.problems, *problems] or Problem("there is no shock in it; add some", table.name))
    return scenarios


def _cells(table: Table) -> Iterator[Cell]:
    """The cells that hold shocks, whether the table is a list, or a grid with scenarios or factors in its rows."""
    first, *others = (column for column in table.columns if column != "description")
    if {"factor", "shock"} <= set(table.columns):
        if strangers := [column for column in table.columns if column not in COLUMNS]:
            message = f"this column might change what a shock means; keep only {', '.join(COLUMNS)}"
            raise InputError(Problem(message, table.name, column=column) for column in strangers)
        names = table.text("scenario") if "scenario" in table else [Path(table.name).stem] * len(table)
        for position, (name, pattern) in enumerate(zip(names, table.text("factor"), strict=True)):
            yield position, "shock", name, pattern
        return
    labels = table.text(first).tolist()
    by_factor = first == "factor" or any(kind.includes(label.upper()) for kind in Kind for label in labels)
    for column in (column for column in others if column != "unit"):
        header = " ".join(table.headers[column])
        for position in np.flatnonzero(~table.blank(column)).tolist():
            name, pattern = (header, labels[position]) if by_factor else (labels[position], header)
            yield position, column, name, pattern


def _column_of_shocks(table: Table, column: str, source: ScenarioTable) -> list[Shock | str | None]:
    """Each cell's shock or what is wrong with it; None where the table has noted the fault itself."""
    texts, units = table.text(column), table.text("unit").tolist()
    bare = texts.str.fullmatch(r"[^a-zA-Z%=]*\d\)?|[-+\d.]+[eE][-+]?\d+").to_numpy(bool)
    numbers = np.full(len(table), np.nan)
    numbers[bare] = table.take(bare).numbers(column)
    shocks: list[Shock | str | None] = []
    for text, unit, is_bare, number in zip(texts, units, bare, numbers.tolist(), strict=True):
        if is_bare and np.isnan(number):
            shocks.append(None)
        elif is_bare and not unit and (source.unit or not number):
            shocks.append(Shock("usual", number / 100 if source.unit == "percent" else number))
        elif is_bare and not unit:
            shocks.append(f"{text} has no unit; give the table a `unit` in the config, or write it like {FORMS}")
        else:
            try:
                shocks.append(read_shock(f"{number!r} {unit}" if is_bare else text or "an empty cell"))
            except ValueError as fault:
                shocks.append(str(fault))
    return shocks
