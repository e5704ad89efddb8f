"""Feature attribution: what each topic adds to a row's log odds, and the largest of these in words."""

import numpy as np

from risk.controls.scoring.columns import FeatureColumn
from risk.controls.scoring.features import Feature
from risk.controls.scoring.model import BLANK, Model

ORDINARY_ROWS = 8  # the background rows in which a feature's effect is measured
MOST_CLEAN_ROWS = 2_000  # that show what is usual
CLOSELY_EXPLAINED = 2_000  # of the highest rows of each model
MOST_REASONS = 3
LEAST_RISE = 0.4  # log odds (1.5 times): the least rise of a row with reasons, and of each reason after the first
LEAST_SHARE = 0.15  # of the first reason's effect
ROWS_AT_A_TIME = 65_536
NO_REASON = "nothing stands out"


def category_feature(column: FeatureColumn) -> Feature:
    """The words for a category's rate of positives, which each model works out from its own rows."""

    def words(at: np.ndarray) -> list[str]:
        return [f"{column.name} is {text}, where inspections found more" for text in column.texts(at)]

    return Feature(column.name, np.zeros(len(column.values), np.int8), words)


def explain(
    model: Model, features: list[Feature], positions: np.ndarray, log_odds: np.ndarray
) -> tuple[np.ndarray, dict[str, float]]:
    """The reasons of the rows at `positions`, and for each topic the sum of what it adds to those that have any.

    A feature's effect is what its value adds when put into ordinary rows: those that were inspected and passed.
    For the highest rows, that is averaged with what the row loses when the value is made ordinary, which catches
    features that act together. The mean of the two is the Shapley value where no more than two features interact.
    """
    passed = model.training.inspected[model.training.labels == 0]
    if not (len(passed) and features):  # as in an early period
        return np.full(len(positions), NO_REASON, object), {}
    clean = model.inputs(passed[:: len(passed) // MOST_CLEAN_ROWS + 1])
    clean_odds = model.log_odds(clean)
    spaced = ((np.arange(ORDINARY_ROWS) + 0.5) * len(clean) / ORDINARY_ROWS).astype(int)
    ordinary = clean[np.argsort(clean_odds, kind="stable")[spaced]]
    highest = np.argsort(-log_odds, kind="stable")[: np.sum(log_odds > np.quantile(clean_odds, 0.75) + LEAST_RISE)]
    inputs = model.inputs(positions[highest])
    alone = _effects_alone(model, ordinary, np.vstack([clean, inputs]))
    usual = np.array([_usual_bin(effects, bins) for effects, bins in zip(alone, clean.T, strict=True)])
    alone -= alone[np.arange(len(usual)), usual][:, None]
    topics = list(dict.fromkeys(feature.topic for feature in features))
    members = [np.flatnonzero([feature.topic == topic for feature in features]) for topic in topics]
    reasons, weights = np.full(len(positions), NO_REASON, object), np.zeros(len(topics))
    for start in range(0, len(highest), ROWS_AT_A_TIME):
        rows, bins = highest[start : start + ROWS_AT_A_TIME], inputs[start : start + ROWS_AT_A_TIME]
        by_feature = np.take_along_axis(alone, bins.T, axis=1)
        effects = np.array([by_feature[own].sum(axis=0) for own in members])
        if not start:
            close = slice(CLOSELY_EXPLAINED)
            without = np.repeat(bins[None, close], len(topics), axis=0)
            for trial, own in zip(without, members, strict=True):
                trial[:, own] = usual[own]
            lost = log_odds[rows[close]] - model.log_odds(np.vstack(list(without))).reshape(len(topics), -1)
            effects[:, close] = (effects[:, close] + lost) / 2
        weights += effects.clip(min=0).sum(axis=1)
        reasons[rows] = _worded([features[own[0]] for own in members], effects, positions[rows])
    return reasons, dict(zip(topics, weights, strict=True))


def _effects_alone(model: Model, ordinary: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """For each feature and each of its bins that occurs, the mean log odds of the ordinary rows when given it."""
    occurs = np.array([np.bincount(bins, minlength=BLANK + 1) > 0 for bins in inputs.T])
    feature, value = np.nonzero(occurs)
    trials = np.repeat(ordinary[None], len(feature), axis=0)
    trials[np.arange(len(feature)), :, feature] = value[:, None]
    effects = np.zeros(occurs.shape, np.float32)
    effects[occurs] = model.log_odds(trials.reshape(-1, inputs.shape[1])).reshape(len(feature), -1).mean(axis=1)
    return effects


def _usual_bin(effects: np.ndarray, bins: np.ndarray) -> int:
    """The bin whose effect is the median over the rows, so that what most rows have is never a reason."""
    order = np.argsort(effects, kind="stable")
    rows = np.cumsum(np.bincount(bins, minlength=BLANK + 1)[order])
    return int(order[np.searchsorted(rows, len(bins) / 2)])


def _worded(topics: list[Feature], effects: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Each row's reasons as one text. `effects` has a row for each topic, and is overwritten."""
    reasons, rows = np.full(len(positions), "many small things together", object), np.arange(len(positions))
    for effect, topic in zip(effects, topics, strict=True):
        if topic.is_usual is not None:
            effect[topic.is_usual[positions]] = 0
    subjects = np.array([topic.subject or topic.topic for topic in topics])
    for subject in np.unique(subjects):  # its strongest topic speaks for it, with the effect of them all
        own = np.flatnonzero(subjects == subject)
        strongest, total = own[effects[own].argmax(axis=0)], effects[own].sum(axis=0)
        effects[own] = -np.inf
        effects[strongest, rows] = total
    least = np.maximum(LEAST_RISE, LEAST_SHARE * effects.max(axis=0))
    for place in range(MOST_REASONS):
        best = effects[:, rows].argmax(axis=0)
        counts = effects[best, rows] >= (least[rows] if place else LEAST_RISE / 4)
        rows, best = rows[counts], best[counts]
        effects[best, rows] = -np.inf
        for topic in np.unique(best):
            feature, own = topics[topic], rows[best == topic]
            is_known = ~np.isnan(feature.values[positions[own]])
            words = np.full(len(own), feature.blank, object)
            words[is_known] = list(feature.words(positions[own[is_known]]))
            if place:
                is_new = is_known | np.array([new not in old for new, old in zip(words, reasons[own], strict=True)])
                own, words = own[is_new], reasons[own[is_new]] + "; " + words[is_new]
            reasons[own] = words
    return reasons
