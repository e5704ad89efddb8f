"""AUC, lift and calibration of scores. Labels are 1 for a positive row and 0 for a negative one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

LEARNED_AT = 3.0  # standard errors above 0.5
SHARES = np.array([0.005, 0.01, 0.02, 0.03, 0.04, *np.arange(1, 21) / 20])
SCORE_BANDS = [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1]


@dataclass(frozen=True)
class Auc:
    """The area under the ROC curve (the chance that a positive row outranks a negative one) and its 95% interval."""

    value: float
    lower: float
    upper: float
    beats_chance: bool


def _placements(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """DeLong's placement values: the share of the other class that each row is rightly ranked against."""
    codes = np.unique(scores, return_inverse=True)[1]
    negatives, positives = (np.bincount(codes, labels == label) for label in (0, 1))
    below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    return np.where(labels == 1, below[codes], above[codes])


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The area under the ROC curve; NaN without both classes."""
    return float(_placements(scores, labels)[labels == 1].mean()) if 0 < labels.sum() < len(labels) else np.nan


def auc_with_interval(scores: np.ndarray, labels: np.ndarray, units: np.ndarray) -> Auc:
    """DeLong, DeLong and Clarke-Pearson's variance (1988), or if larger that for rows clustered in `units`.

    The latter follows Obuchowski (1997). The interval is symmetric in log odds.
    """
    if np.isnan(value := auc(scores, labels)):
        return Auc(np.nan, np.nan, np.nan, False)
    positives, negatives = labels.sum(), len(labels) - labels.sum()
    influence = (_placements(scores, labels) - value) / np.where(labels == 1, positives, negatives)
    count = len(np.unique(units))
    clustered = np.sum(np.bincount(units, influence) ** 2) * count / max(count - 1, 1)
    error = np.sqrt(max(np.sum(influence**2), clustered))
    by_chance = np.sqrt((len(labels) + 1) / (12 * positives * negatives))  # Mann and Whitney's, with nothing to learn
    lower = upper = value
    if 0 < value < 1:
        half = special.ndtri(0.975) * error / (value * (1 - value))
        lower, upper = special.expit(special.logit(value) + np.array([-half, half]))
    beats_chance = value - 0.5 > LEARNED_AT * max(error, by_chance) or _covariance_beats_chance(scores, labels, units)
    return Auc(value, float(lower), float(upper), bool(beats_chance))


def _covariance_beats_chance(scores: np.ndarray, labels: np.ndarray, units: np.ndarray) -> bool:
    """Whether scores and labels go together beyond chance. A rare but sure pattern hardly moves the AUC."""
    products = (scores - scores.mean()) * (labels - labels.mean())
    clustered = np.sum(np.bincount(units, products - products.mean()) ** 2)
    variance = max(clustered, np.sum(products**2), len(labels) * scores.var() * labels.var())
    return bool(products.sum() > LEARNED_AT * np.sqrt(variance))


def lift(scores: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """What inspecting each top share of the rows would find. Rows that tie share their positives equally."""
    codes = np.unique(-scores, return_inverse=True)[1]
    seen, found = (np.append(0, np.cumsum(np.bincount(codes, weights))) for weights in (None, labels))
    rows = np.unique(np.ceil(np.round(SHARES * len(labels), 6))).astype(int)
    positives = np.interp(rows, seen, found)
    share, share_found = rows / len(labels), positives / labels.sum()
    columns = {"share": share, "rows": rows, "positives": positives, "found": share_found}
    return pd.DataFrame(columns | {"precision": positives / rows, "lift": share_found / share})


def calibration(scores: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """For each band of scores, the mean score and the share of its rows that were positive."""
    band = np.digitize(scores, SCORE_BANDS[1:-1])
    rows = pd.DataFrame({"score": scores, "label": labels}).groupby(band)
    table = rows.agg(rows=("label", "size"), score=("score", "mean"), observed=("label", "mean"))
    table.insert(0, "above", np.take(SCORE_BANDS, table.index))
    return table.reset_index(drop=True)
