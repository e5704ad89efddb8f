import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from risk.problems import InputError
from scenarios.var.measures import QUANTILE_RULES, Losses, expected_shortfall, value_at_risk

RANKS = {
    "ceiling": (3, 5),
    "floor_plus_one": (3, 6),
    "interpolated": (2.5, 5),
    "weibull": (2.51, 5.01),
    "hazen": (3, 5.5),
    "spreadsheet": (3.49, 5.99),
}
NUMPY_NAMES = {
    "interpolated": "interpolated_inverted_cdf",
    "weibull": "weibull",
    "hazen": "hazen",
    "spreadsheet": "linear",
}
seeds, confidences = st.integers(0, 10**6), st.sampled_from([0.9, 0.95, 0.975, 0.99])


@pytest.mark.parametrize("rule", QUANTILE_RULES)
def test_each_rule_takes_its_rank(rule):
    for count, expected in zip((250, 500), RANKS[rule], strict=True):
        ranks = np.random.default_rng(0).permutation(count) + 1.0
        assert -value_at_risk(ranks, 0.99, rule) == pytest.approx(expected, abs=1e-12)


@given(seeds, confidences, st.sampled_from(list(NUMPY_NAMES)))
def test_interpolating_rules_agree_with_numpy(seed, confidence, rule):
    pnl = np.random.default_rng(seed).standard_t(3, (100 + seed % 500, 3))
    expected = -np.quantile(pnl, 1 - confidence, axis=0, method=NUMPY_NAMES[rule])
    assert value_at_risk(pnl, confidence, rule) == pytest.approx(expected, rel=1e-9)


def test_shortfall_counts_the_last_loss_in_part():
    losses = np.arange(250.0, 0, -1)
    assert expected_shortfall(-losses, 0.975) == pytest.approx((losses[:6].sum() + losses[6] / 4) / 6.25)
    assert expected_shortfall(-losses, 0.975, "floor") == pytest.approx(losses[:6].mean())
    assert expected_shortfall(-losses, 0.975, "ceiling") == pytest.approx(losses[:7].mean())


def test_shortfall_of_a_standard_normal():
    quantiles = stats.norm.ppf((np.arange(1_000_000) + 0.5) / 1_000_000)
    assert expected_shortfall(quantiles, 0.975) == pytest.approx(2.337803, abs=5e-6)


@given(seeds, confidences, st.sampled_from(list(QUANTILE_RULES)))
def test_equal_weights_are_no_weights(seed, confidence, rule):
    pnl, weights = np.random.default_rng(seed).normal(size=(500, 2)), np.full(500, 0.3)
    assert value_at_risk(pnl, confidence, rule, weights) == pytest.approx(value_at_risk(pnl, confidence, rule))
    assert expected_shortfall(pnl, confidence, weights=weights) == pytest.approx(expected_shortfall(pnl, confidence))


@given(seeds, confidences)
def test_whole_weights_are_repeated_scenarios(seed, confidence):
    random = np.random.default_rng(seed)
    pnl, times = random.normal(size=200), random.integers(1, 9, 200)
    assert value_at_risk(pnl, confidence, weights=times) == value_at_risk(pnl.repeat(times), confidence)
    repeated = expected_shortfall(pnl.repeat(times), confidence)
    assert expected_shortfall(pnl, confidence, weights=times) == pytest.approx(repeated)


@given(seeds, confidences)
def test_shortfall_is_subadditive_and_beyond_var(seed, confidence):
    pnl = np.random.default_rng(seed).standard_t(2, (300, 2))
    assert expected_shortfall(pnl.sum(axis=1), confidence) <= expected_shortfall(pnl, confidence).sum() + 1e-12
    assert (expected_shortfall(pnl, confidence) >= value_at_risk(pnl, confidence)).all()


@pytest.mark.parametrize(("count", "days", "confidence"), [(500, 1, 0.99), (500, 1, 0.95), (2000, 10, 0.975)])
def test_intervals_cover_the_true_values(count, days, confidence):
    daily = np.random.default_rng(1).normal(size=(count + days - 1, 1000)) / np.sqrt(days)
    pnl = np.lib.stride_tricks.sliding_window_view(daily, days, axis=0).sum(axis=2)
    losses, quantile = Losses(pnl, overlap=days), stats.norm.ppf(confidence)
    lower, upper = losses.var_interval(confidence)
    assert 0.94 < np.mean((lower <= quantile) & (quantile <= upper)) < 0.995
    assert losses.es_error(confidence).mean() == pytest.approx(expected_shortfall(pnl, confidence).std(), rel=0.2)


def test_the_interval_takes_the_ranks_of_the_binomial():
    for count in (500, 100_000):
        few, many = stats.binom.ppf([0.025, 0.975], count, 0.01)
        lower, upper = Losses(np.arange(1.0, count + 1)[:, None]).var_interval(0.99)
        assert (-lower.item(), -upper.item()) == (many + 1, few)


@pytest.mark.parametrize(
    ("pnl", "confidence", "words"),
    [(np.zeros(500), 99, "write 0.99"), (np.zeros(99), 0.99, "at least 100"), (np.full(500, np.nan), 0.99, "missing")],
)
def test_refusals(pnl, confidence, words):
    with pytest.raises(InputError, match=words):
        value_at_risk(pnl, confidence)


@pytest.mark.parametrize("kind", ["random", "ascending", "tied", "worst where sampled"])
def test_the_tail_of_a_long_vector_is_that_of_a_full_sort(kind):
    pnl = np.random.default_rng(0).standard_t(3, (50_001, 2))
    if kind == "worst where sampled":
        pnl[::32] -= 1000
    pnl = np.sort(pnl, axis=0) if kind == "ascending" else pnl.round() if kind == "tied" else pnl
    losses = Losses(pnl)
    for depth in (1, 3000, len(pnl)):
        assert np.array_equal(losses.worst(depth), np.sort(pnl, axis=0)[:depth])
