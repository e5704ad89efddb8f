"""FRTB's sensitivities-based method (SBM): each book's capital from its sensitivities, and its Euler allocation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from risk.book import BookTree
from risk.kernel.arrays import Array, Indices
from scenarios.capital.aggregation import Charge, curvature_charge, delta_or_vega_charge
from scenarios.capital.correlations import (
    SCENARIOS,
    RegulatoryFactors,
    across_buckets,
    buckets_of,
    in_scenario,
    risk_weights,
    within_bucket,
)
from scenarios.capital.residual import COLUMNS, add_on_by_book, add_on_by_trade
from scenarios.capital.rules import CURVATURE, CURVATURE_DOWN, CURVATURE_UP, DELTA, RISK_CLASSES, VEGA, CapitalRules

# The columns that name a regulatory risk factor in a table of sensitivities.
FACTOR = ["risk_class", "measure", "name", "bucket", "tenor", "curve", "underlying_tenor"]
PART = ["book", "risk_class", "measure", "bucket"]
RESIDUAL = {"risk_class": "residual", "measure": "add_on", "bucket": ""}


class ClassCharges(NamedTuple):
    """The charges of one risk class and measure. `columns` are its factors' places; for curvature, up then down."""

    risk_class: str
    measure: str
    columns: Indices
    weights: Array
    buckets: NDArray[Any]
    bucket_of: Indices
    charges: list[Charge]  # by scenario


@dataclass(frozen=True, eq=False)
class Capital:
    """The capital of every level of the book tree, each on its own.

    `sensitivities` has `book`, `amount` and the columns of `FACTOR`, with both sides of each curvature. `residual` has
    a row for each trade with residual risk. Arrays have one entry for each of `tree.nodes`.
    """

    sensitivities: pd.DataFrame
    residual: pd.DataFrame
    tree: BookTree
    rules: CapitalRules

    @classmethod
    def of(
        cls,
        sensitivities: pd.DataFrame,
        rules: CapitalRules,
        residual: pd.DataFrame | None = None,
        books: Sequence[str] = (),
    ) -> "Capital":
        """`books` are listed even if they have no risk."""
        residual = pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS) if residual is None else residual
        leaves = sorted({*books, *sensitivities["book"].unique(), *residual["book"].unique()})
        return cls(sensitivities, residual, BookTree(leaves), rules)

    @cached_property
    def _factor_of(self) -> Indices:
        return self.sensitivities.groupby(FACTOR, dropna=False, sort=False).ngroup().to_numpy()

    @cached_property
    def _factors(self) -> pd.DataFrame:
        firsts = np.flatnonzero(~pd.Series(self._factor_of).duplicated())
        table = self.sensitivities[FACTOR].iloc[firsts].set_axis(self._factor_of[firsts]).sort_index()
        return table.astype({column: "str" for column in FACTOR if "tenor" not in column})

    @cached_property
    def _by_leaf(self) -> sparse.csr_array:
        cells = pd.Index(self.tree.leaves).get_indexer(self.sensitivities["book"]), self._factor_of
        shape = len(self.tree.leaves), len(self._factors)
        return sparse.csr_array((self.sensitivities["amount"].to_numpy(float), cells), shape=shape)

    @cached_property
    def _net(self) -> Array:
        return (self.tree.membership @ self._by_leaf).toarray()

    @cached_property
    def _blocks(self) -> list[ClassCharges]:
        return [block for risk_class in RISK_CLASSES for block in self._blocks_of(risk_class)]

    def _blocks_of(self, risk_class: str) -> Iterator[ClassCharges]:
        own, rules = self._factors[self._factors["risk_class"] == risk_class].sort_values(FACTOR), self.rules
        for measure, sides in ((DELTA, [DELTA]), (VEGA, [VEGA]), (CURVATURE, [CURVATURE_UP, CURVATURE_DOWN])):
            tables = [own[own["measure"] == side] for side in sides]
            if tables[0].empty:
                continue
            factors = RegulatoryFactors.of(tables[0])
            weights = risk_weights(risk_class, measure, factors, rules)
            names, bucket_of = np.unique(buckets_of(risk_class, factors, rules), return_inverse=True)
            members = [np.flatnonzero(bucket_of == number) for number in range(len(names))]
            rhos = [within_bucket(risk_class, measure, factors.take(its), rules) for its in members]
            gamma = across_buckets(risk_class, names, rules)
            weighted = [self._net[:, table.index] * weights for table in tables]
            charges = []
            for scenario in SCENARIOS:
                *scaled, across = (in_scenario(matrix, scenario, measure, rules) for matrix in (*rhos, gamma))
                buckets = list(zip(members, scaled, strict=True))
                if measure == CURVATURE:
                    charges.append(curvature_charge(weighted[0], weighted[1], buckets, across))
                else:
                    charges.append(delta_or_vega_charge(weighted[0], buckets, across))
            columns = np.concatenate([table.index for table in tables])
            weights, bucket_of = np.tile(weights, len(sides)), np.tile(bucket_of, len(sides))
            yield ClassCharges(risk_class, measure, columns, weights, names, bucket_of, charges)

    @cached_property
    def by_scenario(self) -> Array:
        """Delta, vega and curvature together, as scenarios x books."""
        values = (np.array([charge.value for charge in block.charges]) for block in self._blocks)
        return sum(values, np.zeros((len(SCENARIOS), len(self.tree.nodes))))

    @cached_property
    def binding(self) -> Indices:
        """Each book's scenario with the largest total (MAR21.7). Where all three agree it is the medium one."""
        totals, medium = self.by_scenario, SCENARIOS.index("medium")
        return np.where(totals[medium] == totals.max(axis=0), medium, totals.argmax(axis=0))

    @cached_property
    def add_on(self) -> Array:
        return add_on_by_book(self.residual, self.tree)

    @cached_property
    def total(self) -> pd.Series:
        return pd.Series(self.by_scenario.max(axis=0) + self.add_on, self.tree.nodes)

    def _when_binding(self, by_scenario: Sequence[Array]) -> Array:
        """Each book's entry under its binding correlation scenario."""
        return np.array(by_scenario)[self.binding, np.arange(len(self.tree.nodes))]

    @cached_property
    def _slopes(self) -> Array:
        """The rise in each book's capital for a unit more of each sensitivity, as books x factors."""
        slopes = np.zeros(self._net.shape)
        for block in self._blocks:
            slopes[:, block.columns] = self._when_binding([charge.slopes for charge in block.charges]) * block.weights
        return slopes

    def scenario_table(self) -> pd.DataFrame:
        """The table `capital`."""
        index = pd.MultiIndex.from_product([self.tree.nodes, SCENARIOS], names=["book", "scenario"])
        return pd.DataFrame({"value": self.by_scenario.T.ravel()}, index).reset_index()

    def book_table(self) -> pd.DataFrame:
        """The table `capital_books`. `contribution` is the book's part of the firm's capital."""
        measures = {measure: np.zeros(len(self.tree.nodes)) for measure in (DELTA, VEGA, CURVATURE)}
        for block in self._blocks:
            measures[block.measure] += self._when_binding([charge.value for charge in block.charges])
        leaves = pd.Index(self.tree.leaves).get_indexer(self.residual["book"])
        add_ons = np.bincount(leaves, add_on_by_trade(self.residual), len(self.tree.leaves))
        return pd.DataFrame(
            {
                "book": self.tree.nodes,
                "scenario": np.array(SCENARIOS)[self.binding],
                **measures,
                "add_on": self.add_on,
                "capital": self.total.to_numpy(),
                "rwa": self.rules.parameters.rwa_multiple * self.total.to_numpy(),
                "contribution": self._net @ self._slopes[0] + self.tree.roll_up(add_ons),
            }
        )

    def class_table(self) -> pd.DataFrame:
        """The table `capital_classes`: each class and measure that a book has, in the three scenarios."""
        tables = [
            pd.DataFrame(
                {"book": self.tree.nodes, "risk_class": block.risk_class, "measure": block.measure}
                | {scenario: charge.value for scenario, charge in zip(SCENARIOS, block.charges, strict=True)}
                | {"value": self._when_binding([charge.value for charge in block.charges])}
            )[self._net[:, block.columns].any(axis=1)]
            for block in self._blocks
        ]
        return self._with_add_on(tables, PART[:-1], [*SCENARIOS, "value"])

    def bucket_table(self) -> pd.DataFrame:
        """The table `capital_buckets`: K_b as `standalone`, and the `contribution` to that book's capital."""
        tables, parts = [], self._net * self._slopes
        for block in self._blocks:
            in_bucket = np.eye(len(block.buckets))[block.bucket_of]
            nodes, buckets = np.nonzero((self._net[:, block.columns] != 0) @ in_bucket)
            alone = self._when_binding([charge.by_bucket for charge in block.charges])
            columns = {
                "book": np.array(self.tree.nodes, object)[nodes],
                "risk_class": block.risk_class,
                "measure": block.measure,
                "bucket": block.buckets[buckets],
                "standalone": alone[nodes, buckets],
                "contribution": (parts[:, block.columns] @ in_bucket)[nodes, buckets],
            }
            tables.append(pd.DataFrame(columns, nodes))
        return self._with_add_on(tables, PART, ["standalone", "contribution"])

    def _with_add_on(self, tables: list[pd.DataFrame], keys: list[str], figures: list[str]) -> pd.DataFrame:
        """Join tables that are indexed by the books' places, book by book, with each book's add-on last."""
        add_on = pd.DataFrame({"book": self.tree.nodes, **RESIDUAL, **dict.fromkeys(figures, self.add_on)})
        table = pd.concat([*tables, add_on[self.add_on > 0]])[[*keys, *figures]].sort_index(kind="stable")
        return table.astype(dict.fromkeys(keys, "str")).reset_index(drop=True)

    def sensitivity_table(self) -> pd.DataFrame:
        """The table `capital_sensitivities`: the net amounts of each book that holds trades, and of no level above."""
        cells = self._by_leaf.tocoo()
        order = np.lexsort((self._factors.sort_values(FACTOR).index.argsort()[cells.col], cells.row))
        table = self._factors.iloc[cells.col[order]].reset_index(drop=True)
        table.insert(0, "book", pd.array(self.tree.leaves, "str").take(cells.row[order]))
        return table.assign(amount=cells.data[order], currency=self.rules.currency)

    def contributions(self) -> Array:
        """Each row of `sensitivities` as its part of the firm's capital."""
        return self.sensitivities["amount"].to_numpy() * self._slopes[0, self._factor_of]
