import numpy as np
import pytest
from scipy import special, stats

from risk import threads
from scenarios.var.draws import PATHS_A_TASK, drawn_shocks, normals
from scenarios.var.settings import MonteCarlo

FACTORS = [f"IR.USD.{months}M" for months in range(1, 12)]
PUBLISHED = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431, 16408922859458223821]


def unit(factors=FACTORS, **settings):
    return drawn_shocks(factors, np.eye(len(factors)), MonteCarlo(**settings))


def test_the_stream_is_splitmix64s_published_one():
    expected = special.ndtri(np.array(PUBLISHED, float) / 2.0**64)
    assert normals([1234567], 0, 5)[0] == pytest.approx(expected, rel=1e-9)
    assert normals([1234567], 3, 2)[0] == pytest.approx(expected[3:], rel=1e-9)


@pytest.mark.parametrize("seed", [0, 1, 2**70])
def test_draws_are_normal_to_the_far_tail_and_independent(seed):
    draws = unit(paths=400_000, seed=seed)
    counts = np.histogram(draws, special.ndtri(edges := np.r_[0, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.5, 0.9, 0.999, 1]))[0]
    assert stats.chisquare(counts, draws.size * np.diff(edges)).pvalue > 1e-3
    lagged = np.vstack([draws[:, 1:], draws[:, :-1]])
    for series in (lagged, lagged**2):
        assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 4.5 / np.sqrt(400_000)


@pytest.mark.parametrize("distribution", ["normal", "student_t"])
def test_more_paths_factors_or_threads_leave_the_draws_as_they_were(distribution):
    whole = unit(paths=2 * PATHS_A_TASK + 5, distribution=distribution)
    with threads.limited_to(1):
        part = unit(FACTORS[:2:-1], paths=PATHS_A_TASK + 3, distribution=distribution)
    assert np.array_equal(part, whole[:2:-1, : PATHS_A_TASK + 3])
    assert not (unit(paths=100, distribution=distribution, seed=2) == whole[:, :100]).any()


def test_a_seed_gives_the_draws_that_stored_days_were_made_with():
    """If these move, raise the version, so that whatif and explain no longer build on older days' vectors."""
    assert unit(["FX.EURUSD"], paths=3)[0] == pytest.approx([0.460344782, -0.204925379, -0.011412716], abs=1e-8)
    assert unit(["FX.EURUSD"], paths=3, distribution="student_t")[0] == pytest.approx(
        [0.312216718, -0.169532941, -0.012382552], abs=1e-8
    )
