"""Write a first config for a user's own files."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reports.jobs.init.market import draft_source
from reports.jobs.init.positions import draft_positions, holds_trades, open_export
from reports.jobs.init.questions import QUESTION_MARKER, indented, question, questions_about, scalar
from risk.market.sources import overrides
from risk.problems import InputError, Problem
from risk.tables.names import name_key
from risk.tables.paths import files_named

_DAY = re.compile(r"(?<!\d)(?:19|20)\d\d[-_]?\d\d[-_]?\d\d(?!\d)")


def draft_config(folder: Path, files: Sequence[Path]) -> str:
    """The text of a config in `folder`. The files stay where they are, and their columns tell what each holds."""
    if missing := [path for path in files if not is_there(path)]:
        raise InputError(Problem("there is no such file; check the path", str(path)) for path in missing)
    positions, corrections, market = list[str](), list[str](), list[str]()
    for path in dict.fromkeys(files):
        name, table = Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix(), None
        with suppress(InputError):  # it is then tried as market data, which asks about the cause
            table = open_export(files_named(str(path), Path(), [])[0][1], name)
        if table is not None and holds_trades(table):
            if positions:
                positions += question(
                    f"{name} holds trades too. Is it part of the book? Then give a folder or pattern as `file`"
                )
            else:
                positions = [f"file: {scalar(name)}", *_dated(name), *draft_positions(table)]
        elif (
            table is not None
            and path.is_file()
            and set(overrides.COLUMNS) <= set(map(name_key, table.columns))
            and not corrections
        ):
            corrections = [f"overrides: {scalar(name)}"]
        else:
            market.append(name)
    lines = ["currency: USD  # the reporting currency", "output: out", ""]
    lines += (
        ["positions:", *indented(positions)]
        if positions
        else question("which file holds the trades?", "positions: ...")
    )
    lines += ["", "market:"] if market else question("which files hold the market's quotes?", "market: [...]")
    for entry in _with_snapshots_as_patterns(market):
        lines += indented([f"- file: {scalar(entry)}", *indented(draft_source(entry, folder.resolve()))])
    return "\n".join([*lines, *corrections, ""])


def is_there(path: Path) -> bool:
    """Whether it is a file, a folder, or a pattern that something fits."""
    return path.exists() or bool(glob.glob(str(path), recursive=True))


def last_questions(config: Path) -> str:
    """Comments on what `mrisk check` refuses in the drafted config, unless it has open questions already."""
    from reports.jobs.check.job import check

    try:
        check(config)
    except InputError as error:
        if QUESTION_MARKER not in config.read_text("utf-8"):
            return "\n".join(["", *questions_about(error.problems), ""])
    return ""


def _dated(name: str) -> list[str]:
    daily = re.sub(r"\d{4}-\d\d-\d\d", "{as_of}", name)
    return question("does each day have its own file? Then write instead", f"file: {scalar(daily)}") * (daily != name)


def _with_snapshots_as_patterns(names: list[str]) -> list[str]:
    """Files whose names differ only in a date become one pattern, which also fits tomorrow's."""
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(_DAY.sub(lambda day: re.sub(r"\d", "?", day[0]), glob.escape(name)), []).append(name)
    return [pattern if len(own) > 1 else own[0] for pattern, own in families.items()]
