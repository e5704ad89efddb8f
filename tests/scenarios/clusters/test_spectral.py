import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score, silhouette_score

from risk.problems import InputError
from scenarios.clusters import spectral
from scenarios.clusters.correlations import Ranks
from scenarios.clusters.members import cluster_tables, refuse_too_many
from scenarios.clusters.proxies import best_proxy


def planted(sizes, seed=0, days=300, noise=0.7, market=0.5):
    """Groups with one driver each and one in common, heavy tails, and any scale and direction of quote."""
    random, truth = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    drivers = random.standard_t(4, (days, len(sizes))) + market * random.standard_t(4, (days, 1))
    moves = drivers[:, truth] + noise * random.standard_t(4, (days, len(truth)))
    moves *= random.choice([-1, 1], len(truth)) * 10 ** random.uniform(-4, 2, len(truth))
    return pd.DataFrame(moves, columns=[f"s{n:04d}" for n in range(len(truth))]), truth


def labels(moves, count=None):
    return cluster_tables(moves, count)["members"].sort_values("series")["cluster"].to_numpy()


@settings(max_examples=5)
@given(st.lists(st.integers(3, 25), min_size=2, max_size=9), st.integers(0, 1000))
def test_planted_groups_and_their_count_are_found_through_holes(sizes, seed):
    moves, truth = planted(sizes, seed)
    moves = moves.mask(np.random.default_rng(seed).random(moves.shape) < 0.05)
    moves.iloc[:200, 0] = np.nan
    assert adjusted_rand_score(truth, labels(moves)) == 1


def test_more_groups_than_the_usual_eigenvalues_and_more_series_than_the_walk_holds(monkeypatch):
    monkeypatch.setattr(spectral, "MOST_IN_WALK", 150)
    monkeypatch.setattr(spectral, "USUAL_CLUSTERS", 5)
    moves, truth = planted([40] * 14 + [3], market=0, noise=0.4)
    assert adjusted_rand_score(truth, labels(moves)) == 1
    monkeypatch.setattr(spectral, "MOST_CLUSTERS", 10)
    with pytest.raises(InputError, match="more than 10 separate groups"):
        labels(moves)


def test_noise_has_no_clusters_and_one_driver_makes_one():
    assert set(labels(planted([1] * 30, market=0)[0])) == {0}
    assert set(labels(planted([30])[0])) == {1}
    assert set(labels(planted([2])[0])) == {1}
    assert set(labels(planted([30])[0], count=3)) == {1, 2, 3}


def test_correlations_eigenvalues_and_silhouette_agree_with_other_code():
    moves, truth = planted([4, 6, 5])
    ranks, everything = Ranks(moves, either_sign=True), np.arange(15)
    correlations, expected = ranks.correlations(everything, everything), spearmanr(moves).statistic
    np.testing.assert_allclose(correlations.correlation + np.eye(15), expected, atol=1e-5)
    counts, steps = cluster_tables(moves, None)["counts"], spectral.affinity(correlations).astype(float)
    walk = np.linalg.eigvals(steps / steps.sum(axis=1, keepdims=True)).real
    np.testing.assert_allclose(counts["eigenvalue"], np.sort(walk)[::-1], atol=1e-5)
    silhouette = silhouette_score((1 - np.abs(expected)) * (1 - np.eye(15)), truth, metric="precomputed")
    assert counts.loc[counts["chosen"], "silhouette"].item() == pytest.approx(silhouette, abs=1e-5)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(InputError, match="at most 50,000"):
        refuse_too_many(50_001, 100)
    with pytest.raises(InputError, match="at most 2,000 moves"):
        refuse_too_many(25_000, 2_001)


def test_a_proxy_is_measured_on_moves_that_did_not_choose_it():
    own, other = np.random.default_rng(0).normal(size=(2, 90))
    lent = np.column_stack([np.append(own[:60], other[60:]), own + other / 2])
    found = best_proxy(own, lent, pd.Index(["parts ways", "steady"]))
    assert (found.proxy, found.verdict, found.chosen_on, found.tested_on) == ("parts ways", "poor", 60, 30)
    assert found.error == pytest.approx(np.sqrt(np.mean((own - other)[60:] ** 2) / np.mean(own[60:] ** 2)))


def test_a_series_that_hardly_moves_is_no_proxy_though_its_error_is_the_least():
    own, other, peg = np.random.default_rng(0).normal(size=(3, 300))
    lent = np.column_stack([peg / 100, 0.3 * own + other])
    assert best_proxy(own, lent, pd.Index(["peg", "loose"])).proxy == "loose"
