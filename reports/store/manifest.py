"""manifest.json, which records how a result was made and lists its files."""

import json
import platform
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from reports.store import folders
from reports.store.folders import MANIFEST
from reports.store.tables import FORMAT_MARK, FORMAT_VERSION, reading, unreadable
from risk.problems import InputError, Problem

# The settings that VaR, Greeks and stress do not depend on.
SETTINGS_WITHOUT_EFFECT_ON_RISK = ("output", "limits", "attribution", "backtest", "explain", "capital")
PACKAGES = "mrisk", "numpy", "scipy", "pandas", "pyarrow", "numba", "llvmlite", "QuantLib"


def new_manifest(
    command: str,
    *,
    settings: Mapping[str, Any],
    inputs: Mapping[str, str],
    warnings: list[str],
    complete: bool = True,
    **more: Any,
) -> dict[str, Any]:
    """What is needed to reproduce a result, as plain JSON values. `inputs` maps each input's name to its SHA-256."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "command": command,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "complete": complete,
        **more,
        "warnings": warnings,
        "inputs": inputs,
        "settings": settings,
        "versions": dict(_versions()),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    return json.loads(as_json(manifest))


def changes_since(manifest: Mapping[str, Any], settings: Mapping[str, Any], ignored: Collection[str]) -> list[str]:
    """List, in words, the settings and the version of mrisk that differ between a stored run and today."""
    stored = manifest["settings"]
    keys = [key for key in settings if key not in ignored and not is_same_setting(stored.get(key), settings[key])]
    is_other_version = manifest["versions"]["mrisk"] != _versions()["mrisk"]
    return [f"the setting {key}" for key in keys] + ["the version of mrisk"] * is_other_version


def is_same_setting(stored: Any, now: Any) -> bool:
    """Whether a setting is as it was stored. A key that a later release added is no change while it is empty."""
    if isinstance(stored, dict) and isinstance(now, dict):
        now = {key: value for key, value in now.items() if key in stored or value not in (None, [], {})}
        return stored.keys() == now.keys() and all(is_same_setting(stored[key], now[key]) for key in now)
    if isinstance(stored, list) and isinstance(now, list):
        return len(stored) == len(now) and all(map(is_same_setting, stored, now))
    return bool(stored == now)


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            versions[package] = "not installed"
    return versions


def as_json(content: Any) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, np.generic | np.ndarray):
            return item.tolist()
        return dict(item) if isinstance(item, Mapping) else str(item)

    return json.dumps(content, indent=2, default=plain, ensure_ascii=False)


def read_manifest(folder: Path | str) -> dict[str, Any]:
    with reading(Path(folder)):
        folders.recover(Path(folder).resolve())
    manifest = manifest_in(Path(folder))
    if not manifest and has_lost_its_manifest(Path(folder)):
        raise unreadable(Path(folder) / MANIFEST)
    if not manifest:
        raise InputError(Problem(f"there is no stored result here (no {MANIFEST} of mrisk's)", str(folder)))
    return manifest


def command_in(folder: Path | str) -> str | None:
    """The command whose result `folder` holds, if any."""
    return manifest_in(Path(folder)).get("command")


def manifest_in(folder: Path) -> dict[str, Any]:
    """The manifest that mrisk wrote in `folder`; empty if there is none that can be read."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        return {}
    if manifest["format_version"] > FORMAT_VERSION:
        message = f"this is format {manifest['format_version']}, and this mrisk reads up to {FORMAT_VERSION}"
        raise InputError(Problem(f"{message}; upgrade mrisk", str(folder / MANIFEST)))
    return manifest if {"tables", "files"} <= manifest.keys() else {}


def has_lost_its_manifest(folder: Path) -> bool:
    """Whether a folder with no readable manifest once held a result, as opposed to only the user's own files."""
    is_cut = False
    try:
        json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        is_cut = not isinstance(error, FileNotFoundError | NotADirectoryError)
    if _is_named_for_a_day(folder) and is_cut:
        return True
    return (_is_named_for_a_day(folder) or is_cut) and any(map(_was_written_by_mrisk, folder.glob("*.parquet")))


def in_place_of_lost_manifest(folder: Path, names: list[str], command: str | None) -> dict[str, Any]:
    """A stand-in manifest that lists a damaged result's files, so that a rerun can move them to `superseded`."""
    if not has_lost_its_manifest(folder):
        return {}
    is_day = _is_named_for_a_day(folder)
    tables = [path.name for path in folder.glob("*.parquet") if _was_written_by_mrisk(path)]
    writer = ("run" if (folder / "booked.parquet").exists() else command) if is_day else None
    return {"command": writer, "as_of": folder.name, "files": dict.fromkeys([*tables, *names], writer)}


def _is_named_for_a_day(folder: Path) -> bool:
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", folder.name))


def _was_written_by_mrisk(table: Path) -> bool:
    with suppress(InputError), reading(table):
        return FORMAT_MARK.encode() in (pq.read_metadata(table).metadata or {})
    return False
