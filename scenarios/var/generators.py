"""Builds scenarios from daily moves, oldest first: overlapping moves, age weights and a root of the covariance."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from risk.kernel import threads
from risk.kernel.arrays import Array
from risk.market.scenario_set import ScenarioSet
from scenarios.var.settings import Covariance


def overlapping(daily: ScenarioSet, horizon: int) -> ScenarioSet:
    """Every move over `horizon` days, labelled with its last day."""
    if horizon == 1:
        return daily
    shocks = sliding_window_view(daily.shocks, horizon, axis=1).sum(axis=2)
    return replace(daily, shocks=shocks, labels=daily.labels[horizon - 1 :], horizon=horizon)


def declining_weights(count: int, decay: float) -> Array:
    """Age weights for scenarios, oldest first, adding up to one (Boudoukh, Richardson and Whitelaw 1998)."""
    weights = decay ** np.arange(count - 1.0, -1, -1)
    return weights / weights.sum()


def covariance_root(daily: Array, settings: Covariance) -> tuple[Array, float]:
    """R with R R' the covariance of a day's moves, and the number of independent days behind it.

    R comes from the symmetric root of the correlations. That exists for a singular matrix too, and changes smoothly
    with the data, so the same draws give close scenarios on two neighbouring days. With no fewer factors than days,
    the weighted moves themselves are the smaller root, with a column for each day.
    """
    count = daily.shape[1]
    if settings.kind == "ewma":
        weights = declining_weights(count, settings.decay)
        weighted, independent = daily * np.sqrt(weights), float(1 / np.sum(weights**2))
    else:
        weighted, independent = (daily - daily.mean(axis=1, keepdims=True)) / math.sqrt(count - 1), count - 1.0
    if len(daily) >= count:
        return weighted, independent
    vols = np.linalg.norm(weighted, axis=1, keepdims=True)
    standardised = np.divide(weighted, vols, out=np.zeros_like(weighted), where=vols > 0)
    with threads.without_blas_threads():
        variances, directions = np.linalg.eigh(standardised @ standardised.T)
        return vols * ((directions * np.sqrt(np.where(variances > 1e-12, variances, 0.0))) @ directions.T), independent


def with_shocks(daily: ScenarioSet, shocks: Array, horizon: int = 1) -> ScenarioSet:
    """Other shocks to the same factors, numbered from 1."""
    return replace(daily, shocks=shocks, labels=pd.RangeIndex(1, shocks.shape[1] + 1), horizon=horizon)
