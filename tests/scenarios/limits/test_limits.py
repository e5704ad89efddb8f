import datetime
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import reports
from reports.cli import app
from risk.problems import InputError
from scenarios.limits.in_force import in_force
from scenarios.limits.settings import Limit
from scenarios.limits.usage import days_in_breach
from scenarios.var.settings import VarSettings
from tests import FIRST_DAY, ROOT
from tests.support.days import with_moves
from tests.support.small import FLAT, quotes, trades
from tests.support.tails import EVT, cash, real_market, run, total

CRASH = {"scenarios": {"Crash": {"FX.EURUSD": "-10%"}, "Wobble [1]": {"FX.EURUSD": "-1%"}}}
MARKET = quotes(days=40)
OPTIONS = trades({}, {"notional": -3e6, "call_put": "put"}, {"underlying": "EURJPY", "strike": 170, "notional": 2e6})


def test_each_measure_is_the_runs_own_figure_and_its_trades_add_up_to_it():
    measures = ["stress", "var", "es", "delta", "gamma", "vega", "theta", "rho_dom", "rho_for", "open_position"]
    limits = [{"measure": measure, "threshold": 1e-3} for measure in measures]
    positions = OPTIONS.assign(notional=[1e6, 3e6, 2e6], call_put="call")
    result = run(positions, MARKET, stress=CRASH, limits=limits)
    valued, var = result["valuations"], result["var"].query("book == 'ALL'").set_index("measure")["value"]
    in_money = valued["spot"] * valued["fx_rate"]
    expected = {
        "stress": -total(result)["Crash"],
        **var,
        **{greek: (valued[greek] * in_money).sum() for greek in ("delta", "gamma")},
        **{greek: abs(valued[greek].sum()) for greek in ("vega", "theta", "rho_dom", "rho_for")},
        "open_position": (valued["delta"] * in_money).sum(),
    }
    assert result["limits"].set_index("limit")["value"].to_dict() == pytest.approx(expected)
    assert result["limit_drivers"].groupby("limit")["contribution"].sum().to_dict() == pytest.approx(expected, rel=1e-4)
    assert len(result.findings) == len(measures)


def test_narrowed_limits_and_their_statuses():
    limits = [
        {"measure": "open_position", "currency": "JPY", "threshold": "2m"},
        {"measure": "open_position", "threshold": "2.5m", "warning": "85%"},
        {"measure": "delta", "underlying": "USD/JPY", "threshold": "500k"},
        {"measure": "stress", "scenarios": "wobble [1]", "threshold": 1e6},
        {"measure": "var", "book": "Gone", "may_be_empty": True, "threshold": 1},
    ]
    table = run(cash(EUR=1e6, JPY=-146e6, CAD=1.38e6), MARKET, stress=CRASH, limits=limits)["limits"]
    assert table["value"].tolist() == pytest.approx([1e6, 2.18e6, 1e6, 11_800, 0], rel=1e-3)
    assert table["status"].tolist() == ["ok", "warning", "breach", "incomplete", "ok"]
    assert "FX.USDCAD" in table["uncovered"][3] and "FX.EURUSD" not in table["uncovered"][3]
    assert table["detail"][:3].tolist() == ["short JPY", "long CAD, EUR", "long"]


def test_an_incomplete_run_passes_no_limit():
    broken = pd.concat([cash(EUR=1e6), trades({"trade_id": "X", "product": "swaption"})], ignore_index=True)
    limits = [{"measure": "open_position", "name": str(size), "threshold": size} for size in (1e9, 1.3e6, 1)]
    table = run(broken, MARKET, allow_partial=True, limits=limits)["limits"]
    assert table["status"].tolist() == ["incomplete", "incomplete", "breach"]


def test_days_in_breach_come_from_the_stored_days(tmp_path):
    def days(day, euros, broken=False):
        positions = pd.concat(
            [cash(EUR=euros), trades({"trade_id": "X", "product": "?"})[: int(broken)]], ignore_index=True
        )
        config = {
            "as_of": f"2025-09-{day}",
            "output": tmp_path,
            "limits": [{"measure": "open_position", "threshold": 2e6}],
        }
        return run(positions, MARKET, write=True, allow_partial=broken, **config)["limits"]["days_in_breach"].item()

    assert [days(10, 5e6), days(11, 1e6), days(12, 5e6), days(15, 1e6, True), days(16, 5e6)] == [1, 0, 1, 0, 2]
    assert days(12, 5e6) == 1  # a rerun counts neither itself nor later days


def test_a_limit_that_would_measure_nothing_is_refused():
    limits = [
        {"measure": "var", "book": "Cash/EUT"},
        {"measure": "var", "method": "stressed"},
        {"measure": "stress", "scenarios": ["Crush"]},
        {"measure": "vega", "underlying": "EURUDS"},
        {"measure": "open_position", "currency": "NOK"},
        {"measure": "es"},
        {"measure": "es"},
    ]
    with pytest.raises(InputError, match="did you mean 'Cash/EUR'") as refusal:
        run(cash(EUR=1e6), MARKET, stress=CRASH, limits=[limit | {"threshold": 1} for limit in limits])
    assert len(refusal.value.problems) == 6


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    book, config = cash(EUR=1e7, JPY=-1e9), {"evt": EVT | {"underlyings": ["USDJPY"]}}
    return reports.evt(config, positions=book, market=real_market(), appetite="1m", out=folder)


def test_the_largest_positions_lose_just_the_appetite(study):
    largest, yen = study["proposed_positions"].iloc[0], real_market()["FX.USDJPY"].iloc[-1]
    for side, amount in ("USDJPY up", largest.largest_long), ("USDJPY down", -largest.largest_short):
        result = run(cash(JPY=amount * yen), include=study.folder / "proposed_limits.yaml")
        assert total(result)[side] == pytest.approx(-1e6, rel=1e-3)
    assert result["limits"].set_index("limit")["utilisation"]["open_position JPY"] == pytest.approx(1, abs=0.01)
    limits = study["proposed_limits"].set_index("book")["threshold"]
    assert 0.99e6 < limits["Cash/EUR"] + limits["Cash/JPY"] <= limits["Cash"] == limits["ALL"] == 1e6


def test_approved_shocks_stay_frozen_and_drift_is_reported(study):
    book, include, evt = cash(EUR=1e7, JPY=-1e9), study.folder / "proposed_limits.yaml", {"underlyings": ["USDJPY"]}
    same = run(book, include=include, evt=evt | {"start": "1974-01-01"})
    assert total(same).to_dict() == pytest.approx(total(study).to_dict(), rel=1e-4)
    assert all("does not cover" in finding and "FX.EURUSD" in finding for finding in same.findings)
    assert same["evt_drift"]["drift"].abs().max() < 1e-5
    later = run(book, include=include, evt=evt | {"start": "2010-01-01"})
    assert total(later).equals(total(same))
    assert "USDJPY down: today's fit of 5.14% has drifted -24% from the approved 6.77%" in "".join(later.findings)


def test_the_command_studies_the_first_day_without_positions(tmp_path):
    arguments = ["evt", "--config", str(FIRST_DAY / "evt.yaml"), "--out", str(tmp_path)]
    refused = CliRunner().invoke(app, [*arguments, "--return-period", "1000", "--underlying", "EURUSD,GOLD"])
    assert refused.exit_code == 2 and "far beyond" in refused.output and "GOLD" in refused.output
    assert not list(tmp_path.iterdir())
    done = CliRunner().invoke(app, [*arguments, "--strict"])
    assert done.exit_code == 0 and "12.40% 1998-10" in done.output
    both = pd.read_csv(FIRST_DAY / "expected_evt.csv").merge(
        pd.read_parquet(tmp_path / "evt.parquet").query("method == 'pot'"), on=["underlying", "direction"]
    )
    assert both["move_y"].tolist() == pytest.approx(both["move_x"].tolist(), rel=1e-3) and len(both) == 6
    assert "Threshold stability" in (tmp_path / "evt.html").read_text("utf-8")


def test_strict_exits_one_on_a_breach_and_a_run_never_imports_pyextremes(tmp_path):
    real_market().to_csv(tmp_path / "market.csv", index=False)
    cash(JPY=1e9).to_csv(tmp_path / "positions.csv", index=False)
    config = {"positions": "positions.csv", "market": [{"file": "market.csv", "unit": "decimal"}], "evt": EVT}
    config |= {"var": {"window": 50, "confidence": 0.95}, "limits": [{"measure": "stress", "threshold": 1000}]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "reports",
        "run",
        "--strict",
        "--config",
        tmp_path / "config.yaml",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and "Limit breached, day 1: stress on ALL" in done.stdout
    assert "scenarios.evt.levels" in done.stderr and "pyextremes" not in done.stderr


def test_a_breach_goes_on_when_its_book_is_spelt_another_way():
    today = pd.DataFrame({"book": ["FX/Options"], "limit": "var", "status": "breach"})
    assert days_in_breach(today, [today.assign(book="FX/OPTIONS"), today]).tolist() == [3]


def test_a_dated_limit_replaces_the_standing_one_while_it_lasts():
    limit = {"measure": "open_position", "book": "cash"}
    limits = [
        limit | {"threshold": "1m", "name": "Euros"},
        limit
        | {"threshold": "3m", "from": "2025-09-11", "until": "12 Sep 2025", "approved_by": "CRO", "comment": "IPO"},
        limit | {"threshold": "2m", "from": "2025-09-16", "book": "CASH"},
        {"measure": "var", "book": "Closed", "threshold": 1, "until": "2025-09-01"},
    ]
    days = {day: run(cash(EUR=1e6), MARKET, limits=limits, as_of=f"2025-09-{day}") for day in (10, 11, 12, 15, 16)}
    assert [day["limits"]["threshold"].item() for day in days.values()] == [1e6, 3e6, 3e6, 1e6, 2e6]
    raised = days[12]["limits"].iloc[0]
    assert raised[["limit", "approved_by", "comment", "threshold_after"]].tolist() == ["Euros", "CRO", "IPO", 1e6]
    warnings = "".join(days[12].manifest["warnings"])
    assert (
        "kept only by a limit that ends on 2025-09-12" in warnings and "VaR on Closed ended on 2025-09-01" in warnings
    )
    assert days[12].manifest["settings"]["limits"][1]["from"] == "2025-09-11"


@pytest.mark.parametrize(
    ("limits", "remedy"),
    [
        ([{"from": "2025-09-02", "until": "2025-09-01"}], "swap them"),
        ([{"from": "2026-01-02"}, {"from": "2026-01-02", "until": "2026-02-01"}], "set twice"),
        ([{"tenor": "1Y"}, {"tenor": "12M"}], "set twice"),
        ([{"name": "Soft"}, {"name": "Hard"}, {"from": "2026-01-02"}], "could replace Soft or Hard"),
        ([{"tenor": "6M-1M"}], "not a tenor bucket"),
        ([{"tenor": "20Y+"}], "no such pillar"),
        ([{"period": "month"}], "period applies to stop_loss"),
        ([{"underlying": "EUR"}], "Greeks go by pair; name one, such as EURUSD"),
        ([{"measure": "delta", "underlying": "USD"}], "open_position with `currency: USD`"),
    ],
)
def test_dates_and_tenors_that_cannot_be_meant_are_refused(limits, remedy):
    with pytest.raises(InputError, match=remedy):
        run(OPTIONS, MARKET, limits=[{"measure": "vega", "threshold": 1} | limit for limit in limits])


def test_a_commodity_is_no_currency_to_limit():
    limit = {"measure": "open_position", "currency": "WTI", "threshold": 1}
    with pytest.raises(InputError, match="WTI is no currency"):
        run(OPTIONS, MARKET.assign(**{"CMD.WTI.2025-12": 70.0}), limits=[limit])


def test_tenor_buckets_add_up_to_the_greek_and_their_trades_to_them():
    levels = FLAT | {"VOL.EURUSD.1M.ATM": 0.08, "IR.USD.1M": 0.04, "CMD.OIL.2025-10": 70.0, "CMD.OIL.2025-12": 71.0}
    future = {"product": "future", "underlying": "OIL", "strike": 70, "call_put": None, "expiry": None}
    positions = trades(
        {"expiry": "2025-10-10"},
        {"expiry": "2026-03-17"},
        future | {"contract": "2025-10", "notional": 1e3},
        future | {"contract": "2025-12", "notional": -3e3},
    )
    limits = {
        "short": {"measure": "vega", "tenor": "0-3m"},
        "long": {"measure": "vega", "tenor": "4M+", "underlying": "USDEUR"},
        "vega": {"measure": "vega"},
        "pv01": {"measure": "pv01", "currency": "USD", "tenor": "1M"},
        "back": {"measure": "delta", "underlying": "OIL", "tenor": "2M to 6M"},
    }
    expiries = {"2025-10": "2025-09-22", "2025-12": "2025-11-20"}
    limits = [limit | {"name": name, "threshold": 1e-3} for name, limit in limits.items()]
    result = run(positions, quotes(levels, 40), limits=limits, commodities={"OIL": {"expiries": expiries}})
    used = result["limits"].set_index("limit")["value"]
    buckets = result["sensitivities"].query("book == 'ALL'").set_index("factor")["value"]
    assert used["short"] + used["long"] == pytest.approx(used["vega"], rel=1e-5)
    assert (used["short"], used["pv01"]) == pytest.approx((buckets["VOL.EURUSD.1M.ATM"], abs(buckets["IR.USD.1M"])))
    assert used["back"] == pytest.approx(3e3 * 71, rel=1e-6)
    parts = result["limit_drivers"].groupby("limit")["contribution"].sum()
    assert parts.to_dict() == pytest.approx(used.to_dict(), rel=0.02)


def test_a_stop_loss_adds_up_its_period_and_says_what_it_lacks(tmp_path):
    market = with_moves([0.001, -0.001] * 20 + [-0.01, 0.002, -0.02, -0.003])  # Friday to Wednesday
    values = {}
    limits = [{"measure": "stop_loss", "period": period, "threshold": 20e3} for period in ("day", "week", "month")]

    def limits_on(day):
        result = run(cash(EUR=1e6), market, write=True, output=tmp_path, limits=limits, as_of=f"2025-09-{day}")
        values[day] = result["valuations"]["pv"].item()
        return result, result["limits"]

    first, table = limits_on(11)
    assert set(table["status"]) == {"incomplete"} and table["value"].isna().all() and len(first.findings) == 3
    assert limits_on(15)[1]["status"].tolist() == ["incomplete"] * 3  # Friday's P&L cannot be told from Monday's
    for day in 12, 15, 16, 17:
        result, table = limits_on(day)
    losses = [values[since] - values[17] for since in (16, 12, 11)]
    assert table["value"].tolist() == pytest.approx(losses)
    assert table["status"].tolist() == ["ok", "breach", "breach"]
    assert "from 2025-09-01 to 2025-09-11" in table["uncovered"][2] and not table["uncovered"][1]
    assert result["limit_drivers"]["contribution"].tolist() == pytest.approx(losses[1:])


def test_a_stop_loss_is_not_kept_on_the_strength_of_a_day_that_was_corrected_since(tmp_path):
    moves = [0.001, -0.001] * 20 + [0.0, -0.005, -0.005, -0.005]  # Friday to Wednesday
    wrong, right = with_moves(moves), with_moves([*moves[:-3], 0.005, -0.015, -0.005])  # they differ on Monday
    limits = [{"measure": "stop_loss", "period": period, "threshold": 15e3} for period in ("day", "week")]

    def run_on(market, *days):
        for day in days:
            result = run(cash(EUR=1e6), market, write=True, output=tmp_path, limits=limits, as_of=f"2025-09-{day}")
        return result

    friday = run_on(wrong, 12)["valuations"]["pv"].item()
    assert not run_on(wrong, 15, 16, 15, 17)["limits"]["uncovered"].any()  # that rerun changed no value
    result = run_on(right, 15, 17)
    assert result["limits"]["status"].tolist() == ["ok", "incomplete"]
    assert any("the correction of 2025-09-15" in finding for finding in result.findings)
    result = run_on(right, 16, 17)
    assert result["limits"]["status"].tolist() == ["ok", "breach"]
    assert result["limits"]["value"][1] == pytest.approx(friday - result["valuations"]["pv"].item())


def test_the_paper_sets_each_proposal_beside_the_current_limit_and_todays_use(tmp_path):
    limits = [{"measure": "open_position", "currency": "JPY", "threshold": "9m"}, {"measure": "var", "threshold": "1m"}]
    config = {"evt": EVT | {"underlyings": ["USDJPY"]}, "limits": limits, "output": tmp_path / "out"}
    config["var"] = {"window": 20, "confidence": 0.9, "es_confidence": 0.9}
    paper = reports.evt(config, positions=cash(JPY=-1e9), market=real_market(), appetite="300k")
    review, today = paper["limit_review"].set_index(["book", "limit"]).loc["ALL"], run(cash(JPY=-1e9), limits=limits)
    assert review["value"][["open_position JPY", "var"]].tolist() == pytest.approx(today["limits"]["value"].tolist())
    assert review.loc["open_position JPY", ["current", "current_status", "proposed_status"]].tolist() == [
        9e6,
        "ok",
        "breach",
    ]
    assert "Beyond the appetite of 300,000" in paper.findings[0]
    assert "In 3 days it can rise by 5.76% or fall by 6.5" in (paper.folder / "evt.html").read_text("utf-8")

    text = (paper.folder / "proposed_limits.yaml").read_text()
    assert len(text.splitlines()) < 20 and len(text) < 1_200
    (alone := tmp_path / "approved.yaml").write_text(text)  # its table is then found among the stored studies
    approved = run(cash(JPY=-1e9), include=alone, output=tmp_path / "out")
    assert total(approved).to_dict() == pytest.approx(total(paper).to_dict(), rel=1e-4)
    breached = sum("Breached on approval" in finding for finding in paper.findings)
    assert (approved["limits"]["status"] == "breach").sum() == breached == 4
    table = paper.folder / "proposed_joint_moves.csv"
    (tmp_path / table.name).write_text(table.read_text().replace("+0.0", "+0.1"))
    with pytest.raises(InputError, match="not the table of joint moves that was approved"):
        run(cash(JPY=-1e9), include=alone, output=tmp_path / "elsewhere")


@pytest.mark.parametrize(
    ("standing", "dated"),
    [
        ({"measure": "var"}, {"confidence": 0.9}),
        ({"measure": "es", "method": "historical", "name": "Tail"}, {"method": None, "horizon": 1, "name": None}),
        ({"measure": "delta", "underlying": "EURUSD"}, {"underlying": "usdeur"}),
        ({"measure": "vega", "tenor": "1M-1Y"}, {"tenor": "1m to 12m"}),
        ({"measure": "rho_dom", "underlying": "EURUSD"}, {"measure": "rho_for", "underlying": "USDEUR"}),
        ({"measure": "pv01"}, {"tenor": "0+"}),
        ({"measure": "stop_loss"}, {"period": "day"}),
        ({"measure": "stress", "scenarios": ["evt", "replay"]}, {"scenarios": ["Replay", "EVT"]}),
        ({"measure": "stress"}, {"scenarios": "*"}),
        ({"measure": "stress"}, {"scenarios": ["evt", "replay", "hypothetical", "correlation"]}),
        ({"measure": "theta", "name": "Decay", "from": "2025-01-01"}, {"name": None}),
    ],
)
def test_a_dated_limit_replaces_the_standing_one_however_it_is_spelt(standing, dated):
    limits = [Limit(**standing, threshold=1), Limit(**standing | dated | {"from": "2025-09-15"}, threshold=2)]
    (held,) = in_force(limits, datetime.date(2025, 9, 17), VarSettings(confidence=[0.9, 0.99]))
    assert (held.threshold, held.label) == (2, limits[0].label)


def test_a_default_that_is_spelt_out_is_the_same_limit_and_another_value_is_not():
    var = {"window": 20, "confidence": [0.9, 0.95], "es_confidence": 0.9}
    dated = [{"confidence": level, "threshold": 1e9, "until": "2025-09-30"} for level in var["confidence"]]
    limits = [{"measure": "var", "threshold": 1} | limit for limit in ({}, *dated)]
    table = run(cash(EUR=1e6), MARKET, var=var, limits=limits)["limits"]
    assert table[["limit", "status"]].to_numpy().tolist() == [["var", "ok"], ["var 0.95", "ok"]]
    assert table["threshold_after"][0] == 1


def test_a_rho_limit_on_a_pair_counts_the_same_currencys_rate_in_the_inverse_pair():
    forwards = {"underlying": "USDJPY", "strike": 140}, {"underlying": "JPYUSD", "strike": 1 / 150, "notional": -4e8}
    positions = trades(*forwards, product="forward", call_put=None, expiry=None, delivery="2026-03-19")
    result = run(positions, MARKET, limits=[{"measure": "rho_dom", "underlying": "USDJPY", "threshold": 1}])
    yen = abs(result["valuations"]["rho_dom"][0] + result["valuations"]["rho_for"][1])
    assert result["limits"]["value"].item() == pytest.approx(yen)
    assert result["limit_drivers"]["contribution"].sum() == pytest.approx(yen)
