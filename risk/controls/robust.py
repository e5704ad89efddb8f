"""Robust statistics: z-scores, standard deviations and rolling medians that outliers do not move. NaN marks a gap."""

import numpy as np
import pandas as pd

MAD_TO_SIGMA = 1.4826
MEAN_DEVIATION_TO_SIGMA = 1.2533
MOST_BLOCKS = 100


def z_scores(values: np.ndarray) -> np.ndarray:
    """Standard deviations from the mean; 0 in a constant series."""
    if np.nanmin(values) == np.nanmax(values):
        return values * 0.0
    return (values - np.nanmean(values)) / np.nanstd(values, ddof=1)


def robust_z_scores(values: np.ndarray) -> np.ndarray:
    """Iglewicz and Hoaglin's modified z, with the mean deviation where over half the values are equal."""
    deviation = values - np.nanmedian(values)
    size = np.abs(deviation)
    scale = MAD_TO_SIGMA * np.nanmedian(size) or MEAN_DEVIATION_TO_SIGMA * np.nanmean(size)
    return deviation / (scale or 1.0)


def robust_std(residuals: np.ndarray) -> float:
    """The standard deviation of the residuals that are not outliers; 0 if nearly all are 0."""
    size = np.abs(residuals[np.isfinite(residuals)])
    if not size.size:
        return 0.0
    median, upper = np.quantile(size, [0.5, 0.85])
    # Counts and rounded figures tie so often that their median says nothing about their spread.
    first = MAD_TO_SIGMA * median if upper < 20 * median else upper / 1.44
    return float(np.sqrt(np.mean(size[size <= 3.5 * first] ** 2)))


def column_medians(table: np.ndarray) -> np.ndarray:
    """The median of each column, ignoring NaN. It is far quicker than NumPy's nanmedian on many short columns."""
    table = np.sort(table, axis=0)
    count, columns = np.isfinite(table).sum(axis=0), np.arange(table.shape[1])
    return (table[(count - 1) // 2, columns] + table[count // 2, columns]) / 2


def running_median(values: np.ndarray, half: int) -> np.ndarray:
    """The median of the `half` values on each side and the value itself; NaN where all are gaps.

    In a wide window, which would be slow, the medians of short blocks stand in for their values.
    """
    if half >= 2 * MOST_BLOCKS:
        block = half // MOST_BLOCKS
        padded = np.append(values, np.full(-len(values) % block, np.nan))
        medians = column_medians(padded.reshape(-1, block).T)
        return np.repeat(running_median(medians, half // block), block)[: len(values)]
    if len(values) < 1000 + 8 * half or np.isnan(values).any():
        return _rolling_median(values, half)
    from scipy import ndimage  # here, because the daily run uses this module and needs no running median

    medians = ndimage.median_filter(values, 2 * half + 1)  # far quicker, but it knows no gaps and pads the ends
    ends = _rolling_median(np.concatenate([values[: 2 * half], values[len(values) - 2 * half :]]), half)
    medians[:half], medians[len(values) - half :] = ends[:half], ends[3 * half :]
    return medians


def _rolling_median(values: np.ndarray, half: int) -> np.ndarray:
    return pd.Series(values).rolling(2 * half + 1, center=True, min_periods=1).median().to_numpy(copy=True)


def running_sum(values: np.ndarray, half: int) -> np.ndarray:
    """Down the first axis, over the `half` rows on each side and the row itself."""
    half = min(half, len(values))
    totals = np.cumsum(values, axis=0)
    before = np.zeros((half + 1, *values.shape[1:]), totals.dtype)
    padded = np.concatenate([before, totals, np.repeat(totals[-1:], half, axis=0)])
    return padded[2 * half + 1 :] - padded[: len(values)]


def runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of True starts, and where it has ended (exclusive)."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]
