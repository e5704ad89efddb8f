"""The store's memory of breaches, reruns and signatures."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import reports
from reports import store
from reports.cli import app
from reports.store import journal
from reports.store.manifest import changes_since
from scenarios.limits.breaches import Version, breach_table
from scenarios.limits.identity import LimitState
from tests.support.days import with_moves
from tests.support.tails import cash

STANDING = {"book": "Cash", "measure": "open_position", "threshold": "2m"}


class Desk:
    """Euros in cash under a limit of 2m dollars. The euro is worth about 1.18."""

    def __init__(self, folder):
        self.folder, self.config, self.out = folder, folder / "config.yaml", folder / "out"
        self.market, self.limits = with_moves([0.002, -0.002] * 25), [STANDING]

    def run(self, day, euros, **more):
        self.market.to_csv(self.folder / "market.csv", index=False)
        cash(EUR=euros).to_csv(self.folder / "positions.csv", index=False)
        settings = {"positions": "positions.csv", "market": [{"file": "market.csv", "unit": "decimal"}]}
        settings |= {"var": {"window": 20, "confidence": 0.9, "es_confidence": 0.9}, "limits": self.limits}
        self.config.write_text(yaml.safe_dump(settings))
        return reports.run(self.config, as_of=f"2025-09-{day:02}", **more)

    def sign(self, day, *arguments):
        return CliRunner().invoke(
            app, ["sign", "--config", str(self.config), "--as-of", f"2025-09-{day:02}", *arguments]
        )

    def table(self, name):
        return reports.query(f"from {name}", self.out)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def first_screen(result):
    return (result.folder / "report.html").read_text("utf-8").partition('id="section-1"')[0]


def test_two_weeks_of_a_desk(desk):
    desk.run(4, 1e6)
    desk.run(5, 2e6)  # a breach
    assert desk.sign(5, "--book", "CASH", "--by", "Ana", "--comment", "Client flow <b>").exit_code == 0
    assert "Client flow &lt;b&gt; (Ana, " in (desk.run(8, 2.2e6).folder / "report.html").read_text("utf-8")
    desk.limits = [
        STANDING,
        STANDING | {"threshold": "3m", "from": "2025-09-09", "until": "2025-09-10", "approved_by": "CRO"},
    ]
    assert [desk.run(day, 2.2e6)["limits"]["status"].item() for day in (9, 10, 11)] == ["warning", "warning", "breach"]
    desk.run(12, 1.6e6)
    good = desk.market.copy()
    desk.market.loc[desk.market["date"] == "2025-09-15", "FX.EURUSD"] = 1.28  # mistyped
    desk.run(15, 1.6e6)
    assert desk.sign(15, "--by", "Ben").exit_code == 0
    assert "is signed off by Ben" in first_screen(reports.report(desk.out / "2025-09-15"))
    desk.market = good
    rerun = desk.run(15, 1.6e6)
    for words in (
        "version 2",
        "FX.EURUSD from 1.28 to 1.18",
        "no longer the signed version",
        "took away the breach",
    ):
        assert words in first_screen(rerun)
    assert "version 2" in desk.sign(15, "--by", "Ben", "--comment", "Quote corrected").output
    desk.run(16, 1.6e6)
    desk.run(17, 1.8e6)

    story = desk.table("breaches")
    assert story["first_day"].dt.day.tolist() == [5, 11, 15, 17] and story["days_open"].tolist() == [2, 1, 1, 1]
    assert story["ended_on"].dt.day[:3].tolist() == [9, 12, 15] and story["status"].tolist() == [*["ended"] * 3, "open"]
    assert story["ended"][0] == "limit raised from 2,000,000 to 3,000,000 until 2025-09-10, approved by CRO"
    assert (story["began"][1], story["ended"][1]) == (
        "the limit of 3,000,000 ended on 2025-09-10",
        "back within the limit",
    )
    assert story["ended"][2].startswith("rerun: back within the limit (market.csv; FX.EURUSD from 1.28")
    assert story["excess"][2] == pytest.approx(1.6e6 * 1.28 - 2e6, rel=0.01) and set(story["drivers"]) == {"T0 (100%)"}
    assert story["comments"].str.startswith("Client flow <b> (Ana").tolist() == [True, False, False, False]
    signed = desk.table("signatures")
    assert signed[["kind", "signed_by", "version", "is_current"]].to_numpy().tolist() == [
        ["comment", "Ana", 1, True],
        ["sign-off", "Ben", 1, False],
        ["sign-off", "Ben", 2, True],
    ]
    assert signed["sha256"][2] == journal.content_hash(desk.out / "2025-09-15") != signed["sha256"][1]
    assert len(desk.table("versions")) == 11

    for folder in desk.out.glob("2025-*"):
        shutil.rmtree(folder)
    pd.testing.assert_frame_equal(desk.table("breaches"), story)


def test_raising_a_limit_and_rerunning_erases_nothing(desk):
    desk.run(16, 2e6)
    desk.limits = [STANDING | {"threshold": "5m", "book": "CASH"}]
    assert "open position on Cash raised from 2,000,000 to 5,000,000" in first_screen(desk.run(16, 2e6))
    again = desk.run(16, 2.1e6)
    assert "1 trade amended (T0)" in again.manifest["rerun"]["inputs"] and "version 1 had 2,3" in again.findings[0]
    assert desk.table("breaches")["ended"].item().startswith("rerun: limit raised from 2,000,000 to 5,000,000")
    assert desk.sign(16, "--limit", "Open position", "--comment", "Agreed late").exit_code == 0


def test_versions_without_an_entry_are_read_from_their_folders(desk, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    desk.run(15, 2e6)
    desk.run(15, 1e6)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal.Path, "write_text", killed)
        reports.run(desk.config, as_of="2025-09-16", positions=cash(EUR=3e6))
    story = desk.table("breaches")
    assert story["status"].tolist() == ["ended", "open"]
    shutil.rmtree(desk.out / "journal")  # as an earlier release leaves the store
    pd.testing.assert_frame_equal(desk.table("breaches"), story)
    desk.run(17, 3e6)
    assert len(list((desk.out / "journal").iterdir())) == 4 and desk.table("breaches")["days_open"].tolist() == [1, 2]


def test_a_damaged_entry_is_named_and_a_changed_table_is_not_the_signed_one(desk):
    result = desk.run(16, 2e6)
    desk.sign(16)
    entry = next((desk.out / "journal").glob("*version.json"))
    entry.write_text(entry.read_text().replace("breach", "ok"))
    with pytest.warns(store.SkippedDayWarning, match=entry.name):
        assert len(desk.table("breaches")) == 1
    result["var"].assign(value=1.0).to_parquet(result.folder / "var.parquet")
    assert all(words in first_screen(reports.report(result.folder)) for words in (entry.name, "have changed since"))


def test_writers_at_once_lose_nothing(desk):
    desk.run(17, 2e6)
    jobs = [lambda: reports.run(desk.config)] * 2
    jobs += [lambda n=n: reports.sign(desk.config, limit="open_position", comment=f"Note {n}") for n in range(6)]
    with ThreadPoolExecutor(8) as pool:
        done = list(pool.map(lambda job: job(), jobs))
    assert sorted(result.manifest["rerun"]["version"] for result in done[:2]) == [2, 3]
    assert desk.table("breaches")["comments"].item().count("Note") == 6


def test_what_cannot_be_signed_is_refused_and_a_run_elsewhere_is_not_recorded(desk):
    desk.run(16, 1e6)
    desk.run(16, 9e6, out=desk.folder / "trial")
    desk.run(17, 2e6)
    refusals = {
        "no limit was breached on 2025-09-16": desk.sign(16, "--book", "Cash", "--comment", "x"),
        '--book "Cash" --limit "open_position"': desk.sign(17, "--limit", "var", "--comment", "x"),
        "add --comment": desk.sign(17, "--book", "Cash"),
        "is not stored": desk.sign(12),
        "--by NAME": desk.sign(17, "--by", " "),
    }
    assert all(done.exit_code == 2 and words in done.output for words, done in refusals.items())
    assert desk.table("signatures").empty and len(desk.table("versions")) == 2


def test_no_order_of_runs_and_reruns_takes_a_breach_or_a_day_away():
    random, clock = (
        np.random.default_rng(0),
        (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(n) for n in itertools.count()),
    )
    for _ in range(20):
        versions, rows = [], 0
        for day, status in zip(
            random.integers(1, 6, 12), random.choice(["breach", "ok", "incomplete"], 12), strict=True
        ):
            state = LimitState("ALL", "var", "var", status, 2.0 if status == "breach" else 0.5, 1.0, "", "", "")
            versions.append(Version("", date(2025, 9, day), next(clock), "USD", [state]))
            table = breach_table(versions)
            breached = {version.as_of for version in versions if version.limits[0].status == "breach"}
            assert len(table) >= rows and table["days_open"].sum() == len(breached)
            rows = len(table)


@pytest.mark.parametrize("stored_by", ["this release", "one with no definitions", "one with no journal"])
def test_a_renamed_limit_keeps_its_breach(desk, stored_by):
    desk.limits = [STANDING | {"name": "Euros"}]
    desk.run(15, 2e6)
    if stored_by == "one with no journal":
        shutil.rmtree(desk.out / "journal")
    assert desk.sign(15, "--limit", "Euros", "--comment", "Client flow").exit_code == 0
    if stored_by == "one with no definitions":
        (version,) = journal.read(desk.out).versions
        next((desk.out / "journal").glob("*version.json")).unlink()
        journal.append(desk.out, replace(version, limits=[state[:-1] for state in version.limits]))
    desk.limits = [STANDING | {"name": "FX position"}]
    assert desk.run(16, 2e6)["limits"]["days_in_breach"].item() == 2
    desk.limits = [STANDING]
    rerun = desk.run(16, 2e6)
    assert "renamed from FX position" in rerun.manifest["rerun"]["inputs"][-1] and "took away" not in str(
        rerun.findings
    )
    assert desk.sign(16, "--book", "Cash", "--comment", "Still there").exit_code == 0
    shutil.rmtree(desk.out / "2025-09-15")
    (breach,) = desk.table("breaches").itertuples()
    assert (breach.limit, breach.status, breach.days_open) == ("open_position", "open", 2)
    assert "Client flow" in breach.comments and "Still there" in breach.comments and len(desk.table("versions")) == 3


@pytest.mark.parametrize(
    ("before", "after", "days_open"),
    [
        ([("Main", "vega", 1)], [("Main", "theta", 1)], [1, 1]),  # the name is not the limit
        ([("Main", "stress|evt", 1)], [("Main", "stress|evt|replay", 1)], [2]),
        ([("A", "vega|1M", 1), ("B", "vega|1Y", 9)], [("B", "vega|1M", 1), ("A", "vega|1Y", 9)], [2]),
        ([("A", "vega", 1), ("B", "theta", 9)], [("B", "vega", 1), ("A", "theta", 9)], [2]),
        ([("Soft", "vega", 1), ("Hard", "vega", 9)], [("Firm", "vega", 8), ("Desk", "vega", 1.5)], [2]),
        ([("Soft", "vega", 1), ("Hard", "vega", 1.5)], [("Hard", "vega", 1.5)], [2, 1]),
        ([("Main", "", 1), ("Other", "", 1)], [("Main", "vega", 1)], [2, 1]),  # only an old entry is left of the day
    ],
)
def test_a_breach_follows_what_is_measured(before, after, days_open):
    versions = []
    for day, limits in enumerate([before, after], 1):
        states = []
        for name, definition, threshold in limits:
            measure, status = definition.partition("|")[0] or "vega", "breach" if threshold < 2 else "ok"
            states.append(LimitState("ALL", name, measure, status, 2.0, threshold, "", "", "", definition))
        versions.append(Version("", date(2025, 9, day), datetime(2025, 9, day, tzinfo=UTC), "USD", states))
    assert breach_table(versions)["days_open"].tolist() == days_open


def test_an_empty_key_that_a_later_release_added_is_no_change_of_a_setting(desk):
    manifest = desk.run(15, 1e6).manifest
    old = {"market": [{key: value for key, value in manifest["settings"]["market"][0].items() if key != "dated_by"}]}
    stored = manifest | {"settings": manifest["settings"] | old}
    assert changes_since(stored, manifest["settings"], ()) == []
    assert changes_since(stored, {"market": [old["market"][0] | {"dated_by": "name"}]}, ()) == ["the setting market"]
