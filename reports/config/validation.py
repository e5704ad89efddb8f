"""From the tree of a YAML file to its settings, or to messages that name the line, the key and the remedy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd
from pydantic import ValidationError

from reports.config.document import Node
from reports.config.schema import Schema, expected_at, schema_of
from risk.problems import InputError, Problem
from risk.settings import Settings
from risk.tables import Table, read_table
from risk.tables.names import name_key, quoted, suggestion

Model = TypeVar("Model", bound=Settings)

_MOST_FAULTS = 2000
_SECTION = "must hold keys with values, such as {key: value}; check the indentation and the space after each colon"
_REMEDIES = {
    "model_type": _SECTION,
    "dict_type": _SECTION,
    "list_type": "must be a list, such as [a, b]",
    "tuple_type": "must be a list, such as [a, b]",
    "path_type": "must be a path; put quotation marks around one that starts with {",
    "string_type": "must be text",
    "int": "must be a whole number",
    "float": "must be a number, such as 0.99, 1500000 or 1.5m",
    "finite": "must be a finite number",
    "bool": "must be true or false",
    "date": "must be a date, such as 2025-01-31",
}


@dataclass
class _SettingFault:
    """One of pydantic's errors, placed at the nearest node."""

    model: type[Settings]
    error: Any
    node: Node
    path: tuple[str | int, ...]

    @property
    def kind(self) -> str:
        return self.error["type"]

    @property
    def is_of_value(self) -> bool:
        return self.kind not in ("extra_forbidden", "missing") and "[key]" not in self.error["loc"]


def validated(root: Node, model: type[Model]) -> Model:
    while True:
        try:
            return model.model_validate(root.plain())
        except ValidationError as error:
            faults = _most_specific([_placed(model, root, each) for each in error.errors(include_url=False)])
        # Every pass respells at least one value for good, so this ends.
        if not sum(map(_respell, faults)):
            faults.sort(key=lambda fault: (fault.node.file or "", fault.node.line or 0))
            raise InputError(map(_problem, faults[:_MOST_FAULTS]))


def _placed(model: type[Settings], root: Node, error: Any) -> _SettingFault:
    """Find the node that a pydantic error is about, skipping the parts of its location that are not in the file."""
    node, path = root, []
    for key in error["loc"]:
        if (isinstance(node.value, dict) and key in node.value) or (
            isinstance(node.value, list) and key in range(len(node.value))
        ):
            node = node.value[key]
            path.append(key)
    return _SettingFault(model, error, node, tuple(path))


def _most_specific(faults: list[_SettingFault]) -> list[_SettingFault]:
    """Where a setting may take several forms, keep only the errors about the form that was typed."""
    within = {fault.path[:length] for fault in faults for length in range(len(fault.path))}
    specific = {fault.path for fault in faults if not fault.kind.endswith("_type")}
    kept: dict[Any, _SettingFault] = {}
    for fault in faults:
        if not (fault.kind.endswith("_type") and (fault.path in within or fault.path in specific)):
            kept.setdefault(fault.path if fault.is_of_value else (fault.path, fault.error["loc"][-1]), fault)
    return list(kept.values())


def _respell(fault: _SettingFault) -> bool:
    """Read a value that pydantic refused as a table's cell would be read: 10m, 99%, 17 Sep 2025, Historical."""
    node, kind = fault.node, fault.kind
    if not fault.is_of_value:
        return False
    if node.value is None:
        empty: Any = {"model_type": {}, "dict_type": {}, "list_type": [], "tuple_type": []}.get(kind)
        node.value, node.text = empty, None
        return empty is not None
    if kind in ("list_type", "tuple_type") and not isinstance(node.value, list) and fault.path[-1:] != (0,):
        node.value, node.text = [replace(node)], None
        return True
    if node.text is None:
        return False
    value: Any = None
    if kind in ("string_type", "path_type"):
        value = node.text
    elif kind in ("literal_error", "enum"):
        words = _keywords(expected_at(fault.model, fault.path))
        value = next((word for word in words if name_key(str(word)) == name_key(node.text) != ""), None)
    elif kind in ("float_parsing", "int_parsing"):
        value = _cell(node.text).numbers("value").item()
        if pd.isna(value) and _is_share(expected_at(fault.model, fault.path)):
            value = _cell(node.text).numbers("value", unit="decimal").item()
    elif kind.startswith("date_"):
        value = _cell(node.text).dates("value").item()
    if pd.isna(value):
        return False
    node.value, node.text = value, None
    return True


def _is_share(forms: list[Schema]) -> bool:
    """Whether a setting is at most 1, so that 5% surely means 0.05. Elsewhere it might mean 5 points."""
    return any(form.get(bound, 2) <= 1 for form in forms for bound in ("maximum", "exclusiveMaximum"))


def _cell(text: str) -> Table:
    return read_table(pd.DataFrame({"value": [text.strip() or "-"]}))


def _keywords(forms: list[Schema]) -> list[Any]:
    return [word for form in forms for word in form.get("enum", [form["const"]] if "const" in form else [])]


def _problem(fault: _SettingFault) -> Problem:
    where = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in fault.path).lstrip(".")
    return fault.node.problem(f"{where}: {_message(fault)}" if where else _message(fault))


def _message(fault: _SettingFault) -> str:
    node, kind, error = fault.node, fault.kind, fault.error
    if kind == "extra_forbidden":
        return f"unknown key; {_key_remedy(fault.model, fault.path)}"
    if kind == "missing":
        return f"`{error['loc'][-1]}` is missing; add it"
    if kind in ("value_error", "assertion_error"):
        return str(error["ctx"]["error"])
    if node.value is None and fault.is_of_value:
        return "has no value; give one, or remove the key"
    shown = "" if node.children() or not fault.is_of_value else f"{quoted(node.text or str(node.value))} "
    if (
        kind in ("literal_error", "enum")
        and (words := _keywords(expected_at(fault.model, fault.path)))
        and fault.is_of_value
    ):
        return f"{shown}is not known; {suggestion(str(node.value), map(str, words))}"
    if kind == "string_pattern_mismatch":
        letters = re.fullmatch(r"\^\[A-Z\]\{(\d)\}\$", pattern := error["ctx"]["pattern"])
        return f"{shown}must be {letters[1]} plain letters" if letters else f"{shown}must have the form {pattern}"
    remedy = _REMEDIES.get(kind) or _REMEDIES.get(kind.partition("_")[0])
    remedy = remedy or error["msg"].replace("Input should", "must").replace(" after validation", "")
    limit = error.get("ctx", {}).get("lt", error.get("ctx", {}).get("le"))
    if limit is not None and limit <= 1 and isinstance(node.value, int | float) and 1 < node.value < 100:
        remedy += f"; write {node.value / 100:g} or {node.value:g}%"
    return shown + remedy


def _key_remedy(model: type[Settings], path: tuple[str | int, ...]) -> str:
    key = str(path[-1])
    remedy = suggestion(key, (name for form in expected_at(model, path[:-1]) for name in form.get("properties", ())))
    if ":" in key:
        return "put a space after the colon"
    if homes := list(dict.fromkeys(_sections_with(model, key))):
        moved = f"`{key}` belongs {' or '.join(homes[:3])}; check the indentation"
        return f"{remedy} Otherwise {moved}" if remedy.endswith("?") else moved
    return remedy


def _sections_with(model: type[Settings], key: str) -> Iterator[str]:
    """The other places where this key is valid, since a slip of indentation often puts a key in the wrong one."""
    if key in schema_of(model)["properties"]:
        yield "at the top level"
    for section in schema_of(model)["properties"]:
        if any(key in form.get("properties", ()) for form in expected_at(model, [section])):
            yield f"under `{section}`"
