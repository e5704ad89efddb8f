"""The firm's ES, split by cluster."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from risk.book import TOTAL, Book
from risk.market.history import History
from risk.market.scenario_set import ScenarioSet
from scenarios.var.attribution import CROSS_EFFECTS, NOT_ATTRIBUTED
from scenarios.var.drivers import by_owner, pnl_under
from scenarios.var.methods import Forecaster, scenario_pnl
from scenarios.var.settings import Method, VarSettings
from scenarios.var.tail_scenarios import TailScenarios


def shortfall_by_group(book: Book, history: History, settings: VarSettings, group: Mapping[str, str]) -> pd.DataFrame:
    """Each group's mean loss in the scenarios that make up ES, when only its factors move (Euler's rule).

    The last row is what joint moves add to that, so the rows add up to the ES of the daily run.
    """
    method: Method = next((one for one in settings.methods if one not in NOT_ATTRIBUTED), "historical")
    market, whole = history.today, np.zeros(len(book), np.intp)
    plan = Forecaster.of(book, history, settings).plan(method, settings.horizon[0]).of_book(TOTAL)
    level = settings.es_confidence[0]
    tail = TailScenarios.of(plan, scenario_pnl(book, market, plan.scenarios, whole), [("es", level)])
    owners = np.array([group[name] for name in tail.scenarios.factors], object)
    names = list(dict.fromkeys(owners))

    def split(factors: list[str]) -> dict[str, ScenarioSet]:
        own = tail.scenarios.only(factors)
        return by_owner(own, [group[name] for name in own.factors])

    parts = (pnl_under(book, market, names, split, len(tail.scenarios)) @ tail.weights[0]).tolist()
    total = float(tail.totals[0])
    table = pd.DataFrame(
        {
            "group": [*names, CROSS_EFFECTS],
            "factors": [*(int((owners == name).sum()) for name in names), 0],
            "component_es": [*parts, total - sum(parts)],
        }
    )
    table = pd.concat([table[:-1].sort_values("component_es", ascending=False, kind="stable"), table[-1:]])
    share = table["component_es"] / (total or np.nan)
    return table.assign(share=share, method=method, confidence=level, horizon=plan.horizon).reset_index(drop=True)
