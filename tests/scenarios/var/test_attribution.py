import numpy as np
import pytest

from risk.problems import InputError
from scenarios.var import attribution, grouped_pnl
from tests.support.days import MIXED, euros, figure, run, vector

COMPONENTS = ["component_var", "component_es"]


def rows(result, by, book="ALL"):
    return result["attribution"].query("by == @by and book == @book").set_index("group")


@pytest.mark.parametrize(
    "var",
    [
        {},
        {"quantile": "spreadsheet", "horizon": 10, "scaling": "root_time"},
        *({"methods": name} for name in ("age_weighted", "filtered_ewma", "stressed", "monte_carlo", "delta_normal")),
    ],
    ids=str,
)
def test_components_add_up(var):
    result = run(top={"attribution": {"books": ["ALL", "FX/Options"]}}, **var)
    for book in ("ALL", "FX/Options"):
        totals = pytest.approx([figure(result, "var", book), figure(result, "es", book)], rel=1e-9)
        for by in ("underlying", "product", "desk", "currency", "risk_class"):
            assert rows(result, by, book)[COMPONENTS].sum().tolist() == totals
        assert result["trade_attribution"].query("book == @book")[COMPONENTS].sum().tolist() == totals
        assert abs(rows(result, "risk_class", book).loc["(cross effects)", "component_es"]) < 0.1 * totals.expected[1]
    books = rows(result, "book")[COMPONENTS]
    assert books.loc[["FX", "Treasury"]].sum().tolist() == pytest.approx(books.loc["ALL"].tolist())
    assert books.loc[["FX/Linear", "FX/Options"]].sum().tolist() == pytest.approx(books.loc["FX"].tolist())


def test_figures_are_those_of_other_runs():
    result = run()
    cases = [
        (rows(result, "desk").loc["a"], MIXED["desk"] == "a"),
        (rows(result, "book").loc["FX/Options"], MIXED["book"] == "FX/Options"),
        (result["trade_attribution"].set_index("trade_id").loc["T4"], MIXED["trade_id"] == "T4"),
    ]
    for row, chosen in cases:
        alone, rest = run(MIXED[chosen]), run(MIXED[~chosen])
        for measure in ("var", "es"):
            assert row[f"standalone_{measure}"] == pytest.approx(figure(alone, measure))
            assert row[f"incremental_{measure}"] == pytest.approx(figure(result, measure) - figure(rest, measure))
        grown = run(MIXED.assign(notional=MIXED["notional"] * np.where(chosen, 1 + 1e-6, 1)))
        assert row["component_es"] == pytest.approx((figure(grown, "es") - figure(result, "es")) / 1e-6, rel=1e-5)


def test_a_risk_class_stands_alone_when_the_rest_is_fixed():
    classes = rows(run(top={"attribution": {"standalone_factors": True}}), "risk_class")
    assert classes.loc["vol", "standalone_var"] == pytest.approx(figure(run(top={"fixed": ["FX.*", "IR.*"]})))
    assert classes.loc["vol", "incremental_var"] == pytest.approx(figure(run()) - figure(run(top={"fixed": ["VOL.*"]})))


def test_a_currency_moves_against_the_reporting_currency():
    result = run(euros().assign(underlying="JPY", notional=1e8), top={"currency": "EUR"})
    parts = rows(result, "currency")["component_es"]
    assert parts["JPY"] == pytest.approx(figure(result, "es"), rel=1e-3)
    assert abs(parts["USD"]) < 1e-3 * parts["JPY"]


def test_worst_scenarios_have_their_dates_and_moves():
    result = run(euros())
    worst, expected = result["worst_scenarios"], vector(result).nsmallest(10)
    assert worst["scenario"].tolist() == expected.index.tolist()
    move = result["scenario_moves"].query("factor == 'FX.EURUSD'")["shock"].iloc[0]
    assert expected.iloc[0] == pytest.approx(result["valuations"]["pv"].item() * np.expm1(move), rel=1e-3)
    assert worst["drivers"].iloc[0].startswith(f"EUR {np.expm1(move):+.1%}")


def test_little_memory_changes_no_component(monkeypatch):
    roomy = run(methods="monte_carlo", monte_carlo={"paths": 2000})
    monkeypatch.setattr(attribution, "NUMBERS_AT_ONCE", 10)
    monkeypatch.setattr(grouped_pnl, "NUMBERS_AT_ONCE", 10)
    tight = run(methods="monte_carlo", monte_carlo={"paths": 2000})
    assert tight["attribution"][COMPONENTS].to_numpy() == pytest.approx(roomy["attribution"][COMPONENTS].to_numpy())
    assert tight["trade_attribution"]["incremental_es"].tolist() == pytest.approx(
        roomy["trade_attribution"]["incremental_es"].tolist()
    )


def test_unknown_names_are_refused():
    with pytest.raises(InputError, match=r"(?s)no FX/Opt; choose from ALL.*no trader; choose from desk"):
        run(top={"attribution": {"books": "FX/Opt", "tags": ["trader"]}})


def test_a_tag_named_currency_is_kept_apart():
    result = run(MIXED.assign(currency=MIXED["underlying"].str[:3]))
    for by in ("currency", "tag_currency"):
        assert rows(result, by)["component_es"].sum() == pytest.approx(figure(result, "es"))
