"""Positions in several files give the figures of the same trades in one."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import yaml

import reports
import risk
from reports import store
from reports.jobs.report import digest, workbook
from risk import portfolio
from risk.workspace import PREFIX
from scenarios.var import grouped_pnl
from tests import ROOT
from tests.support import generated, small
from tests.support.parts import assert_same_tables, write_parts

YESTERDAY, TODAY = "2025-09-16", "2025-09-17"
MARKET = small.quotes(small.FLAT, 130)
METHODS = ["historical", "age_weighted", "filtered_ewma", "stressed", "monte_carlo", "delta_normal", "delta_gamma"]
SETTINGS = {
    "var": {"window": 120, "methods": METHODS, "stressed": {"window": 100}, "monte_carlo": {"paths": 1000}},
    "attribution": {"books": ["ALL", "fx/options"], "largest_trades": 20},
    "stress": {"scenarios": {"Dollar up": {"FX.USD*": "+8%"}, "Vols": {"VOL.*": "+50%"}}},
    "limits": [
        {"book": "ALL", "measure": "stress", "threshold": 1},
        {"book": "FX/Flow", "measure": "var", "method": "delta_normal", "threshold": 1},
        {"book": "FX/Options", "measure": "es", "threshold": 1},
        {"book": "FX/Options/Asia", "measure": "vega", "threshold": 1},
        {"book": "FX", "measure": "open_position", "threshold": 1},
        {"book": "ALL", "measure": "stop_loss", "threshold": 1},
    ],
}


def trades_of(count):
    trades = generated.positions(count, ["forward", "european"])
    return trades.assign(desk=np.where(trades.index % 7, "", "x"))


def day_in(folder, trades=None, **settings):
    config = generated.write_day(folder, trades_of(5) if trades is None else trades, 120, days=150, **settings)
    return config, pd.read_csv(folder / "positions.csv", dtype={"trade_id": "str"})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two days in one file and in parts. Overnight trades change files, and some come, go or are amended."""
    folder, before = tmp_path_factory.mktemp("parts"), trades_of(240)
    after = pd.concat(
        [before[10:], before[20:21].assign(trade_id="twin", book="Other"), before[30:33].assign(trade_id=[*"abc"])]
    )
    after.iloc[-3:, after.columns.get_loc("notional")] = [10**11, 200_000, 300_000]
    after.loc[50, "strike"] *= 2
    after.loc[60, "book"] = after.loc[60, "book"].lower()
    config, found = day_in(folder, **SETTINGS)[0], {}
    settings = yaml.safe_load(config.read_text())
    for name, positions in (("one", "{as_of}.csv"), ("parts", "{as_of}")):
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(settings | {"positions": positions, "output": name}))
    with pytest.MonkeyPatch.context() as patch:  # as for a large book
        patch.setattr(grouped_pnl, "MOST_NUMBERS_BY_LEG", 0)
        patch.setattr(portfolio, "HASHES_AT_ONCE", 100)
        patch.setattr(digest, "MOST_RANKED", 12)
        patch.setattr(workbook, "WHOLE_BOOK", 10)
        patch.setattr(workbook, "LISTED_TRADES", 10)
        for seed, (day, trades) in enumerate({YESTERDAY: before, TODAY: after}.items()):
            trades.to_csv(folder / f"{day}.csv", index=False)
            write_parts(folder / day, trades[:-2], 2, seed)
            trades[-2:].drop(columns="desk").to_csv(folder / day / "last.csv", index=False)
            found = {name: reports.run(folder / f"{name}.yaml", as_of=day) for name in ("one", "parts")}
    return folder, found["one"], found["parts"]


def test_every_table_is_that_of_one_file(runs):
    _, one, parts = runs
    assert {"explain_trades", "var_change", "book_attribution", "limit_drivers"} <= set(one)
    assert {"booked_twice", "outsized", "off_market"} <= set(one["controls"]["check"])
    assert set(one["explain_trades"]["event"]) >= {"new", "cancelled", "amended"}
    assert_same_tables(parts, one)
    assert parts.findings == one.findings
    for key in "trades", "tags", "factors", "not_run", "warnings":
        assert parts.manifest[key] == one.manifest[key]


def test_the_stored_day_is_like_any_other(runs):
    folder, one, parts = runs
    day = folder / "parts" / TODAY
    assert {path.name for path in day.iterdir()} == {path.name for path in (folder / "one" / TODAY).iterdir()}
    assert not list(folder.rglob(f"{PREFIX}*"))
    valuations = pd.read_parquet(day / "valuations.parquet")
    assert valuations.set_index("trade_id").loc["c", ["source_file", "row"]].tolist() == [f"{TODAY}/last.csv", 3]
    assert len(parts.manifest["inputs"]) == len(one.manifest["inputs"]) + 2
    counts = reports.query("select count(*) n from valuations group by as_of order by as_of", folder / "parts")
    assert counts["n"].tolist() == [240, 234]
    ours, theirs = (
        pd.read_excel(folder / name / TODAY / "report.xlsx", "Trades (part)", engine="openpyxl")
        for name in ("parts", "one")
    )
    columns = ["trade_id", "book", "underlying", "trades", "pv", "component_es"]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns])
    assert reports.report(day, out=folder / "again", full=True).rows("valuations") == 234


@pytest.mark.thorough
def test_other_jobs_read_the_parts_as_one(runs):
    folder, one, _ = runs
    ours, theirs = (reports.explain(folder / f"{name}.yaml", as_of=TODAY, write=False) for name in ("parts", "one"))
    assert_same_tables(ours, theirs)
    proposed = trades_of(1).assign(trade_id="new")
    whatif = reports.whatif(proposed, folder / "parts.yaml", as_of=TODAY, write=False)
    assert whatif.manifest["stored_run"] and np.allclose(whatif["var"]["before"], one["var"]["value"])
    positions = reports.check(folder / "parts.yaml", as_of=TODAY)["positions"].set_index("trade_id")
    assert positions.loc["c", ["source_file", "row"]].tolist() == [f"{TODAY}/last.csv", 3]


@pytest.mark.parametrize("job", [reports.run, reports.check])
def test_an_id_in_two_files_is_refused_with_both_places(tmp_path, job):
    config, trades = day_in(tmp_path, positions="desk_*.csv")
    trades[:3].assign(leg="near").to_csv(tmp_path / "desk_a.csv", index=False)
    trades[[False, False, True, True, True]][::-1].assign(leg="far").to_csv(tmp_path / "desk_b.csv", index=False)
    with pytest.raises(risk.InputError) as refusal:
        job(config, **{"allow_partial": True} if job is reports.run else {})
    (problem,) = map(str, refusal.value.problems)
    assert problem.startswith("desk_b.csv, row 4, column trade_id: T2 is a duplicate of the id in desk_a.csv, row 4")
    assert "legs of a ticket in one file" in problem
    assert not (tmp_path / "out").exists() and not list(tmp_path.glob(f"{PREFIX}*"))


def test_every_files_problems_are_listed_and_a_partial_day_is_marked(tmp_path):
    config, trades = day_in(tmp_path, positions="desk_*.csv")
    trades[:4].to_csv(tmp_path / "desk_a.csv", index=False)
    trades[4:].assign(notional="lots").to_csv(tmp_path / "desk_b.csv", index=False)
    trades[:0].to_csv(tmp_path / "desk_c.csv", index=False)
    with pytest.raises(risk.InputError, match=r"(?s)desk_c.csv: holds no trades.*desk_b.csv, row 2, column notional"):
        reports.run(config)
    (tmp_path / "desk_c.csv").unlink()
    day = reports.run(config, allow_partial=True).folder
    assert json.loads((day / "manifest.json").read_text())["trades"] == {"live": 4, "refused": 1}
    assert not pd.read_parquet(day / "valuations.parquet")["complete"].any()
    trades[4:].to_csv(tmp_path / "desk_b.csv", index=False)
    earlier, rerun = store.load(day), reports.run(config)
    assert "1 trade amended (T4)" in rerun.manifest["rerun"]["inputs"]
    with pytest.raises(risk.InputError, match="replaced meanwhile"):
        earlier["valuations"]


@pytest.mark.parametrize("entry", ["desks", "desks/*"])
def test_init_takes_a_folder_or_pattern_and_what_is_left_out_is_a_finding(tmp_path, entry):
    write_parts(tmp_path / "desks", day_in(tmp_path)[1], 2)
    (tmp_path / "desks" / "_SUCCESS").touch()
    drafted = reports.init(tmp_path / "new", [tmp_path / entry, tmp_path / "market.csv"])
    assert yaml.safe_load(drafted.read_text())["positions"]["file"] == f"../{entry}"
    (tmp_path / "desks" / "late").mkdir()
    (finding,) = reports.check(tmp_path / "config.yaml", positions=tmp_path / "desks").findings
    assert "left out" in finding and finding.endswith("late")


SPARK = "part-0000{}-ebe9152c-086f-4a34-953f-61766da24075-c000.csv"


def write_desks(folder, names):
    """A file for each name, with one trade of each desk that is given for it."""
    for name, desks in names.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        small.trades(*({"trade_id": desk} for desk in desks)).to_csv(folder / name, index=False)


@pytest.fixture(scope="module")
def stored_desks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desks")
    write_desks(folder / YESTERDAY, {"asia_20250916_1802.csv": "a", "europe.csv": "e", "us.csv": "u"})
    config = {"var": {"window": 100}, "positions": str(folder / "{as_of}"), "output": str(folder / "out")}
    reports.run(config, as_of=YESTERDAY, market=MARKET, write=True)
    return config


@pytest.mark.parametrize(
    ("names", "closed", "missing"),
    [
        ({"asia_20250917_1759.csv": "b", "Europe.txt": "f", "us.csv": "v"}, [], None),
        ({"asia_20250917_1759.csv": "a", "west.csv": "eu"}, [], None),
        ({"asia_20250917_1759.csv": "a", "europe.csv": "e"}, [], "us.csv: was in the run of 2025-09-16"),
        ({"asia_20250917_1759.csv": "a", "europe.csv": "e", "new.csv": "n"}, [], "us.csv: was in the run"),
        ({"us.csv": "u"}, ["europe.csv"], "asia_20250916_1802.csv: was in the run"),
        ({"us.csv": "u"}, ["europe.csv", "asia*"], None),
        ({"desk_01.csv": "a", "desk_02.csv": "e", "desk_04.csv": "u"}, [], "desk_03 is missing from its numbered"),
        ({"desk_01.csv": "a", "desk_02.csv": "e", "desk_04.csv": "u"}, ["desk_03.csv"], None),
        ({"part-2.csv": "aeu"}, [], "part-1 is missing"),
        ({"fx_1_of_3.csv": "ae", "fx_2_of_3.csv": "u"}, [], "fx_3 is missing"),
        ({"book_110.csv": "ae", "book_250.csv": "u"}, [], None),
        ({"book_101.csv": "a", "book_102.csv": "e", "book_104.csv": "u"}, [], None),
        ({"asia_17Sep2025.csv": "b", "europe_250917.csv": "f", "us_1758142800.csv": "v"}, [], None),
        ({"desk_1_20250917.csv": "ae", "desk_3_20250917.csv": "u"}, ["desk_2_*.csv"], None),
        ({"desk_1_20250917.csv": "ae", "desk_3_20250917.csv": "u"}, ["desk_2_20250916.csv"], None),
        ({SPARK.format(0): "ae", SPARK.format(2): "u"}, [], "part-00001 is missing"),
        ({SPARK.format(0): "ae", SPARK.format(2): "u", "_SUCCESS": ""}, [], None),
    ],
)
def test_a_file_that_is_missing_is_refused_unless_its_trades_moved(stored_desks, tmp_path, names, closed, missing):
    write_desks(tmp_path, names)
    config = stored_desks | {"positions": {"file": str(tmp_path), "closed": closed}}
    if missing is None:
        assert len(reports.check(config, market=MARKET)["positions"]) == len("".join(names.values()))
    else:
        with pytest.raises(risk.InputError, match=f"^[^\n]*{missing}.*positions.closed in the config$"):
            reports.run(config, market=MARKET, allow_partial=True)


def test_long_numbers_that_tell_files_apart_are_part_of_their_names(tmp_path):
    config = {"var": {"window": 100}, "positions": str(tmp_path / "{as_of}"), "output": str(tmp_path / "out")}
    write_desks(tmp_path / YESTERDAY, {"book_100234.csv": "a", "book_100567.csv": "b"})
    write_desks(tmp_path / TODAY, {"book_100234.csv": "a", "book_100999.csv": "c"})
    reports.run(config, as_of=YESTERDAY, market=MARKET, write=True)
    with pytest.raises(risk.InputError, match=r"book_100567\.csv: was in the run"):
        reports.check(config, market=MARKET)


def test_a_file_whose_trades_have_all_ended_may_be_absent(tmp_path):
    config = {"var": {"window": 100}, "positions": str(tmp_path / "*.csv"), "output": str(tmp_path / "out")}
    write_desks(tmp_path, {"asia.csv": "a"})
    spot = {"trade_id": "s", "product": "forward", "underlying": "EURUSD", "notional": 1e6, "strike": 1.17}
    pd.DataFrame([spot | {"delivery": YESTERDAY}]).to_csv(tmp_path / "spot.csv", index=False)
    (tmp_path / "cash.csv").write_text("trade_id,product,underlying,notional\nc,cash,EUR,100\n")
    reports.run(config, as_of=YESTERDAY, market=MARKET, write=True)
    (tmp_path / "spot.csv").unlink()
    assert len(reports.check(config, market=MARKET)["positions"]) == 2
    (tmp_path / "cash.csv").unlink()  # a balance never ends
    with pytest.raises(risk.InputError, match=r"cash\.csv: was in the run"):
        reports.check(config, market=MARKET)


@pytest.mark.thorough
def test_unchanged_trades_have_no_event_whatever_their_files(tmp_path):
    """One file overnight becomes three: one of amounts under numbers as ids, one with legs, one all new and expired."""
    config, _ = day_in(tmp_path, positions={"file": "{as_of}", "closed": ["2.parquet"]})
    dealt = {"bought_ccy": "EUR", "bought_amount": 1e6, "sold_ccy": "USD", "sold_amount": 1.17e6}
    amounts = pd.DataFrame({"trade_id": [1, 2], "product": "forward", "delivery": "2026-03-17", **dealt})
    straddle = generated.positions(1).assign(product="straddle", call_put="")
    expired = generated.positions(1).assign(trade_id="old", expiry="2025-01-15")
    for day, files in (("2025-09-15", [amounts]), (YESTERDAY, [amounts, straddle, expired]), (TODAY, [straddle])):
        (tmp_path / day).mkdir()
        for number, rows in enumerate(files):
            rows.to_parquet(tmp_path / day / f"{number}.parquet")
    runs = [reports.run(config, as_of=day) for day in ("2025-09-15", YESTERDAY, TODAY)]
    events = [run["explain_trades"].set_index("trade_id")["event"].to_dict() for run in runs[1:]]
    assert events == [{"1": "", "2": "", "T0": "new"}, {"1": "cancelled", "2": "cancelled", "T0": ""}]


def test_a_killed_runs_parts_are_deleted_by_the_next(tmp_path):
    config, trades = day_in(tmp_path, positions="desks")
    write_parts(tmp_path / "desks", trades, 2)
    (tmp_path / f"{PREFIX}killed").mkdir()
    (tmp_path / f"{PREFIX}killed" / "part").touch()
    assert len(reports.run(config, write=False)["valuations"]) == 5
    assert not list(tmp_path.glob(f"{PREFIX}*"))


@pytest.mark.thorough
def test_every_product_of_the_example_is_the_same_in_parts(tmp_path):
    write_parts(tmp_path / "desks", pd.read_csv(ROOT / "reports" / "example" / "positions.csv", dtype="str"), 3)
    one, parts = (reports.run(ROOT / "config.yaml", positions=at, write=False) for at in (None, tmp_path / "desks"))
    assert {"barrier_watch", "redemption_watch", "model_risk", "correlations", "legs"} <= set(one)
    assert_same_tables(parts, one, rtol=1e-4)  # a solver's gamma is a second difference, which magnifies rounding
    assert parts.findings == one.findings


@pytest.mark.thorough
def test_doubtful_quotes_simulated_and_imported_trades_and_other_jobs(tmp_path):
    trades = generated.positions(30, ["forward", "european", "barrier"])
    trades.loc[trades["product"] == "barrier", ["model", "paths"]] = "monte_carlo", 256
    imported = {"trade_id": "S", "book": "Rates", "product": "sensitivity", "underlying": "IR.USD.1Y", "notional": 1e4}
    trades = pd.concat([trades, pd.DataFrame([imported])])
    evt = {"evt": {"underlyings": ["EURUSD"]}, "stress": {"reverse": {"FX/Flow": "1m"}}}
    config = generated.write_day(tmp_path, trades, 120, days=3000, **evt)
    market = pd.read_csv(tmp_path / "market.csv")
    market.loc[len(market) - 1, "FX.USDCAD"] *= 1.08
    market.to_csv(tmp_path / "market.csv", index=False)
    write_parts(tmp_path / "desks", pd.read_csv(tmp_path / "positions.csv"), 3)
    for job in reports.run, reports.capital, reports.validate, reports.evt, partial(reports.backtest, days=20):
        one, parts = (job(config, positions=at, write=False) for at in (None, tmp_path / "desks"))
        if job is reports.run:
            assert {"imported", "simulation_errors", "reverse_stress"} <= set(one)
            assert one["controls"]["value_effect"].notna().any()
        assert_same_tables(parts, one, rtol=1e-6)
