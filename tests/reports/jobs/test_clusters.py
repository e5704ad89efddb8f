import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import reports
from reports.cli import app
from risk.problems import InputError
from tests import ROOT
from tests.support.days import FORWARD, MARKET, MIXED, figure
from tests.support.small import AS_OF, trades

ECB = ROOT / "reports/example/data/eurofxref-hist.zip"
DAYS = 560
CASH = {"product": "cash", "notional": 1e7, "expiry": None}
CURVES = {"IR.DKK.1Y": 0.02, "IR.JPY.1Y": 0.01, "IR.EUR.1Y": 0.02}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mrisk(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def market(short=("FX.USDDKK",), own=120):
    """The krone follows the euro, but is quoted the other way round; two crudes move together."""
    euro, yen, oil, rate, *noise = np.random.default_rng(3).normal(0, 0.005, (12, DAYS)).cumsum(axis=1)
    frame = pd.DataFrame(
        {
            "FX.EURUSD": 1.18 * np.exp(euro),
            "FX.GBPUSD": 1.35 * np.exp(euro + noise[0] / 2),
            "FX.USDDKK": 6.3 * np.exp(-euro + noise[1] / 20),
            "FX.USDJPY": 147 * np.exp(yen),
            "FX.USDHKD": 7.8,
            "CMD.WTI": 64 * np.exp(3 * oil),
            "CMD.BRENT": 68 * np.exp(3 * oil + noise[2] / 2),
            "IR.USD.1Y": 0.04 + rate / 20,
            "IR.USD.2Y": 0.04 + rate / 20 + noise[3] / 100,
            "IR.USD.10Y": 0.04 + rate / 20 + noise[4] / 50,
        },
        pd.bdate_range(end=AS_OF, periods=DAYS, name="date"),
    )
    frame.loc[frame.index[:-own], list(short)] = np.nan
    return frame


def proxy_of(result, name):
    return result.proxies.set_index("series").loc[name]


def test_the_ecbs_rates_show_the_satellites_of_the_euro_and_of_the_dollar():
    result = reports.clusters(ECB)
    cluster = result.members.set_index("series")["cluster"]
    assert set(cluster[["DKK", "BGN", "CZK", "HRK", "RON"]]) == {cluster["EUR"]}
    assert set(cluster[["HKD", "CNY", "INR", "PHP"]]) == {cluster["USD"]}
    assert len({0, *cluster[["EUR", "USD", "AUD"]]}) == 4
    assert "HRK" not in set(result.proxies["series"])  # a currency that has ended needs no proxy
    assert {"Map", "Eigenvalues", "Elbow"} == set(result.charts())


@pytest.mark.parametrize("configured", ["", "proxies: {IR.USD.10Y: IR.USD.1Y}\n"])
def test_the_printed_lines_make_a_refused_run_go_and_give_the_same_es(tmp_path, configured):
    market(["FX.USDDKK", "IR.USD.10Y"]).assign(**CURVES).to_csv(tmp_path / "market.csv")
    trades({"underlying": "DKK", **CASH}, {"underlying": "JPY", **CASH}).to_csv(tmp_path / "book.csv", index=False)
    config, start = tmp_path / "config.yaml", "positions: book.csv\nmarket: [{file: market.csv, unit: decimal}]\n"
    config.write_text(start + configured)
    with pytest.raises(InputError, match=r"FX\.USDDKK is too short"):
        reports.run(config)
    done = mrisk("clusters", "--config", config, "--strict")
    folder = tmp_path / "out/clusters" / AS_OF
    lines = (folder / "proxies.yaml").read_text()
    assert done.exit_code == 1 and lines in done.output and "FX.USDDKK: FX.EURUSD  # good" in lines
    config.write_text(start + lines)
    run, after = reports.run(config, write=False), reports.clusters(config, write=False)
    parts = pd.read_parquet(folder / "cluster_es.parquet")
    assert parts["component_es"].sum() == pytest.approx(figure(run, "es"), rel=1e-10)
    assert (after.findings, after.manifest["config_lines"]) == ([], "")
    assert proxy_of(after, "FX.USDDKK")[["sign", "error"]].tolist() == pytest.approx([-1, 0.05], abs=0.02)
    assert proxy_of(after, "IR.USD.10Y")["configured"] == "IR.USD.1Y"


@pytest.mark.parametrize("method", ["historical", "age_weighted", "delta_normal"])
def test_es_by_cluster_is_the_runs_split_of_an_option_book(method):
    still = MARKET.assign(**MARKET.filter(regex="^(IR|VOL)").iloc[-1])
    config, frames = {"var": {"methods": [method]}}, {"positions": MIXED, "market": still, "write": False}
    parts, run = reports.clusters(config=config, **frames).cluster_es, reports.run(config, **frames)
    assert parts["component_es"].sum() == pytest.approx(figure(run, "es"), rel=1e-10)
    ours = parts.set_index("group").loc[["FX.EURUSD", "FX.USDJPY"], "component_es"]
    theirs = run["attribution"].query("by == 'currency'").set_index("group").loc[["EUR", "JPY"], "component_es"]
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)


def test_without_positions_every_factor_has_a_cluster_or_a_reason():
    frame = market()
    frame.loc[frame.index[-200:], "FX.GBPUSD"] = np.nan
    result = reports.clusters(config={"fixed": ["IR.USD.10Y"]}, market=frame, write=False)
    members = result.members.set_index("series")
    assert "cluster_es" not in result and list(result.proxies["series"]) == ["FX.USDDKK"]
    assert members.loc["FX.USDDKK", "cluster"] == members.loc["FX.EURUSD", "cluster"] > 0
    assert members.loc["FX.USDDKK", "sign"] == -members.loc["FX.EURUSD", "sign"]
    assert members.loc[members["cluster"] == 0, "reason"].to_dict() == {
        "FX.USDHKD": "does not move",
        "FX.USDJPY": "no correlation beyond chance",
        "IR.USD.10Y": "is held fixed by the config",
    }


def test_a_proxy_is_judged_as_the_run_would_lend_it():
    frame = market(["CMD.WTI", "FX.USDDKK"])
    result = reports.clusters(config={"shocks": {"CMD.WTI": "absolute"}}, market=frame, write=False)
    own, lent = (frame[name].diff().tail(40) for name in ("CMD.WTI", "CMD.BRENT"))
    assert proxy_of(result, "CMD.WTI")["error"] == pytest.approx(np.linalg.norm(own - lent) / np.linalg.norm(own))
    frame["FX.USDDKK"] *= (frame["FX.EURUSD"] / 1.18) ** 2  # now it moves against the only way that a run can lend it
    assert proxy_of(reports.clusters(market=frame), "FX.USDDKK")["verdict"] == "poor"


def test_short_forward_points_get_a_proxy_that_a_run_accepts():
    frame = market(()).assign(**{"FWD.EURUSD.1Y": 200 + np.random.default_rng(0).normal(size=DAYS).cumsum()})
    frame.loc[frame.index[:-90], "FWD.EURUSD.1Y"] = np.nan
    frames = {"market": frame, "positions": trades({"strike": 1.18, **FORWARD})}
    result = reports.clusters(**frames)
    run = reports.run(yaml.safe_load(result.manifest["config_lines"]), write=False, **frames)
    assert result.cluster_es["component_es"].sum() == pytest.approx(figure(run, "es"), rel=1e-10)


def test_a_few_days_get_the_nearest_tenor_or_no_proxy_and_never_a_figure():
    book = trades({"underlying": "DKK", **CASH}, {"strike": 1.18, **FORWARD})
    frame = market(["FX.USDDKK", "IR.USD.10Y"], own=6).assign(**CURVES)
    result = reports.clusters(market=frame, positions=book)
    assert proxy_of(result, "IR.USD.10Y")[["proxy", "verdict"]].tolist() == ["IR.USD.2Y", "untested"]
    assert proxy_of(result, "FX.USDDKK")["verdict"] == "none" and result.proxies["error"].isna().all()
    assert "cluster_es" not in result and result.manifest["not_run"] and result.findings


def test_a_table_gives_the_same_clusters_wide_long_or_as_returns_and_survives_a_negative_price():
    frame = market().rename(columns=lambda name: name.partition(".")[2])
    frame.loc[frame.index[100], "WTI"] = -37.0

    def groups(source):
        members = reports.clusters(source).members
        return {frozenset(names) for _, names in members.groupby("cluster")["series"]}

    assert {"WTI", "BRENT"} in groups(frame) and {"EURUSD", "GBPUSD", "USDDKK"} in groups(frame)
    assert groups(frame) == groups(frame.reset_index().melt("date", var_name="name").dropna()) == groups(frame.diff())
    result = reports.clusters(frame)
    assert "differences for WTI" in result.manifest["basis"]
    assert proxy_of(result, "USDDKK")[["proxy", "sign"]].tolist() == ["EURUSD", -1]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--count", 0], "from 1 to"),
        (["--count", 50], "at most 8 clusters"),
        (["--window", 5], "20 or more"),
        (["--moves", "logs"], "not known"),
        (["--base", "FX.EURUSD"], "is one of the series"),
        (["--as-of", "1990-01-01"], "has 0 dates"),
        (["--config", "config.yaml"], "one or the other"),
    ],
)
def test_bad_options_are_refused(tmp_path, words, said):
    market().to_csv(tmp_path / "a.csv")
    done = mrisk("clusters", tmp_path / "a.csv", "--out", tmp_path / "out", *words)
    assert done.exit_code == 2 and said in done.output


def test_names_stay_text_on_the_page(tmp_path):
    reports.clusters(market().rename(columns={"CMD.WTI": "<img src=x>"}), out=tmp_path)
    page = (tmp_path / "clusters.html").read_text("utf-8")
    assert "&lt;img src=x&gt;" in page and "<img src=x>" not in page


def test_a_price_of_zero_before_a_series_starts_is_no_history():
    walk, *noise = np.random.default_rng(0).normal(0, 0.01, (3, 200)).cumsum(axis=1)
    table = pd.DataFrame({"date": pd.bdate_range("2024-01-01", periods=200), "old": 80 * np.exp(walk)})
    table["new"] = np.where(table.index < 100, 0, 70 * np.exp(walk + noise[0] / 5))
    table["rate"] = np.abs(noise[1] - noise[1][50])  # it does reach 0
    result = reports.clusters(table)
    assert result.proxies[["series", "proxy", "verdict"]].to_numpy().tolist() == [["new", "old", "good"]]
    assert "Zeros count as no quote in new;" in result.manifest["warnings"][0]


def test_weekends_filled_with_fridays_quotes_change_nothing():
    days = pd.bdate_range("2024-01-01", periods=200, name="date")
    table = pd.DataFrame(np.exp(np.random.default_rng(0).normal(0, 0.01, (200, 4)).cumsum(axis=0)), days, list("abcd"))
    table["e"] = table["a"] * table["b"]
    plain, filled = (reports.clusters(each.reset_index()) for each in (table, table.asfreq("D").ffill()))
    pd.testing.assert_frame_equal(filled.members, plain.members)


def curves():
    """Two curves of three rates, in percent. Two rates of each sink to just above zero, and the third stays high."""
    random, days = np.random.default_rng(5), pd.bdate_range("2020-01-01", periods=600, name="date")
    shocks = np.repeat(random.normal(0, 0.03, (600, 2)), 3, axis=1) + random.normal(0, 0.01, (600, 6))
    rates = (shocks - 0.004).cumsum(axis=0)
    return pd.DataFrame(rates - rates.min(axis=0) + [0.001, 0.02, 3] * 2, days, list("abcdef"))


def test_rates_that_stay_positive_move_by_differences_without_being_told():
    rates = curves()
    rates.iloc[:300, 0] = np.nan
    plain, told = reports.clusters(rates), reports.clusters(rates, moves="absolute")
    assert plain.manifest["basis"] == "Moves are differences"
    pd.testing.assert_frame_equal(plain.members, told.members)
    pd.testing.assert_frame_equal(plain.proxies, told.proxies)


def test_rates_that_rest_on_a_floor_or_stand_in_a_column_of_yields_move_by_differences():
    floored = (curves() - 0.5).clip(lower=0.01)
    long = (curves() + 5).reset_index().melt("date", var_name="name", value_name="yield")
    assert {reports.clusters(table).manifest["basis"] for table in (floored, long)} == {"Moves are differences"}


def test_a_name_or_a_unit_tells_a_rate_from_a_price():
    rates = ["IR.USD.3M", "USOSFR2 Curncy", "10Y", "Bund yield", "Gilt (%)", "policy_rate", "VOL.EURUSD.3M.RR25"]
    prices = ["FX.EURUSD", "EURUSD 3M", "CAD rate", "EURUSD 1M vol (%)", "Bund price", "CLc1", "ACME", "Tin 3M"]
    prices += ["Sterling rate", "USD/CZK 1M", "Fuel oil 3.5%", "BP", "High yield ETF price", "GBPUSD 1M IV (%)"]
    walks = np.random.default_rng(0).normal(0, 0.01, (100, len(rates + prices))).cumsum(axis=0)
    table = pd.DataFrame(2 + walks, pd.bdate_range("2024-01-01", periods=100, name="date"), rates + prices)
    table["Tin 3M"] *= 15_000
    moves = reports.clusters(table).members.set_index("series")["move"]
    assert set(moves.index[moves == "absolute"]) == set(rates)


def test_the_size_of_its_changes_tells_a_price_from_a_rate_and_a_series_between_them_follows_the_table():
    days, noise = pd.bdate_range("2020-01-01", periods=1000, name="date"), np.random.default_rng(0).normal(size=1000)
    trend = np.geomspace(0.2, 10, 1000)
    rate, price, between = (trend + 0.02 * trend**power * noise for power in (0, 1, 0.65))

    def moves(columns):
        return reports.clusters(pd.DataFrame(columns, days)).members.set_index("series")["move"].to_dict()

    assert moves({"a": rate, "b": price, "c": between}) == {"a": "absolute", "b": "log", "c": "log"}
    assert moves({"a": rate, "c": between}) == {"a": "absolute", "c": "absolute"}
    assert set(moves({"Lira": 2 + rate, "Gas 1M": 2 + price, "Heating oil": between}).values()) == {"log"}
