"""`mrisk sign`: record a comment on a breach, or a day's sign-off."""

import datetime
import getpass
from contextlib import suppress
from dataclasses import replace

from reports import store
from reports.arguments import DateLike
from reports.config.loading import ConfigSource, load_config
from reports.result import Result
from reports.store import journal, journal_tables
from reports.store.earlier_days import stored_day
from reports.wording import limit_name, limit_on
from risk.book import book_spellings
from risk.problems import InputError, Problem
from risk.tables.names import name_key
from scenarios.limits.identity import LimitTracker


def sign(
    config: ConfigSource = "config.yaml",
    *,
    as_of: DateLike | None = None,
    by: str | None = None,
    comment: str | None = None,
    book: str | None = None,
    limit: str | None = None,
) -> Result:
    """Sign off a stored day, by default the config's or else the last. With `book` or `limit`, comment on its breach.

    `by` defaults to the login. The tables are the day's `signatures`, with the new one last, and its `breaches`.
    The findings are those of the run that was signed. The day's folder is not changed.
    """
    setup, notes, login = load_config(config, as_of), list[str](), _login()
    name, words = (login if by is None else by).strip(), (comment or "").strip()
    if not name:
        raise InputError("say who signs, with --by NAME")
    if (is_comment := book is not None or limit is not None) and not words:
        raise InputError(
            "a breach takes a comment; add --comment TEXT, or leave out --book and --limit to sign the day"
        )
    folder = stored_day(setup.output, setup.config.as_of)
    day = datetime.date.fromisoformat(folder.name)
    with journal.opened(setup.output, notes) as known:
        run = store.load(folder)  # every table, so that nothing damaged is signed
        if run.manifest["command"] != "run":
            raise InputError(Problem("this is not a daily run; store one with `mrisk run`", str(folder)))
        signed = journal.id_of(run.manifest), journal.content_hash(folder)
        entry = journal.Signature("sign-off", day, name, login, datetime.datetime.now(datetime.UTC), *signed, words)
        if is_comment:
            book, limit = _breach(known, day, book, limit)
            entry = replace(entry, kind="comment", book=book, limit=limit)
        journal.append(setup.output, entry)
        known.signatures.append(entry)
    breaches = journal_tables.breaches(known)
    breaches = breaches[(breaches["first_day"] <= str(day)) & (breaches["last_day"] >= str(day))]
    notes += [
        f"the breach of {limit_on(row.limit, row.book)} has no comment yet"
        for row in breaches[breaches["comments"] == ""].itertuples()
    ]
    tables = {"signatures": journal_tables.signatures(known.of_day(day)), "breaches": breaches.reset_index(drop=True)}
    manifest = {"command": "sign", "as_of": str(day), "warnings": notes, "complete": run.manifest["complete"]}
    return Result(tables, manifest, run.findings, setup.output / journal.FOLDER)


def _login() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def _breach(known: journal.Journal, day: datetime.date, book: str | None, limit: str | None) -> tuple[str, str]:
    """The book and label of the one breach that was meant, among those of any version of the day."""
    tracker = LimitTracker()
    numbered = [item for version in known.of_day(day).versions for item in tracker.numbered(version.limits).items()]
    states = [(number, state) for number, state in reversed(numbered) if state.status == "breach"]
    books = [state.book for _, state in states]
    spelt = book_spellings([*books, book or ""], books)
    numbers = {(spelt[state.book], state.limit): number for number, state in states}
    breached = list(numbers)
    meant = [key for key in breached if book is None or key[0] == spelt[book]]
    if limit is not None:
        alike = [key for key in meant if name_key(limit) in (name_key(key[1]), name_key(limit_name(key[1])))]
        meant = [key for key in meant if key[1] == limit] or alike
    if len({numbers[key] for key in meant}) == 1:  # a rerun may have renamed it
        return meant[0]
    if not breached:
        raise InputError(f"no limit was breached on {day}; name the day of the breach with --as-of")
    choices = "; ".join(f'--book "{key[0]}" --limit "{key[1]}"' for key in (meant or breached)[:10])
    raise InputError(f"{'more than one' if meant else 'no'} breach of {day} fits; choose from: {choices}")
