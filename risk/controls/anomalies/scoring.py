"""From a method's residuals to a score and a kind for each value."""

import numpy as np

from risk.controls.anomalies.results import POINT, STRETCH, Verdict
from risk.controls.anomalies.seasons import Season
from risk.controls.anomalies.thresholds import (
    GAP,
    highest_nearby,
    local_noise,
    peaks,
    point_multiplier,
    point_threshold,
    threshold_multiplier,
    tick_size,
)
from risk.controls.robust import MAD_TO_SIGMA, running_median, runs

FEW_STRETCHES = 3
LARGEST = 3  # residuals in each direction that stay flagged, however noisy their surroundings


def verdict(level: np.ndarray, residuals: np.ndarray, stretch: np.ndarray, found: tuple[Season, ...]) -> Verdict:
    """Score the outliers and stretches. A threshold that the series passes too often is raised."""
    slots = np.flatnonzero(np.isfinite(level))
    calm = np.where(stretch > 1, np.nan, residuals)
    scale = np.maximum(local_noise(calm, level, found), 0.0 if found else 0.7 * tick_size(level[slots]))[slots]
    misses, stretch = residuals[slots], stretch[slots]
    threshold = point_threshold(np.abs(misses / scale)[stretch <= 1])
    signed = misses / scale / threshold
    passing = np.count_nonzero((np.abs(signed) > 1) | (stretch > 1))

    sides = np.maximum(signed, 0.0), np.maximum(-signed, 0.0)  # frequent rises must not hide a fall
    heights = peaks(stretch, 1.0)
    with_near_misses = np.append(heights, np.ones(len(heights)))  # as many stretches again just fail to pass
    stretch_multiplier = threshold_multiplier(with_near_misses, FEW_STRETCHES, len(heights))
    raised = stretch_multiplier * max(point_multiplier(side[stretch <= 1]) for side in sides)
    if raised > 1:  # the series has many odd stretches, so only those near the worst are flagged
        bar = max(raised, stretch.max() / GAP)
        stretch = stretch / np.where(stretch > bar, raised, bar)
    multipliers = [point_multiplier(side[stretch <= 1]) for side in sides]
    points = [side / _local_threshold(side, scale, most) for side, most in zip(sides, multipliers, strict=True)]
    score = np.max([*points, stretch], axis=0)
    kind = np.select([stretch > 1, score > 1], [STRETCH, POINT])
    threshold *= max(multipliers)
    for start, end in zip(*runs(stretch > 1), strict=True):
        kind[start:end][_spikes(misses[start:end], scale[start:end]) > threshold] = POINT

    scores, kinds = np.zeros(len(level)), np.zeros(len(level), int)
    scores[slots], kinds[slots] = score, kind
    periods, habitual = tuple(season.period for season in found), max(int(passing - np.count_nonzero(kind)), 0)
    return Verdict(level - residuals, scores, kinds, level * np.nan, periods, threshold, habitual)


def _local_threshold(scores: np.ndarray, scale: np.ndarray, most: float) -> np.ndarray | float:
    """What each score must pass, from 1 to `most`: raised only where other high scores are near."""
    if most == 1:
        return most
    bar = np.clip(GAP * highest_nearby(scores), 1.0, most)
    largest = np.argsort(scores * scale)[-LARGEST:]
    bar[largest] = np.clip(scores[largest] / 1.1, 1.0, bar[largest])
    return bar


def _spikes(misses: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """How far each residual of a stretch stands from its neighbours, so that the stretch does not hide a spike."""
    own_noise = MAD_TO_SIGMA * np.median(np.abs(np.diff(misses))) / np.sqrt(2)
    return np.abs(misses - running_median(misses, 3)) / np.maximum(scale, own_noise)
