"""Jumps in VaR and P&L. Frames have a row for each stored day, oldest first, and a column for each book."""

import numpy as np
import pandas as pd
from scipy import special

from risk.controls.robust import MAD_TO_SIGMA

JUMP = 5.0  # usual changes
LEAST_VAR_JUMP = 1.3  # times
LEAST_DAYS = 5


def var_jumps(var: pd.DataFrame) -> pd.DataFrame:
    """True where VaR moved by a factor of 1.3, and far more than it used to; by 1.5 while that is not yet known."""
    change = np.log(var.where(var > 0)).diff().abs()
    limit = (JUMP * _usual(change)).clip(lower=np.log(LEAST_VAR_JUMP)).fillna(np.log(1.5))
    return change > limit


def pnl_jumps(pnl: pd.DataFrame, var: pd.DataFrame, days: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """True where the P&L of so many `days` is far beyond both earlier P&L and what the one-day `var` before implied."""
    daily = pnl.abs() / np.sqrt(days.clip(lower=1))
    return daily > JUMP * np.fmax(_usual(daily), var.where(var > 0) / max(special.ndtri(confidence), 1.0))


def _usual(size: pd.DataFrame) -> pd.DataFrame:
    return MAD_TO_SIGMA * size.expanding(LEAST_DAYS).median().shift()
