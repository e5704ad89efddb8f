"""`mrisk score`: learn from the rows that were inspected, and rank all rows."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reports import store
from reports.jobs.score.columns import main_amount, read_column
from reports.jobs.score.labels import Labels, read_labels
from reports.jobs.score.page import score_page
from reports.jobs.score.verdicts import findings_of, warnings_of
from reports.result import Result
from reports.table_jobs import column_named, missing_columns, refuse_bad_seed, table_manifest
from reports.wording import counted
from risk.controls.scoring import measures
from risk.controls.scoring.columns import FeatureColumn
from risk.controls.scoring.folds import Folds, copies_and_documents, folds_by_time, folds_by_unit
from risk.controls.scoring.leaks import screen
from risk.problems import InputError, Problem
from risk.tables import ReadOptions, Table, read_table
from risk.tables.cells import cell_text

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2_000_000, 300, 30_000_000
LEAST_GROUPS = 3  # one to score, one to learn from and one to calibrate on
NOT_LEARNED = "nothing was learned"

Names = Sequence[str] | str | None
Values = Sequence[str | float] | str | float | None


def score(
    source: str | Path | pd.DataFrame,
    *,
    label: str,
    group: str | None = None,
    date: str | None = None,
    positive: Values = None,
    negative: Values = None,
    unlabelled: Values = None,
    ignore: Names = None,
    keep: Names = None,
    category: Names = None,
    number: Names = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    out: str | Path | None = None,
) -> Result:
    """Learn the column `label` from the rows that have one, and score all rows. Results are written only with `out`.

    An inspected row is scored by a model that did not see it or its `group`; with only `date`, by one of earlier rows.
    `positive`, `negative` and `unlabelled` say what the label's values mean, where their words do not. Columns in
    `ignore` are not used, those in `keep` are used even if they seem to leak, and `category` and `number` fix a kind.

    The tables are `scores` (every row, in order), `ranked` (the rows not inspected, highest first), `validation`,
    `lift`, `calibration`, `features` and `columns`.
    """
    refuse_bad_seed(seed)
    one_each = {"label": label, "group": group, "date": date}
    asked = one_each | {"ignore": ignore, "keep": keep, "category": category, "number": number}
    table = read_table(source, options, expect=[name for name in one_each.values() if name])
    roles = _roles(table, {role: _listed(names) for role, names in asked.items()})
    given = {"positive": _listed(positive), "negative": _listed(negative), "unlabelled": _listed(unlabelled)}
    labels = read_labels(table, roles["label"][0], given)
    warnings = [*table.notes, *labels.guesses]
    columns = _read_columns(table, roles, warnings)
    checks = _folds(table, columns, roles, labels, seed, warnings)
    uses = _uses(table, columns, roles, labels, next(iter(checks.values())), warnings)
    used = [columns[name] for name in sorted(uses.loc[uses["used"], "column"], key=str.lower)]  # in any file order
    days = columns[roles["date"][0]].values if date else None
    tables = _learn(table, used, uses, roles, labels, checks, days, seed) | {"columns": uses}
    tables["ranked"] = _ranked(table, tables["scores"], columns)
    settings: dict[str, Any] = {role: names[0] if role in one_each else names for role, names in roles.items() if names}
    settings |= {meaning: values for meaning, values in given.items() if values} | {"seed": seed}
    warnings += warnings_of(tables, settings)
    counts = {"rows": len(table), "labels": labels.counts}
    manifest = table_manifest("score", table, options, settings, warnings=warnings, **counts)
    result = Result(tables, manifest, findings_of(tables))
    return result if out is None else store.publish(result, out, {"score.html": score_page(result).render()})


def _listed(values: Values) -> list[str]:
    if values is None:
        return []
    return [cell_text(value) for value in (values if pd.api.types.is_list_like(values) else [values])]  # type: ignore[union-attr]


def _roles(table: Table, asked: dict[str, list[str]]) -> dict[str, list[str]]:
    """The table's own names for the columns that each option names."""
    roles = {role: [column_named(table, name) for name in names] for role, names in asked.items()}
    missing = missing_columns(table, [(role, name) for role, names in asked.items() for name in names])
    exclusive = [("label", other) for other in roles if other != "label"] + [("ignore", "keep")]
    exclusive += [("group", "date"), ("date", "category"), *product(["number"], ["group", "date", "category"])]
    faults = [
        f"{name} is named for both --{one} and --{other}; name it for one"
        for one, other in exclusive
        for name in roles[one]
        if name and name in roles[other]
    ]
    rows, width = len(table), len(set(table.columns) - set(roles["ignore"]))
    if not rows:
        faults.append("has no rows; give a table with inspected rows")
    if rows > MOST_ROWS or width > MOST_COLUMNS or rows * width > MOST_CELLS:
        limits = f"{MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells"
        faults.append(f"has {rows:,} rows of {width:,} columns, and the limits are {limits}; split it or trim it")
    if problems := table.problems + missing + [Problem(fault, table.name) for fault in faults]:
        raise InputError(problems)
    return roles


def _read_columns(table: Table, roles: dict[str, list[str]], warnings: list[str]) -> dict[str, FeatureColumn]:
    kinds = {name: role for role in ("category", "number", "date") for name in roles[role]}
    kinds |= dict.fromkeys(roles["group"], "category")
    unread = {*roles["label"], *roles["ignore"]} - {*roles["group"], *roles["date"]}
    return {n: read_column(table, n, warnings, kind=kinds.get(n, "")) for n in table.columns if n not in unread}


def _folds(
    table: Table,
    columns: dict[str, FeatureColumn],
    roles: dict[str, list[str]],
    labels: Labels,
    seed: int,
    warnings: list[str],
) -> dict[str, Folds]:
    """The folds of each way to validate. The first gives the scores."""
    inspected = np.isfinite(labels.values)
    checks = {}
    if not roles["group"]:
        units = copies_and_documents([columns[name] for name in sorted(columns, key=str.lower)], inspected)
    for name in roles["group"]:
        units = columns[name].codes[inspected]
        if (count := len(np.unique(units))) < LEAST_GROUPS:
            message = f"the inspected rows are in {counted(count, 'group')}, and folds by group need "
            raise InputError(Problem(f"{message}{LEAST_GROUPS}; leave --group out", table.name, column=name))
        if blanks := np.count_nonzero(units == 0):
            warnings.append(f"Inspected rows with a blank {name} count as one group: {blanks:,}")
        checks["group"] = folds_by_unit(units, seed)
    for name in roles["date"]:
        days = columns[name].values
        message = "an inspected row needs a date to be validated by time; fill it in, or leave --date out"
        if len(undated := table.rows[inspected & np.isnan(days)]):
            more = f" (and {len(undated) - 1:,} more rows)" * (len(undated) > 1)
            raise InputError(Problem(message + more, table.name, int(undated[0]), name))
        if (by_time := folds_by_time(days[inspected], units)) is None:
            message = "the inspected rows fall on too few days to be validated by time; leave --date out"
            raise InputError(Problem(message, table.name, column=name))
        checks["time"] = by_time
    return checks or {"row": folds_by_unit(units, seed)}


def _uses(
    table: Table,
    columns: dict[str, FeatureColumn],
    roles: dict[str, list[str]],
    labels: Labels,
    folds: Folds,
    warnings: list[str],
) -> pd.DataFrame:
    """For each column but the label: its kind, whether it is used, and if not, why."""
    varied = [column for name, column in columns.items() if np.ptp(column.codes)]
    tested = [column for column in varied if column.name not in (*roles["group"], *roles["ignore"])]
    screened, rows = screen(tested, labels.values, folds.block, labels.positive, roles["keep"]), []
    for name in table.columns:
        row = {"column": name, "kind": "", "used": False, "leaks": False, "auc_alone": np.nan, "note": ""}
        if name in roles["label"]:
            continue
        if name in roles["ignore"]:
            row["note"] = "ignored, as asked"
        elif not np.ptp((column := columns[name]).codes):
            row |= {"kind": column.kind, "note": "the same in every row"}
        elif name in roles["group"]:
            row |= {"kind": column.kind, "used": True, "note": "the group: its rows are compared, never its labels"}
        else:
            found = screened[name]
            note = "an id or free text: used only to find duplicates" * (column.kind == "reference")
            row |= {"kind": column.kind, "used": not found.leak or name in roles["keep"], "leaks": bool(found.leak)}
            row |= {"auc_alone": np.nan if note else found.auc, "note": found.leak or note}
            if found.doubt and not found.leak:
                warnings.append(
                    f"{name} may leak the label: {found.doubt}. If it is set after inspection, use --ignore"
                )
        rows.append(row)
    return pd.DataFrame(rows, columns=["column", "kind", "used", "leaks", "auc_alone", "note"]).astype({"used": bool})


def _learn(
    table: Table,
    used: list[FeatureColumn],
    uses: pd.DataFrame,
    roles: dict[str, list[str]],
    labels: Labels,
    checks: dict[str, Folds],
    days: np.ndarray | None,
    seed: int,
) -> dict[str, pd.DataFrame]:
    from risk.controls.scoring.learning import Learner  # scikit-learn takes a second to import

    group = next((column for column in used if column.name in roles["group"]), None)
    learner = Learner(used, labels.values, group, main_amount(used), days, seed)
    if not learner.prepared[1]:
        why = [f"{row.column} ({'leaks: ' * row.leaks}{row.note})" for row in uses.itertuples() if row.note]
        remedy = "add columns, or use --keep for a leak and --category or --number for an id"
        raise InputError(Problem(f"has no column to learn from: {'; '.join([*why, remedy])}", table.name))
    inspected = np.isfinite(labels.values)
    known, first = labels.values[inspected], next(iter(checks.values()))
    scores, features = learner.score_all(first)
    held_out = scores["score"].to_numpy()[inspected]
    validation = []
    for by, folds in checks.items():
        own = held_out[folds.measured] if folds is first else learner.held_out_scores(folds)
        truth = known[folds.measured]
        if folds is first and not np.ptp(truth):
            message = "the later inspected rows are all of one class, so time cannot validate; leave --date out"
            raise InputError(Problem(message, table.name, column=roles["date"][0]))
        auc = asdict(measures.auc_with_interval(own, truth, folds.unit[folds.measured]))
        counts = {"by": by, "rows": len(truth), "positives": int(truth.sum())}
        validation.append(counts | {"auc": auc.pop("value")} | auc)
    if not validation[0]["beats_chance"]:
        scores["reasons"] = NOT_LEARNED
    fold = pd.Series(first.block + 1, np.flatnonzero(inspected), "Int64")
    rank = scores["score"].rank(method="first", ascending=False).astype(int)
    scores.insert(0, "row", table.rows)
    judged = held_out[first.measured], known[first.measured]
    return {
        "scores": scores.assign(rank=rank, label=pd.array(labels.values, "Int8"), fold=fold),
        "validation": pd.DataFrame(validation),
        "lift": measures.lift(*judged),
        "calibration": measures.calibration(*judged),
        "features": features,
    }


def _ranked(table: Table, scores: pd.DataFrame, columns: dict[str, FeatureColumn]) -> pd.DataFrame:
    """The rows that were not inspected, highest first, with their own cells."""
    ranked = scores.loc[scores["label"].isna(), ["rank", "row", "score", "reasons"]].sort_values("rank")
    positions, cells = ranked.index.to_numpy(), {}
    for name, column in columns.items():
        own = name
        while own in ranked or (own != name and own in columns):
            own += " (file)"
        cells[own] = column.values[positions] if column.kind == "number" else table.text(name).array[positions]
    ranked = ranked.assign(rank=np.arange(1, len(ranked) + 1)).reset_index(drop=True)
    return pd.concat([ranked, pd.DataFrame(cells)], axis=1)
