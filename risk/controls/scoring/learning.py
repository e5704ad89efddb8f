"""From columns and labels to a score and reasons for every row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy import special

from risk import progress
from risk.controls.scoring.audit_features import audit_features
from risk.controls.scoring.columns import FeatureColumn
from risk.controls.scoring.features import Feature, make_features
from risk.controls.scoring.folds import Blocks, Folds
from risk.controls.scoring.model import Model, Training, binned_features, calibrated_models, models_needed
from risk.controls.scoring.reasons import category_feature, explain


@dataclass(frozen=True)
class Learner:
    """A table to learn from. `labels` has NaN for rows that were not inspected, and `days` is needed only by time.

    `group` is among `columns`, but its rate of positives is no input.
    """

    columns: list[FeatureColumn]
    labels: np.ndarray
    group: FeatureColumn | None
    amount: FeatureColumn | None
    days: np.ndarray | None
    seed: int

    @cached_property
    def prepared(self) -> tuple[Training, list[Feature]]:
        """What a model learns from, and the feature behind each of its inputs."""
        columns, labels = self.columns, self.labels
        inspected = np.flatnonzero(np.isfinite(labels))
        categories = [column for column in columns if column.kind == "category"]
        party = self.group or max(categories, key=lambda column: column.levels, default=None)
        features = chain(make_features(columns, party), audit_features(columns, self.amount, party))
        made = binned_features(features, inspected)
        bins = np.array([bins for _, bins in made], np.uint8).reshape(len(made), len(labels)).T.copy()
        rated = [column for column in categories if column is not self.group]
        described = [feature for feature, _ in made] + [category_feature(column) for column in rated]
        return Training(bins, rated, inspected, labels[inspected], self.seed), described

    def held_out_scores(self, folds: Folds) -> np.ndarray:
        """For each inspected row that is measured, the score of a model that did not see its block."""
        scores = np.empty(len(self.labels))
        for learner, own, rows in self._as_known(folds):
            if own.measured[own.rows(own.splits[0][1])].all():
                for model, positions in learner._models(own, whole=False):
                    scores[rows[positions]] = special.expit(model.log_odds(model.inputs(positions)))
        return scores[np.isfinite(self.labels)][folds.measured]

    def score_all(self, folds: Folds) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Every row's `score` and `reasons`, and each topic's `weight` in the inspected rows' scores.

        The rows that were not inspected are scored by a model of all those that were.
        """
        scores, reasons, weights = np.empty(len(self.labels)), np.empty(len(self.labels), object), []
        for learner, own, rows in self._as_known(folds):
            models = learner._models(own, whole=learner is self and bool(np.isnan(self.labels).any()))
            with progress.task("Scoring and finding reasons", len(models)) as advance:
                for at, (model, positions) in enumerate(models):
                    log_odds = model.log_odds(model.inputs(positions))
                    scores[rows[positions]] = special.expit(log_odds)
                    reasons[rows[positions]], own_weights = explain(model, learner.prepared[1], positions, log_odds)
                    weights += [own_weights] * (at < len(own.splits))
                    advance()
        weight = pd.DataFrame(weights).sum().sort_values(ascending=False, kind="stable")
        topics = (weight / (weight.sum() or 1.0)).rename_axis("feature").reset_index(name="weight")
        return pd.DataFrame({"score": scores, "reasons": pd.array(reasons, "str")}), topics

    def _as_known(self, folds: Folds) -> Iterator[tuple["Learner", Folds, np.ndarray]]:
        """For each split: the table as it was known then, its folds, and its rows' positions in the whole.

        This prevents look-ahead: by time, a period's medians and counts come only from the rows up to its last day.
        """
        yield self, replace(folds, splits=folds.splits[:1]) if folds.is_forward else folds, np.arange(len(self.labels))
        for _, (period,) in folds.splits[1:] if folds.is_forward else ():
            assert self.days is not None
            rows = np.flatnonzero(self.days < folds.last_days[period] + 1)
            columns = {column.name: column.take(rows) for column in self.columns}
            group, amount = (column and columns[column.name] for column in (self.group, self.amount))
            then = Learner(list(columns.values()), self.labels[rows], group, amount, None, self.seed)
            yield then, folds.through(period), rows

    def _models(self, folds: Folds, *, whole: bool) -> list[tuple[Model, np.ndarray]]:
        """Each split's model with the positions that it scores; with `whole`, then the one for the uninspected rows."""
        training = self.prepared[0]
        wanted: list[Blocks] = [seen for seen, _ in folds.splits] + [tuple(range(folds.block.max() + 1))] * whole
        parts = [training.inspected[folds.rows(unseen)] for _, unseen in folds.splits]
        parts += [np.flatnonzero(np.isnan(self.labels))] * whole
        with progress.task("Learning from the inspected rows", len(models_needed(folds, wanted))) as advance:
            return list(zip(calibrated_models(training, folds, wanted, advance), parts, strict=True))
