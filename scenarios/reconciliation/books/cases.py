"""Find the cause of breaks in VaR, ES or P&L vectors.

A vendor uses one method for all its books, so the evidence for a cause is added up over all of them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.book import TOTAL
from risk.kernel.arrays import Array, Mask
from risk.problems import InputError
from scenarios.reconciliation.books.recipes import MethodChoice, PnlVectors, Recipe, altered, burden, candidates
from scenarios.reconciliation.profile import VendorProfile
from scenarios.reconciliation.trades.comparison import EXACT, log_odds
from scenarios.reconciliation.trades.verdict import CLASH, RIVAL
from scenarios.reconciliation.trades.wording import JOINT, MOST_RIVALS, WORTH_A_HINT
from scenarios.var.measures import NORMAL_WIDTH, Losses

PLURALS = {"var": "VaRs", "es": "ES figures", "pnl": "P&Ls"}
VECTOR_SHARE = 0.5  # of a vector's breaks, which a cause must close
GROUP_SHARE = 0.7  # of the figures that it changes, which a cause must close to be called systematic


class RecipeFit(NamedTuple):
    """Our figures under some method choices: which breaks they close, and which matches they spoil."""

    chosen: tuple[MethodChoice, ...]
    value: Array
    closes: Mask  # of the breaks
    evidence: Array
    clashes: Mask


@dataclass(eq=False)
class Case(ABC):
    """A set of the vendor's figures that share a method and a horizon, and so are explained together.

    `errors` are the standard errors of simulated values, indexed by the `group` of each row.
    """

    vectors: PnlVectors
    rows: pd.DataFrame
    profile: VendorProfile
    errors: Array
    offered: dict[str, MethodChoice]
    systematic: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        rows = self.rows
        self.vendor, self.rounding, self.group = (rows[name].to_numpy() for name in ("vendor", "rounding", "group"))
        self.of_measure: dict[Any, Mask] = {
            name: (rows["measure"] == name).to_numpy() for name in rows["measure"].unique()
        }
        method, horizon, ours = rows["method"].iloc[0], int(rows["horizon"].iloc[0]), self.vectors.settings
        self.recipe = Recipe(method, ours.window, horizon, ours.scaling, ours.quantile, ours.shortfall)
        self.given = {
            name: [self.offered[key] for key in self.profile.var_conventions.get(name, ())] for name in self.of_measure
        }
        self.absolute, self.relative = np.array([*map(self.profile.tolerance, self.of_measure)]).T @ np.array(
            [*self.of_measure.values()]
        )
        self.error = self.errors[self.group]

    @abstractmethod
    def figures(self, recipe: Recipe, which: Mask) -> Array:
        """Our figures for these rows, which all have the same measure."""

    @abstractmethod
    def weighed(self, closes: Mask, evidence: Array, broken: Mask) -> tuple[Mask, Array]:
        """Which of the breaks that a cause closes count as evidence for it, and how much each gives."""

    def size(self, value: Array) -> Array:
        return np.abs(value)

    def under(self, chosen: Sequence[MethodChoice]) -> tuple[Array, Array]:
        """Our figures when these method choices are made, and their tolerances."""
        value, times = np.zeros((2, len(self.vendor)))
        for name, which in self.of_measure.items():
            recipe = altered(
                self.recipe, [*self.given[name], *(choice for choice in chosen if name in choice.measures)]
            )
            times[which] = recipe.times * math.sqrt(recipe.root_days)
            value[which] = self.figures(recipe, which) * times[which]
        return value, self.rounding + np.abs(times) * (self.absolute + self.error) + self.relative * self.size(value)

    def table(self) -> pd.DataFrame:
        """The rows of the reconciliation, each with its status and cause."""
        self.ours, tolerance = self.under(())
        matched = np.abs(self.vendor - self.ours) <= tolerance
        broken = ~matched & ~np.isnan(self.ours)
        found: dict[str, Any] = {
            name: np.full(len(broken), "", object) for name in ("cause", "evidence", "rivals", "hint")
        }
        found["recomputed"], left, fits = np.full(len(broken), np.nan), broken.copy(), list[RecipeFit]()
        relevant = [choice for choice in self.offered.values() if set(choice.measures) & set(self.of_measure)]
        for costly in (False, True):
            for chosen in candidates(self.recipe, relevant, costly=costly) if left.any() else ():
                with suppress(InputError):  # such as a window that is longer than the history
                    fits += self._fit(chosen, matched, broken)
            # Causes that need a revaluation compete with all others, unless those have explained everything.
            left = broken.copy()
            verdicts = self._verdicts(fits, left)
        for fit, cells, rivals in verdicts:
            self._name(fit, cells, rivals, broken, tolerance, found)
        for fit in sorted(fits, key=lambda fit: -burden(fit.chosen)):
            if len(fit.chosen) == 1 or {choice.slot for choice in fit.chosen} == {"window", "rule"}:
                found["hint"][left & fit.closes & (fit.evidence > WORTH_A_HINT)] = (
                    f"would close with {JOINT.join(choice.words for choice in fit.chosen)}, but nothing confirms it"
                )
        status = np.select([matched, np.isnan(self.ours), left], ["match", "missing_ours", "break"], "explained")
        conventions = {name: JOINT.join(choice.words for choice in given) for name, given in self.given.items()}
        scales = {name: abs(altered(self.recipe, given).times) for name, given in self.given.items()}
        at_stake = np.where(matched, 0.0, np.abs(self.vendor - self.ours) / self.rows["measure"].map(scales))
        return self.rows.assign(
            ours=self.ours, tolerance=tolerance, status=status, at_stake=at_stake, **found,
            convention=self.rows["measure"].map(conventions),
        )  # fmt: skip

    def _fit(self, chosen: tuple[MethodChoice, ...], matched: Mask, broken: Mask) -> list[RecipeFit]:
        value, tolerance = self.under(chosen)
        left = np.abs(value - self.vendor)
        if not (closes := (left <= tolerance) & broken).any():
            return []
        width = np.abs(self.vendor - self.ours)
        for choice in chosen if len(chosen) > 1 else ():
            if "times" in choice.changes:  # what a unit alone achieves is no evidence for its partner
                width = np.minimum(
                    width, np.abs(self.vendor - self.ours * choice.changes["times"]) * math.exp(choice.burden / 2)
                )
        evidence = log_odds(np.minimum(width, np.abs(self.vendor)), left, self.rounding + EXACT * np.abs(value))
        return [RecipeFit(chosen, value, *self.weighed(closes, evidence, broken), matched & ~(left <= tolerance))]

    def _verdicts(self, fits: list[RecipeFit], left: Mask) -> list[tuple[RecipeFit, Mask, list[RecipeFit]]]:
        """Choose the best cause, then the best for the breaks that remain, and so on.

        The breaks that get explained are cleared from `left`.
        """
        verdicts = []
        while fits and left.any():
            scores = np.array(
                [fit.evidence[fit.closes & left].sum() - burden(fit.chosen) - CLASH * fit.clashes.any() for fit in fits]
            )
            best = fits[scores.argmax()]
            if scores.max() <= 0:
                break
            cells = best.closes & left
            level = (fits[n] for n in np.argsort(-scores, kind="stable") if scores[n] >= scores.max() - RIVAL)
            verdicts.append((best, cells, [fit for fit in level if fit is not best and fit.closes[cells].all()]))
            left &= ~cells
        return verdicts

    def _name(
        self,
        fit: RecipeFit,
        cells: Mask,
        rivals: list[RecipeFit],
        broken: Mask,
        tolerance: Array,
        found: dict[str, Any],
    ) -> None:
        """Write a verdict into `found`, and list its choices as systematic if they hold for a whole measure."""
        words = np.full(len(cells), "", object)
        for choice in fit.chosen:
            without = self.ours if len(fit.chosen) == 1 else np.full(len(cells), np.nan)
            with suppress(InputError):
                without = self.under([other for other in fit.chosen if other is not choice])[0]
            needed = cells & ~(np.abs(without - fit.value) <= EXACT * np.abs(fit.value))
            words[needed] += np.where(words[needed] == "", "", JOINT).astype(object) + choice.words
            changed = (~(np.abs(self.ours - fit.value) <= tolerance) & broken) | fit.clashes
            measures = [
                name
                for name, which in self.of_measure.items()
                if (needed & which).any() and (cells & which).sum() >= GROUP_SHARE * (changed & which).sum()
            ]
            if measures and not fit.clashes.any():
                others = sorted(
                    {other.words for rival in rivals for other in rival.chosen if other.slot == choice.slot}
                    - {choice.words}
                )
                things = ", ".join(PLURALS[name] for name in measures)
                statement = f"{choice.words}: all {needed.sum():,} {things} that it changes"
                self.systematic.append(
                    {
                        "statement": statement,
                        "cause": choice.words,
                        "rivals": others,
                        "var_convention": {"key": choice.key, "measures": measures},
                    }
                )
        found["cause"][cells], found["recomputed"][cells] = words[cells], fit.value[cells]
        found["evidence"][cells] = (
            f"closes {cells.sum():,} figures" if cells.sum() > 1 else "closes the break too nearly for chance"
        )
        found["rivals"][cells] = "; ".join(
            JOINT.join(choice.words for choice in rival.chosen) for rival in rivals[:MOST_RIVALS]
        )


class FigureCase(Case):
    """A case whose figures are VaR and ES."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.levels, self._losses = self.rows["confidence"].to_numpy(), dict[Any, Losses]()
        if self.recipe.method == "monte_carlo":  # the vendor draws other scenarios
            plan, pnl = self.vectors.planned(self.recipe)
            distribution = plan.distribution(pnl, self.vectors.book.tree.nodes)
            for (measure, level), rows in self.rows.groupby(["measure", "confidence"]).indices.items():
                lower, upper = distribution.interval(measure, level)
                one_day = (upper - lower)[self.group[rows]] / (2 * NORMAL_WIDTH)
                error = one_day * math.sqrt(self.recipe.horizon / self.recipe.days)
                self.error[rows] += self.profile.standard_errors * error

    def figures(self, recipe: Recipe, which: Mask) -> Array:
        tree, values = self.vectors.book.tree, np.zeros(which.sum())
        measure: Any = recipe.measure or next(name for name, own in self.of_measure.items() if own is which)
        for level in np.unique(self.levels[which]):
            by_node = self._by_node(recipe, measure, recipe.confidence or float(level))
            if recipe.summed:
                by_node = tree.roll_up(by_node[pd.Index(tree.nodes).get_indexer(tree.leaves)])
            these = self.levels[which] == level
            values[these] = by_node[self.group[which][these]]
        return values * math.sqrt(recipe.horizon / recipe.days)

    def _by_node(self, recipe: Recipe, measure: Any, level: float) -> Array:
        if recipe.method != "historical":
            plan, pnl = self.vectors.planned(recipe)
            return plan.distribution(pnl, self.vectors.book.tree.nodes).value(measure, level)
        if (key := (recipe.moves, recipe.window, recipe.skip)) not in self._losses:
            self._losses[key] = Losses(self.vectors.historical(recipe)[1])
        losses, rules = self._losses[key], dict[str, Any](var=recipe.quantile, es=recipe.shortfall)
        tail = (losses.var_tail if measure == "var" else losses.es_tail)(level, rules[measure])
        return losses.mean_over(tail) + (losses.pnl.mean(axis=0) if recipe.centred else 0.0)

    def weighed(self, closes: Mask, evidence: Array, broken: Mask) -> tuple[Mask, Array]:
        """Count a repeated figure once: a book with a single sub-book has the same figure as that sub-book."""
        return closes, evidence * ~pd.Index(self.vendor).duplicated()


class VectorCase(Case):
    """A case whose figures are P&L by scenario.

    A scenario is identified by the last day of its move, or by its number counted from the oldest.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.codes, labels = pd.factorize(self.rows["scenario"])
        self.labels, self.numbers = labels, pd.to_numeric(labels, errors="coerce").to_numpy(float)
        self.is_numbered = bool(np.all(self.numbers < 1e7))

    def _vectors(self, recipe: Recipe) -> tuple[pd.Index, Array]:
        if recipe.method == "historical":
            labels, pnl = self.vectors.historical(recipe)
        else:
            plan, pnl = self.vectors.planned(recipe)
            labels, pnl = plan.scenarios.labels[plan.rows(TOTAL)], pnl[plan.rows(TOTAL)]
        return labels.astype("str"), pnl - pnl.mean(axis=0) * recipe.centred

    def figures(self, recipe: Recipe, which: Mask) -> Array:
        labels, pnl = self._vectors(recipe)
        if self.is_numbered:
            place = (self.numbers - (self.numbers.min() > 0)).astype(int)
            place = len(pnl) - 1 - place if recipe.newest_first else place
        else:
            place = labels.get_indexer(self.labels)
        place = np.where((place >= 0) & (place < len(pnl)), place + recipe.label_shift, -1)
        padded = np.vstack([pnl, np.full(pnl.shape[1], np.nan)])
        return padded[place[self.codes], self.group]

    def size(self, value: Array) -> Array:
        """The size to which the relative tolerance applies. For a P&L near zero it is that of the whole vector."""
        known = ~np.isnan(value)
        squares, counts = np.bincount(self.group, np.where(known, value, 0.0) ** 2), np.bincount(self.group, known)
        return np.maximum(np.abs(value), np.sqrt(squares / np.maximum(counts, 1))[self.group])

    def weighed(self, closes: Mask, evidence: Array, broken: Mask) -> tuple[Mask, Array]:
        closed, breaks = np.bincount(self.group, closes), np.bincount(self.group, broken)
        return closes & ((closed >= VECTOR_SHARE * breaks) & (closed > 2))[self.group], evidence

    def table(self) -> pd.DataFrame:
        """The rows of the reconciliation, with further rows for our scenarios that the vendor lacks."""
        table = super().table()
        recipe = altered(self.recipe, self.given["pnl"])
        labels, pnl = self._vectors(replace(recipe, label_shift=0))
        if self.is_numbered:
            return table
        lacking, place = np.zeros(pnl.shape, bool), labels.get_indexer(self.labels)[self.codes]
        lacking[:, self.group] = True
        lacking[place[place >= 0], self.group[place >= 0]] = False
        scenario, group = np.nonzero(lacking)
        kept = ["trade_id", "book", "measure", "method", "horizon", "group"]
        more = self.rows[kept].drop_duplicates("group").set_index("group").loc[group]
        more = more.assign(
            scenario=labels[scenario],
            ours=pnl[scenario, group] * recipe.times,
            status="missing_vendor",
            at_stake=np.abs(pnl[scenario, group]),
        )
        return pd.concat([table, more], ignore_index=True)
