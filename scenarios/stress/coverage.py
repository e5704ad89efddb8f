"""How much of each book's risk the scenarios move, and what they miss."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import sparse

from risk.kernel.arrays import Array
from risk.market.factors import factor
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.layout import Layout, Missing
from risk.market.market import junior_currency
from scenarios.stress.by_factor import remembered
from scenarios.stress.holdings import anchor_currency
from scenarios.stress.plan import ALL_AT_ONCE, StressPlan
from scenarios.stress.risks import risk_by_factor
from scenarios.stress.shocks import spot_legs

NO_MOVE = 1e-10
NO_OWN_SCENARIO = "no scenario of its own"


class Coverage:
    """Which risk factors each stress scenario moves, and so which of a book's risks go untested.

    `moved`, `own` and `lacking` are scenarios x factors, and `applies` is books x scenarios. `own` marks the factors
    that a scenario is aimed at, as opposed to those that only move along with another underlying. A replay that was
    skipped has a row too, as every factor that it lacks is a gap.
    """

    def __init__(self, tables: Mapping[str, pd.DataFrame], history: History, plan: StressPlan) -> None:
        risks, scenarios = risk_by_factor(tables, history.today), [*plan.scenarios, *plan.skipped]
        (rows, self.books), (columns, self.factors) = pd.factorize(risks["book"]), pd.factorize(risks["factor"])
        shape = len(self.books), len(self.factors)
        self.risks = sparse.csr_array((risks["risk"].to_numpy(float), (rows, columns)), shape=shape)
        self.totals = self.risks.sum(axis=1)
        self.scenarios = pd.Index([scenario.name for scenario in scenarios], dtype="str")
        self.families, self._plan = plan.families, plan

        layout, fixed = history.layout, list(history.quotes.fixed)
        moves, unknown = np.zeros((2, len(scenarios), len(layout.names)))
        for row, scenario in enumerate(scenarios):
            moves[row, [layout.position[name] for name in scenario.moves]] = list(scenario.moves.values())
            if scenario.family == "replay":
                unknown[row, [layout.position[name] for name in (*scenario.unknown, *fixed)]] = 1.0
        names = self.factors.tolist()
        made_of, juniors = (_as_matrix(layout, each(history, names)) for each in (_each_made_of, _junior_moves))
        self.lacking = unknown @ abs(made_of) > 0
        self.moved = (np.abs(moves @ made_of) > NO_MOVE) & ~self.lacking
        self.own = self.moved & (np.abs(moves @ juniors) > NO_MOVE)
        subjects = _subjects(layout, names)
        for row, scenario in enumerate(scenarios):
            if scenario.follows:
                self.own[row] &= np.isin(subjects, _aims(layout, scenario.follows))
        applies = [plan.applies(name, self.books) for name in self.scenarios]
        self.applies = np.array(applies, bool).reshape(len(scenarios), len(self.books)).T

    def unmoved_shares(self, stress: pd.DataFrame) -> Array:
        """The share of the book's risk that stays unmoved, for each row of the table `stress`; zero without risk."""
        alone = self.scenarios.isin([extreme.name for extreme in self._plan.extremes])
        at_once = self.risks.multiply(~(self.applies[:, alone] @ self.moved[alone])).sum(axis=1)
        shares = np.column_stack([self.risks @ ~self.moved.T, at_once]) / self.totals[:, None]
        names = [*self.scenarios, ALL_AT_ONCE]
        columns = stress["scenario"].map({name: column for column, name in enumerate(names)}).to_numpy(int)
        return np.vstack([shares.clip(max=1), np.zeros(len(names))])[self.books.get_indexer(stress["book"]), columns]

    def gaps(self, book: str, scenarios: Collection[str]) -> pd.DataFrame:
        """The book's factors that none of these scenarios aims at, or that lack a replay among them."""
        chosen = self.scenarios.isin(scenarios)
        if ALL_AT_ONCE in scenarios and self._plan.applies(ALL_AT_ONCE, [book])[0]:
            chosen |= self.scenarios.isin([extreme.name for extreme in self._plan.extremes])
        return self._gaps(np.flatnonzero(self.books == book), chosen)

    def gap_table(self) -> pd.DataFrame:
        """The table `stress_gaps`: every book's gaps under all the scenarios."""
        return self._gaps(np.arange(len(self.books)), np.ones(len(self.scenarios), bool))

    def _gaps(self, books: np.ndarray, chosen: np.ndarray) -> pd.DataFrame:
        cells, lacking = self.risks[books].tocoo(), self.lacking[chosen]
        is_owned = (self.applies[books].astype(np.float32) * chosen @ self.own)[cells.row, cells.col] > 0
        replays, lacks = self.scenarios[chosen].to_numpy(), lacking.any(axis=0)
        causes = np.full(len(self.factors), NO_OWN_SCENARIO, object)
        causes[lacks] = [f"no history in {', '.join(replays[column])}" for column in lacking.T[lacks]]
        kept = np.flatnonzero(~is_owned | lacks[cells.col])
        kept = kept[np.lexsort((-cells.data[kept], cells.row[kept]))]
        rows, columns, risks = books[cells.row[kept]], cells.col[kept], cells.data[kept]
        table = pd.DataFrame({"book": self.books[rows], "factor": self.factors[columns]}, dtype="str")
        return table.assign(risk=risks, share=risks / self.totals[rows], cause=pd.array(causes[columns], dtype="str"))


def _made_of(history: History, name: str) -> Mapping[str, int]:
    """The market factors whose moves, times these powers, add up to this factor's."""
    return spot_legs(history.today, name[3:]) if Kind.FX_SPOT.includes(name) else {name: 1}


def _junior_move(history: History, name: str) -> Mapping[str, int]:
    """The move of a pair's junior currency against USD. A fall of the euro moves EURMXN, but is no test of the peso."""
    with suppress(Missing):  # no spot rate links it to USD
        if Kind.FX_SPOT.includes(name):
            return spot_legs(history.today, junior_currency(name[3:]) + anchor_currency(history.layout))
    return _made_of(history, name)


def _as_matrix(layout: Layout, columns: Iterable[Mapping[str, int]]) -> sparse.csc_array:
    """A sparse matrix of the market's factors x these weighted sums of them."""
    sums = list(columns)
    rows = np.array([layout.position[name] for terms in sums for name in terms], int)
    weights = np.array([weight for terms in sums for weight in terms.values()], float)
    return sparse.csc_array((weights, rows, np.cumsum([0, *map(len, sums)])), shape=(len(layout.names), len(sums)))


def _subject(layout: Layout, name: str) -> str:
    """The currency or commodity whose tail a factor belongs to. Curves are told apart, as a pair has two."""
    kind, subject = factor(name)[:2]
    if kind == Kind.FORWARD_POINTS:
        kind, subject = Kind.RATE, next(code for code, pair in layout.implied.items() if pair == subject)
    if kind == Kind.RATE:
        return Kind.RATE.factor(subject)
    return junior_currency(subject) if layout.conventions.is_pair(subject) else subject


_each_made_of, _junior_moves, _subjects = remembered(_made_of), remembered(_junior_move), remembered(_subject)


def _aims(layout: Layout, underlying: str) -> list[str]:
    """The currencies, commodity and curves at which an underlying's joint scenarios are aimed."""
    if layout.conventions.is_pair(underlying):
        return [junior_currency(underlying), Kind.RATE.factor(underlying[:3]), Kind.RATE.factor(underlying[3:])]
    return [underlying, Kind.RATE.factor(layout.conventions.quote_currency(underlying))]
