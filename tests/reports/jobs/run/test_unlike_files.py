"""Files of positions from different systems, each with its own headers and habits."""

from contextlib import chdir

import numpy as np
import pytest
import yaml

import reports
import risk
from reports.config.loading import load_config
from reports.day import open_day
from reports.jobs.report import page
from risk.positions.columns import open_positions, positions_frame
from risk.workspace import PREFIX
from tests.support import generated

YESTERDAY, TODAY = "2025-09-16", "2025-09-17"
HEAD = "trade_id,book,product,underlying,notional,strike,delivery"


@pytest.fixture(autouse=True)
def without_reports(monkeypatch):
    monkeypatch.setattr(page, "files", lambda *_: {})


def forward(name, notional=1_000_000, strike="1.15", delivery="2026-03-20"):
    return f"{name},FX,forward,EURUSD,{notional},{strike},{delivery}"


def desk(folder, files, source=None, **settings):
    """The config of a day whose positions are these files, each given as its lines."""
    (folder / "desks").mkdir()
    for name, lines in files.items():
        (folder / "desks" / f"{name}.csv").write_text("\n".join([*lines, ""]))
    return generated.write_day(folder, 1, 100, days=110, positions={"file": "desks", **(source or {})}, **settings)


def test_an_option_and_the_forward_of_its_exercise_are_found_in_different_files(tmp_path):
    option = "a,fx,european,EURUSD,1000000,1.05,2025-09-19,2025-09-15,call"
    files = {"a": [f"{HEAD},expiry,call_put", option], "b": [HEAD, forward("b", strike=1.05, delivery="2025-09-19")]}
    config = desk(tmp_path, files)
    (finding,) = (line for line in reports.run(config, write=False).findings if "exercise" in line)
    assert "both count: a and b." in finding and finding in reports.check(config).findings


def test_a_tag_is_one_column_however_the_files_head_it(tmp_path):
    files = {
        "a": [f"{HEAD},Sales Desk,Counterparty,source_file", f"{forward('a')},x,Bank,feed"],
        "b": [f"{HEAD},SALES_DESK,cpty", f"{forward('b')},x,Bank"],
    }
    result = reports.run(desk(tmp_path, files), write=False)
    assert result["attribution"].query("by == 'Sales Desk'")["group"].tolist() == ["x"]
    valuations = result["valuations"]
    assert "SALES_DESK" not in valuations and valuations["tag_source_file"].tolist() == ["feed", ""]
    assert valuations["source_file"].tolist() == ["desks/a.csv", "desks/b.csv"]
    assert any("Check b: it has the terms, side and size of a" in line for line in result.findings)


def test_each_files_signs_dates_and_decimals_mean_the_same_beside_the_others(tmp_path):
    """An unreadable cell leaves its column as text, which later stands without its file's evidence."""
    head = f"{HEAD},buy_sell,trade_date"
    files = {
        "a": [
            head.replace(",", ";"),
            "a;FX;forward;EURUSD;-1000000;1,125;04/03/2026;sell;15/09/2025",
            "x;FX;forward;EURUSD;1000,50;soon;soon;buy;",
            "z;FX;forward;EURUSD;1000,50;1,15;later;buy;",
        ],
        "b": [head, f"{forward('b', 3 * 10**6, 1.125, '03/20/2026')},sell,", f"{forward('y', delivery='soon')},,"],
    }
    config = desk(tmp_path, files)
    before = reports.run(config, as_of=YESTERDAY, allow_partial=True)["valuations"].set_index("trade_id")
    joined = open_day(load_config(config), allow_partial=True).book.trades.set_index("trade_id")
    assert joined.loc[["a", "b"], "delivery"].astype("str").tolist() == ["2026-03-04", "2026-03-20"]
    assert joined.loc[["a", "b"], ["quantity", "strike"]].to_numpy().tolist() == [[-1e6, 1.125], [-3e6, 1.125]]
    lines = [HEAD, forward("a", -(10**6), 1.125, "2026-03-04"), forward("b", -3 * 10**6, 1.125), forward("x")]
    signed = [f"{lines[0]},buy_sell,trade_date", f"{lines[1]},sell,2025-09-15", f"{lines[2]},sell,", f"{lines[3]},,"]
    (tmp_path / "mended.csv").write_text("\n".join(signed))
    moves = reports.run(config, positions=tmp_path / "mended.csv", write=False)["explain_trades"].set_index("trade_id")
    assert sorted(moves.index) == ["a", "b"] and moves.loc["a", "event"] == ""
    assert np.allclose(moves["pv_before"], before["pv"][moves.index]) and not moves["restated"].any()


def test_a_file_whose_rows_are_all_skipped_stops_nothing(tmp_path):
    files = {"a": [f"{HEAD},stage", f"{forward('a')},draft"], "b": [f"{HEAD},stage", f"{forward('b')},dealt"]}
    config = desk(tmp_path, files, {"skip": {"stage": ["draft"]}})
    reports.run(config, as_of=YESTERDAY)
    result = reports.run(config)
    assert result["explain_trades"]["trade_id"].tolist() == ["b"] and "desks/a.csv" in result.manifest["inputs"]
    assert "desks/a.csv: left out 1 row whose stage is 'draft'" in result.manifest["warnings"]
    assert reports.check(config)["positions"]["trade_id"].tolist() == ["b"]
    (tmp_path / "desks" / "a.csv").write_text(f"{HEAD},stage\n{forward('a', 5)},dealt\n")
    assert "1 trade added (a)" in reports.run(config).manifest["rerun"]["inputs"]
    for name in "ab":
        (tmp_path / "desks" / f"{name}.csv").write_text(f"{HEAD},stage\n{forward(name)},draft\n")
    with pytest.raises(risk.InputError, match=r"b.csv: holds no trades but those that positions.skip"):
        reports.run(config)
    assert not list(tmp_path.rglob(f"{PREFIX}*"))


def test_a_file_that_leaves_the_book_is_noticed_by_a_whatif_a_rerun_and_the_next_day(tmp_path):
    config = desk(tmp_path, {name: [HEAD, forward(name)] for name in "ab"}, explain={"in_run": False})
    both = reports.run(config, as_of=YESTERDAY)["var"]["value"]
    (tmp_path / "new.csv").write_text(f"{HEAD}\n{forward('new', 5)}\n")
    with chdir(tmp_path):
        whatif = reports.whatif("new.csv", config, as_of=YESTERDAY, positions="desks/a.csv", write=False)
    assert np.allclose(whatif["var"]["before"], both / 2)
    (tmp_path / "desks" / "b.csv").unlink()
    for day in TODAY, YESTERDAY:
        with pytest.raises(risk.InputError, match=r"b\.csv: was in the run of 2025-09-16"):
            reports.run(config, as_of=day)
    closed = yaml.safe_load(config.read_text())
    closed["positions"]["closed"] = ["b.csv"]
    config.write_text(yaml.safe_dump(closed))
    changed = reports.run(config, as_of=YESTERDAY).manifest["rerun"]["inputs"]
    assert changed == ["config.yaml, desks/b.csv", "1 trade removed (b)", "the setting positions"]


def test_nothing_that_a_pattern_matches_is_dropped_in_silence(tmp_path):
    config = desk(tmp_path, {"a": [HEAD, forward("a")]})
    (tmp_path / "desks" / "b.csv").mkdir()  # as Spark writes a table
    (tmp_path / "desks" / "b.csv" / "part-0.csv").write_text(f"{HEAD}\n{forward('b', 5)}\n")
    (finding,) = reports.check(config, positions=tmp_path / "desks" / "*.csv").findings
    assert "left out" in finding and finding.endswith("b.csv")
    whole = reports.check(config, positions=tmp_path / "desks" / "**")
    assert len(whole["positions"]) == 2 and not whole.findings
    (tmp_path / "desks" / "c.csv").symlink_to(tmp_path / "unmounted.csv")
    with pytest.raises(risk.InputError, match=r"c\.csv"):
        reports.check(config, positions=tmp_path / "desks" / "*.csv")


@pytest.mark.parametrize("last", ["14-03-2025", "T1"])
def test_ids_that_look_like_dates_are_stored_as_typed(tmp_path, last):
    ids = ["12-03-2025", "13-03-2025", last]
    (tmp_path / "a.csv").write_text("\n".join([HEAD, *map(forward, ids)]))
    assert positions_frame(open_positions(tmp_path / "a.csv"))["trade_id"].tolist() == ids
