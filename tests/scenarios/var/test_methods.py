import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats

import reports
from risk.market.scenario_set import ScenarioSet
from risk.problems import InputError
from scenarios.var import filtering
from scenarios.var.generators import covariance_root
from scenarios.var.parametric import DeltaGamma, TaylorExpansion
from scenarios.var.settings import METHODS, Covariance, Filtered, VarSettings
from tests import FIRST_DAY, PUBLIC_DATA
from tests.support.days import LINEAR, MARKET, euros, figure, run, vector, with_moves
from tests.support.small import FLAT, SLOPED, quotes, trades

MOVES = np.random.default_rng(3).normal(0, 0.005, 900)


def worth(result):
    return result["valuations"]["pv"].sum()


def test_first_day():
    result = reports.run(FIRST_DAY / "config.yaml", write=False)
    for book, var, es in pd.read_csv(FIRST_DAY / "expected_var.csv").to_numpy():
        assert (figure(result, "var", book), figure(result, "es", book)) == pytest.approx((var, es), abs=0.01)
    assert result["var"]["book"].iloc[0] == "ALL"
    assert set(result["var"].groupby("book").size()) == {2}
    assert set(result["pnl"].groupby("book").size()) == {500}


def test_all_methods_agree_on_a_linear_book_with_normal_returns():
    var = {"window": 2000, "stressed": {"window": 2000}, "age_weighted": {"decay": 0.999}, "filtered": {"decay": 0.998}}
    config = {"var": var | {"methods": "all", "monte_carlo": {"paths": 40_000}}}
    result = reports.run(config, positions=LINEAR, market=quotes(FLAT, 2001), write=False)
    sensitivity = result["sensitivities"].query("book == 'ALL'")
    true_vol = np.linalg.norm(sensitivity["value"] * np.where(sensitivity["kind"] == "FX", 0.5, 2))
    table = result["var"].query("book == 'ALL'")
    truth = true_vol * table["measure"].map({"var": 2.326348, "es": 2.337803})
    assert set(table["method"]) == set(METHODS)
    assert (table["value"] / truth).between(0.92, 1.08).all()
    assert ((table["value"] - truth).abs() < 0.75 * (table["upper"] - table["lower"])).all()  # three standard errors


def test_horizons_are_labelled():
    overlapping = run(euros(), with_moves(MOVES), horizon=[1, 10])
    sums = pd.Series(MOVES).rolling(10).sum().to_numpy()[-500:]
    assert figure(overlapping, horizon=10) == pytest.approx(-worth(overlapping) * np.expm1(np.sort(sums)[4]))
    scaled = run(euros(), with_moves(MOVES), horizon=10, scaling="root_time")
    assert figure(scaled) == pytest.approx(figure(overlapping, horizon=1) * np.sqrt(10))
    assert set(overlapping["var"]["scaling"]) == {"none", "overlapping"}
    assert set(scaled["var"]["scaling"]) == {"root_time"}


def test_age_weighted_and_filtered_by_hand():
    moves = MOVES[:500] * np.linspace(1, 2, 500)
    result = run(euros(), with_moves(moves), methods=["age_weighted", "filtered"])
    weights = 0.01 * 0.99 ** np.arange(499, -1, -1) / (1 - 0.99**500)
    quantile = np.quantile(moves, 0.01, weights=weights, method="inverted_cdf")
    assert figure(result, method="age_weighted") == pytest.approx(-worth(result) * np.expm1(quantile))
    vols = np.sqrt(pd.Series([np.mean(moves**2), *moves**2]).ewm(alpha=0.06, adjust=False).mean().to_numpy())
    expected = worth(result) * np.expm1(moves * vols[-1] / vols[:-1])
    assert vector(result, method="filtered_ewma").to_numpy() == pytest.approx(expected)


def test_a_jump_after_a_peg_stays_in_bounds():
    moves = np.zeros(500)
    moves[400] = -0.1
    result = run(euros(), with_moves(moves), methods="filtered")
    today, floor = np.sqrt(0.06 * 0.94**99), 0.2 / np.sqrt(500)
    assert vector(result, method="filtered_ewma").min() == pytest.approx(worth(result) * np.expm1(-0.1 * today / floor))


def test_a_jump_is_not_scaled_by_the_vol_that_it_caused():
    result = run(euros(), with_moves([*MOVES[:499], -0.1]), methods="filtered")
    assert vector(result, method="filtered_ewma").min() == pytest.approx(worth(result) * np.expm1(-0.2))


def test_garch_finds_its_parameters_and_arch_s_vols():
    from arch import arch_model

    variance, moves = 1.0, []
    for draw in np.random.default_rng(0).normal(size=4000):
        moves.append(np.sqrt(variance) * draw)
        variance = 0.05 + 0.1 * moves[-1] ** 2 + 0.85 * variance
    daily = ScenarioSet(["IR.USD.1Y", "IR.EUR.1Y"], ["absolute"] * 2, np.array([moves, np.zeros(4000)]) * 1e-4)
    fit = filtering.fit_garch(daily)
    assert (fit.alpha[0], fit.beta[0]) == pytest.approx((0.1, 0.85), abs=0.03)
    theirs = arch_model(np.array(moves), mean="Zero").fit(disp="off")
    ahead = theirs.forecast(horizon=10).variance.iloc[-1].mean()
    ours = filtering.filtered(daily, fit, 10, Filtered()).shocks
    assert ours[0, -500:] == pytest.approx(1e-4 * theirs.std_resid[-500:] * np.sqrt(ahead), rel=2e-3)
    assert not ours[1].any()


@pytest.mark.parametrize(("series", "end"), [("DEXBZUS", "2018-06-13"), ("DEXUSUK", "1999-10-18")])
def test_garch_finds_the_higher_of_two_peaks(series, end):
    """From arch's own start, the real's vol comes out 83% higher."""
    prices = pd.read_csv(PUBLIC_DATA / f"fred_{series}.csv", index_col=0, na_values=".")[series].dropna()
    moves = np.diff(np.log(prices[:end]))[-500:]
    moves /= np.sqrt(np.mean(moves**2))

    def deviance(omega, alpha, beta):
        variances = signal.lfilter([1], [1, -beta], np.append(1.0, omega + alpha * moves[:-1] ** 2))
        return np.sum(np.log(variances) + moves**2 / variances)

    shares = np.arange(0.01, 1, 0.04)
    starts = [(0.3 * (1 - beta), 0.7 * (1 - beta), beta) for beta in shares]
    stationary, bounds = optimize.LinearConstraint([0, 1, 1], ub=1), [(1e-8, 2), (0, 1), (0, 1)]
    peaks = [optimize.minimize(lambda p: deviance(*p), at, bounds=bounds, constraints=stationary) for at in starts]
    fit = filtering.fit_garch(ScenarioSet(["FX.EURUSD"], ["log"], moves[None]))
    assert deviance(*np.ravel(fit)) == pytest.approx(min(peak.fun for peak in peaks if peak.success), abs=0.05)


def test_a_garch_fit_that_does_not_converge_is_an_error(monkeypatch):
    from arch.univariate.base import ARCHModel

    fit = ARCHModel.fit
    monkeypatch.setattr(ARCHModel, "fit", lambda self, **given: fit(self, **given, options={"maxiter": 1}))
    with pytest.raises(InputError, match=r"GARCH does not converge for FX\.EURUSD"):
        run(euros(), with_moves(MOVES), methods="filtered_garch")


def test_the_stressed_window_is_the_worst_for_this_book():
    moves = MOVES.copy()
    moves[[20, 100, 269]], moves[[500, 510, 520]] = (-0.03, -0.04, -0.05), 0.06
    market = with_moves(moves)
    long, short = (run(euros(amount), market, methods="stressed") for amount in (1e6, -1e6))
    assert figure(long) == pytest.approx(-worth(long) * np.expm1(-0.03))
    assert list(vector(long, method="stressed").index) == list(market["date"][21:271].astype(str))
    assert figure(short) == pytest.approx(-worth(short) * np.expm1(0.06))
    later = run(euros(), market, methods="stressed", stressed={"start": market["date"][300].date()})
    assert figure(later) < figure(long) / 2


@pytest.mark.parametrize("kind", ["sample", "ewma"])
def test_a_singular_covariance_is_reproduced(kind):
    moves = np.random.default_rng(0).normal(size=(40, 25)) * np.logspace(-6, 1, 40)[:, None]
    moves[1], moves[2] = moves[0], 0.0
    root = covariance_root(moves, Covariance(kind=kind))[0]
    weights = 0.94 ** np.arange(24, -1, -1)
    expected = np.cov(moves) if kind == "sample" else (moves * weights) @ moves.T / weights.sum()
    assert root @ root.T == pytest.approx(expected, rel=1e-8, abs=1e-24)


@pytest.mark.parametrize("distribution", ["normal", "student_t"])
def test_monte_carlo_has_its_distribution_and_seed(distribution):
    paths = {"paths": 200_000, "distribution": distribution}
    result = run(euros(), with_moves(MOVES), methods="monte_carlo", monte_carlo=paths, horizon=4)
    quantile = stats.norm.ppf(0.01) if distribution == "normal" else stats.t.ppf(0.01, 5) * np.sqrt(3 / 5)
    assert figure(result) == pytest.approx(-worth(result) * np.expm1(2 * MOVES[-500:].std() * quantile), rel=0.015)
    assert result.manifest["seeds"]["var"] == 1


def test_a_drawn_smile_that_cannot_be_does_not_stop_the_run():
    market = quotes(SLOPED, 501)
    market.loc[:499, "VOL.EURUSD.6M.ATM"] *= np.exp(np.random.default_rng(0).normal(0, 0.15, 500))
    paths = {"distribution": "student_t", "degrees_of_freedom": 3, "paths": 5000}
    result = run(trades(strike=1.18), market, methods="monte_carlo", monte_carlo=paths)
    assert 0 < figure(result) < worth(result)


def test_delta_normal_by_hand():
    result = run(euros(), with_moves(MOVES), methods="delta_normal")
    vol = worth(result) * MOVES[-500:].std(ddof=1)
    assert (figure(result), figure(result, "es")) == pytest.approx((2.326348 * vol, 2.337803 * vol), rel=1e-6)
    assert result["pnl"].empty


def quadratic(delta, gamma, root):
    daily = ScenarioSet(["FX.EURUSD", "FX.USDJPY", "IR.USD.1Y"], ["log"] * 3, np.zeros((3, 1)))
    expansion = TaylorExpansion.of(daily, root, with_gamma=True)

    def pnl(x):
        return delta @ x + np.einsum("is,ij,js->s", x[:2], gamma, x[:2]) / 2

    return DeltaGamma(expansion, pnl(expansion.bumps(daily).shocks)[:, None], 1, 0.0), pnl


def test_delta_gamma_is_exact_where_cornish_fisher_is_not():
    short = quadratic(np.zeros(3), np.diag([-2.0, 0]), np.eye(3))[0]
    assert short.value("var", 0.99) == pytest.approx(stats.chi2.ppf(0.99, 1), rel=1e-4)
    assert short.value("es", 0.975) == pytest.approx(stats.chi2.sf(stats.chi2.ppf(0.975, 1), 3) / 0.025, rel=1e-4)
    shifted = quadratic(np.array([-2.0, 0, 0]), np.diag([-2.0, -2]), np.eye(3))[0]
    assert shifted.value("var", 0.99) == pytest.approx(stats.ncx2.ppf(0.99, 2, 1) - 1, rel=1e-4)
    random = np.random.default_rng(5)
    root = random.normal(size=(3, 3))
    general, pnl = quadratic(np.array([1.0, -2, 0.5]), np.array([[1.0, -0.7], [-0.7, -0.4]]), root)
    simulated = pnl(root @ random.normal(size=(3, 1_000_000)))
    assert general.value("var", 0.99) == pytest.approx(-np.quantile(simulated, 0.01), rel=0.01)


def test_the_evt_tail_agrees_with_scipy():
    moves = np.random.default_rng(2).standard_t(3, 500) * 0.004
    result = run(euros(), with_moves(moves), methods="evt", confidence=[0.99, 0.999])
    losses = np.sort(-vector(result, method="evt").to_numpy())[::-1] / 1e4
    shape, _, scale = stats.genpareto.fit(losses[:50] - losses[50], floc=0)
    tail = stats.genpareto(shape, losses[50], scale)
    assert figure(result, confidence=0.999) == pytest.approx(1e4 * tail.isf(0.01), rel=1e-3)
    assert figure(result, "es") == pytest.approx(1e4 * tail.expect(lb=tail.isf(0.25), conditional=True), rel=1e-3)


@pytest.mark.parametrize(
    "changes", [{"underlying": "USD"}, {"product": "forward", "underlying": "EURUSD", "expiry": "2025-01-06"}]
)
def test_a_book_without_risk_has_no_var(changes):
    result = run(euros().assign(**changes), methods="all")
    assert not result["var"][["value", "lower", "upper"]].to_numpy().any()


@pytest.mark.parametrize(("typed", "read"), [(99, 0.99), ("99%", 0.99), ("97.5 %", 0.975), (99.9, 0.999), (0.95, 0.95)])
def test_a_confidence_is_understood(typed, read):
    assert VarSettings(confidence=typed, window=1000).confidence == [read]


@pytest.mark.parametrize(
    ("var", "words"),
    [
        *(({"confidence": level}, "not a confidence level") for level in (1, 100, 0.01, 5, "0.99%", True, "high")),
        ({"window": 99}, "at least 100"),
        ({"confidence": [0.99, 0.999]}, "at least 1,000"),
        ({"methods": "stressed", "stressed": {"window": 50}}, "stressed.window of 50"),
        ({"methods": "evt", "confidence": 0.8}, "outside the fitted tail"),
        ({"methods": ["historic"]}, "did you mean historical"),
        ({"window": 700}, "history is too short"),
        ({"window": 695, "horizon": 10}, "history is too short"),
    ],
)
def test_refusals(var, words):
    with pytest.raises(InputError, match=words):
        run(**var)


def test_holes_are_counted():
    market = MARKET.drop(index=[650, 651])
    market.loc[600, "FX.USDJPY"] = np.nan
    market.loc[620, ["FX.EURUSD", "FX.USDJPY"]] = np.nan
    result = run(market=market)
    holes, bridged = result.manifest["history"], result["bridged"]
    assert (holes["skipped"], holes["gaps"], holes["moves"]) == ([str(MARKET["date"][620].date())], 2, 500)
    assert bridged[["factor", "date"]].to_numpy().tolist() == [["FX.USDJPY", MARKET["date"][600]]]
