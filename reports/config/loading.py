"""Read config.yaml and the files that it includes."""

import datetime
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from reports.config import joint_moves
from reports.config.document import MAX_BYTES, Node, parse_document
from reports.config.model import Config
from reports.config.schema import expected_at
from reports.config.validation import validated
from risk.problems import InputError, Problem

ConfigSource = str | Path | Mapping[str, Any]

MAX_FILES = 100


@dataclass(frozen=True)
class Setup:
    """The settings, the folder that their paths are relative to, and the hashes of the files that they came from."""

    config: Config
    folder: Path
    hashes: dict[str, str]
    positions_day: datetime.date | None = None  # if one day's positions stand in for an earlier day's

    @property
    def output(self) -> Path:
        """The folder of the stored days."""
        return self.folder / self.config.output


def load_config(source: ConfigSource, as_of: datetime.date | str | None = None) -> Setup:
    """Read and check the settings in a YAML file or a mapping. `as_of` replaces the config's own."""
    if isinstance(source, Mapping):
        files = _Files(Path())
        root = files.with_includes(Node.of(source), Path())
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"the config cannot be a {type(source).__name__}; pass a path, or a mapping of settings")
    else:
        path = Path(source) / "config.yaml" if os.path.isdir(source) else Path(source)
        files = _Files(path.parent)
        root = files.read(Path(path.name), None)
    if as_of:
        root.value["as_of"] = Node.of(as_of, "--as-of")
    config = validated(root, Config)
    if config.stress.approved:
        approved = joint_moves.filled_in(config.stress.approved, files.folder, config.output)
        config = config.model_copy(update={"stress": config.stress.model_copy(update={"approved": approved})})
    return Setup(config, files.folder, files.hashes)


@dataclass
class _Files:
    """Reads a config and the files that it includes. Paths are relative to `folder`, that of the main config."""

    folder: Path
    hashes: dict[str, str] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def read(self, path: Path, named_by: Node | None) -> Node:
        shown = str(self.folder / path)
        try:
            with open(shown, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except (OSError, ValueError) as error:
            reason = f"cannot be read ({getattr(error, 'strerror', error)})"
            if named_by:
                raise InputError(named_by.problem(f"include: {shown} {reason}; check the path")) from None
            remedy = "name the config with --config, or write an example with `mrisk init DIR`"
            raise InputError(Problem(f"{reason}; {remedy}", shown)) from None
        if named_by and os.path.realpath(shown) in self.seen:
            raise InputError(named_by.problem(f"include: {shown} is already read; include each file once"))
        if named_by and len(self.seen) >= MAX_FILES:
            raise InputError(named_by.problem(f"include: passes the limit of {MAX_FILES} files; join some of them"))
        self.seen.add(os.path.realpath(shown))
        self.hashes[path.as_posix()] = hashlib.sha256(data).hexdigest()
        return self.with_includes(parse_document(data, shown), path.parent)

    def with_includes(self, root: Node, within: Path) -> Node:
        named = root.value.pop("include", Node(None))
        if within != Path():
            _move_paths(root, within, ())
        included = Node({})
        for entry in named.value if isinstance(named.value, list) else [named] * (named.value is not None):
            if not isinstance(entry.value, str | Path):
                raise InputError(entry.problem("include: must be a path or a list of paths"))
            included = _merged(included, self.read(within / entry.value, entry), ())
        return _merged(included, root, ())


def _move_paths(node: Node, within: Path, keys: tuple[str | int, ...]) -> None:
    """Rewrite the paths in an included file, which are relative to it, to be relative to the main config."""
    for key, child in node.children().items():
        _move_paths(child, within, (*keys, key))
    if isinstance(node.value, str):
        forms = expected_at(Config, keys) + expected_at(Config, (*keys, "file"))
        if any(form.get("format") == "path" for form in forms):
            node.value = node.text = (within / node.value).as_posix()


def _merged(first: Node, second: Node, keys: tuple[str, ...]) -> Node:
    """Merge two files' settings: sections key by key, and lists end to end. Conflicting values are refused."""
    if isinstance(first.value, dict) and isinstance(second.value, dict):
        both = {
            key: _merged(first.value[key], node, (*keys, key))
            for key, node in second.value.items()
            if key in first.value
        }
        return replace(second, value=first.value | second.value | both)
    if first.value is None or second.value is None:
        return second if first.value is None else first
    if any("properties" in form for form in expected_at(Config, (*keys, 0))):
        entries = [node.value if isinstance(node.value, list) else [node] for node in (first, second)]
        return replace(second, value=entries[0] + entries[1], text=None)
    if first.plain() != second.plain():
        raise InputError(second.problem(f"{'.'.join(keys)} is set otherwise in {first.place}; keep one"))
    return second
