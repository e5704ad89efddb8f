"""A market's risk factors: their own moves, which of them are too short for VaR, and proxies that a run accepts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from risk.market.dates import Days
from risk.market.factors import face_each_other, factor, tenor_order
from risk.market.history import History
from risk.market.layout import Missing
from risk.problems import InputError
from scenarios.clusters.proxies import LEAST_OWN_MOVES, Proxy, best_proxy, proxy_table
from scenarios.var.settings import VarSettings
from scenarios.var.stressed import search_start


def moves_for_var(history: History, settings: VarSettings) -> int:
    """How many daily moves the VaR methods read."""
    longer = max(settings.horizon) - 1 if settings.scaling == "overlapping" else 0
    if "stressed" not in settings.methods:
        return settings.window + longer
    searched = int((history.scenario_days >= search_start(history, settings)).sum()) - 1
    return max(settings.window + longer, settings.stressed.window + longer, searched)


@dataclass(eq=False)
class MarketFactors:
    """Every factor of a market, as it is without the config's proxies."""

    configured: History

    def __post_init__(self) -> None:
        self.history, quotes = self.configured.with_proxies({}), self.configured.quotes
        self.left_out = dict.fromkeys(quotes.fixed, "is held fixed by the config")
        self.left_out |= {name: f"has no quotes, and follows {quotes.proxies[name]}" for name in quotes.borrowed_levels}
        for name in self.history.layout.names:
            try:
                self.history.inputs(name)
            except Missing as cause:
                self.left_out[name] = str(cause)
        self.names = sorted(name for name in self.history.layout.names if name not in self.left_out)

    def days(self, moves: int) -> Days:
        return self.history.scenario_days[-moves - 1 :]

    def own_moves(self, days: Days) -> pd.DataFrame:
        """Moves between real quotes only. Bridged quotes would inflate the correlations."""
        is_quoted = self.history.quotes.table.loc[days, self.names].notna().to_numpy()
        return self.history.steps(self.names, days).where(is_quoted[1:] & is_quoted[:-1])

    def proxies(self, moves: int) -> pd.DataFrame:
        """A row for each factor quoted today whose last `moves` a run would refuse. `configured` is its proxy now.

        A configured proxy that a run accepts is measured as it is; `better` then names one with a smaller error.
        """
        days = self.days(moves)
        self.history.window([], len(days))  # refuses a market that is not daily, or has a gap throughout
        short = self._refused(self.names, days)
        wanted = sorted(name for name in short if np.isfinite(self.history.today.levels[name]))
        own = self.own_moves(days) if wanted else pd.DataFrame()
        pools = {kind: self._lenders(kind, short, days) for kind in {self._proxy_classes[name] for name in wanted}}
        found, better = {}, {}
        for name in wanted:
            pool, now = (
                self._lent_to(name, pools[self._proxy_classes[name]], days),
                self.configured.quotes.proxies.get(name),
            )
            found[name] = best = _best(name, own[name], pool)
            if now and now not in short:
                lent = pd.DataFrame({now: self.history.lent_steps(name, days, now) * _sign(name, now)})
                found[name] = _best(name, own[name], lent)._replace(proxy=now)
                if found[name].verdict == "none":
                    found[name] = found[name]._replace(verdict="untested")
                better[name] = best.proxy if best.error < found[name].error and best.proxy != now else ""
        table = proxy_table(found, own.count())
        now_used = [self.configured.quotes.proxies.get(name, "") for name in table["series"]]
        others = [better.get(name, "") for name in table["series"]]
        return table.assign(configured=pd.array(now_used, "str"), better=pd.array(others, "str"))

    @cached_property
    def _proxy_classes(self) -> dict[str, tuple[str, ...]]:
        """A proxy must be of its factor's class: a risk reversal cannot stand in for a butterfly."""
        return {n: (factor(n).risk_class, factor(n).quote[:2]) for n in self.names}

    def _refused(self, names: list[str], days: Days) -> set[str]:
        """The factors whose history a run would refuse. Few are, so they are found by bisection."""
        try:
            self.history.window(names, len(days))
        except InputError:
            half = len(names) // 2
            return self._refused(names[:half], days) | self._refused(names[half:], days) if half else set(names)
        return set()

    def _lenders(self, kind: tuple[str, ...], short: set[str], days: Days) -> pd.DataFrame:
        """The moves of the factors of this kind that it would accept as proxies."""
        names = [name for name in self.names if self._proxy_classes[name] == kind and name not in short]
        sound = [name for name in names if not self.history.bad_ticks([name], days[0], days[-1])]
        return self.history.steps(sound, days)

    def _lent_to(self, name: str, pool: pd.DataFrame, days: Days) -> pd.DataFrame:
        """The candidates' moves in this factor's kind of shock, as a run would use them, if complete."""
        is_usual = name not in self._with_other_shock
        others = [lender for lender in pool.columns if lender in self._with_other_shock or not is_usual]
        restated = {lender: self.history.lent_steps(name, days, lender) * _sign(name, lender) for lender in others}
        return pool.assign(**restated).dropna(axis=1)

    @cached_property
    def _with_other_shock(self) -> set[str]:
        return {name for name in self.names if self.history.shock_kind(name) != factor(name).default_shock}


def _sign(name: str, lender: str) -> float:
    return -1.0 if face_each_other(name, lender) else 1.0


def _best(name: str, own: pd.Series, pool: pd.DataFrame) -> Proxy:
    """The best proxy; with too few moves to tell, the nearest tenor of the same curve."""
    signs = np.array([_sign(name, lender) for lender in pool.columns])
    found = best_proxy(own.to_numpy(), pool.to_numpy(), pool.columns, signs)
    ours = factor(name)
    curve = [other for other in pool.columns if factor(other)._replace(tenor=ours.tenor) == ours]
    if own.count() >= LEAST_OWN_MOVES or not (curve := [other for other in curve if factor(other).tenor]):
        return found
    nearest = min(curve, key=lambda other: abs(_tenor_position(factor(other).tenor) - _tenor_position(ours.tenor)))
    reason = f"the nearest tenor, as its {own.count()} moves are too few to test a proxy"
    return Proxy(nearest, 1.0, verdict="untested", reason=reason)


def _tenor_position(tenor: str) -> float:
    """A number that grows with a tenor, a contract month or a place in the queue of futures."""
    if "-" in tenor:
        return float(np.datetime64(tenor, "M").astype(int))
    return float(tenor[1:] or 0) if tenor[:1] in ("M", "") else float(np.log(tenor_order(tenor)[1]))
