"""How large a residual must be to count as an outlier."""

import numpy as np
from scipy import ndimage, special

from risk.controls.anomalies.seasons import Season, noise
from risk.controls.robust import MAD_TO_SIGMA, running_median, running_sum, runs

FALSE_ALARM = 0.01  # the chance that a series of normal noise shows any odd point
TAIL = 0.1  # the share of the values that may be anomalies without raising the threshold
NEIGHBOURS = 20
FEW, RARE = 10, 0.001  # so many odd points, or this share of the values, never raise the threshold
MOST = 0.003  # the share that may be odd points if they come in a few bursts
SHARE_APART, MOST_APART = 0.04, 40  # so many may be odd points if a clear gap parts them from all the others
GAP = 1.5  # the ratio of two scores that makes a clear gap


def local_noise(residuals: np.ndarray, level: np.ndarray, found: tuple[Season, ...]) -> np.ndarray:
    """The noise at each point: that of the series, or more in a volatile period or phase of a season."""
    overall = noise(residuals, level)
    size = np.abs(residuals)
    reach = int(max([NEIGHBOURS, *(4 * season.period for season in found)]))
    scale = np.fmax(overall, 0.8 * MAD_TO_SIGMA * running_median(size, reach))
    for season in found:
        cycles = season.cycle[-1] + 1
        if cycles >= NEIGHBOURS / 2 or season.period > 2 * NEIGHBOURS:
            by_phase = season.medians(running_median(size, NEIGHBOURS // cycles))
            scale = np.fmax(scale, 0.8 * MAD_TO_SIGMA * by_phase)
    return scale


def tick_size(values: np.ndarray) -> float:
    """The unit of counts or of rounded quotes: a move of one unit is no anomaly, however rare."""
    gaps = np.diff(np.unique(values))
    return float(gaps.min()) if np.count_nonzero(gaps < 1.1 * gaps.min()) >= 3 else 0.0


def point_threshold(size: np.ndarray) -> float:
    """The outlier threshold in standard deviations: that for normal noise, or up to twice it for fat tails."""
    n = len(size)
    normal = -special.stdtrit(0.7 * n, FALSE_ALARM / (2 * n))
    low, high = np.quantile(size, [1 - np.e * TAIL, 1 - TAIL])
    own = high + (high - low) * np.log(TAIL * min(n, 1 / RARE))  # an exponential tail, out to its rarest value
    return float(np.clip(own, normal, 2 * normal))


def threshold_multiplier(heights: np.ndarray, few: int, most_apart: int) -> float:
    """By how much to raise a threshold of 1 that too many `heights` pass.

    The `few` highest still pass. So do up to `most_apart`, if a clear gap separates them from nearly all the others.
    """
    ranked = np.append(np.sort(heights)[::-1], 0.0)
    passing = int(np.count_nonzero(ranked > 1))
    if passing <= few:
        return 1.0
    counts = np.arange(max(few + 1, passing - few), min(passing, most_apart) + 1)
    near = np.searchsorted(-ranked, -ranked[counts - 1] / GAP) - counts
    return max(float(ranked[counts[near <= counts / 8].max(initial=few)]), 1.0)


def peaks(scores: np.ndarray, above: float, half: int = 0) -> np.ndarray:
    """The highest score of each run above a level. Runs within `2 * half` values of each other are one."""
    starts, _ = runs(running_sum(scores > above, half) > 0)
    return np.maximum.reduceat(scores, starts)


def point_multiplier(scores: np.ndarray) -> float:
    """`threshold_multiplier` for single values. A burst counts once, up to a limit, so as not to hide others."""
    n = len(scores)
    few, most, apart = max(FEW, int(RARE * n)), max(FEW, int(MOST * n)), min(int(SHARE_APART * n), MOST_APART)
    by_burst = threshold_multiplier(peaks(scores, 1 / GAP, int(RARE * n)), few, apart)
    return min(threshold_multiplier(scores, few, apart), max(by_burst, threshold_multiplier(scores, most, apart)))


def highest_nearby(scores: np.ndarray) -> np.ndarray:
    """The highest score in the surrounding tenth of the series, leaving out the nearest neighbours."""
    reach, skip = max(len(scores) // 20, NEIGHBOURS), 3
    highest = ndimage.maximum_filter1d(np.pad(scores, reach + skip), reach, origin=-(reach // 2))
    return np.maximum(highest[: len(scores)], highest[reach + 2 * skip + 1 :][: len(scores)])
