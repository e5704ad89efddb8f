"""Anomalies by the reconstruction error of a convolutional denoising autoencoder.

A linear trend, lasting steps and seasons are removed first, because within a short window a season at the wrong time
looks normal. There is no clean history to train on, so outlying windows are kept out of the training, and the latent
codes are clamped to the range seen in it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import nn

from risk.controls.anomalies import detection, seasonal, seasons
from risk.controls.anomalies.results import Anomalies, Verdict
from risk.controls.anomalies.scoring import verdict
from risk.controls.anomalies.seasonal import (
    RANDOM_WALK_NOTE,
    best_power,
    changes,
    inverse_transform,
    is_random_walk,
    power_transform,
    with_steps,
)
from risk.controls.anomalies.seasons import OUTLIER, Season, SeasonalModel, noise
from risk.controls.anomalies.steps import LevelShift, resized_steps, reversed_steps, without_steps
from risk.controls.anomalies.stretches import stretch_scores, worst_cycle
from risk.controls.robust import running_median, running_sum

NARROWEST, WIDEST = 8, 32  # values in a window; a multiple of 4, as the encoder halves it twice
VALUES_PER_CODE = 8
CHANNELS = 8
ROUNDS = 200
BATCH = 64
LEARNING_RATE = 0.01
FAR_OUT = 2.0  # times the usual size of a window's values
WINDOWS_AT_ONCE = 8192


class Autoencoder(nn.Module):
    """A 1D convolutional encoder and decoder for windows of `width` values."""

    def __init__(self, width: int) -> None:
        super().__init__()
        code, inner = width // VALUES_PER_CODE, (CHANNELS, width // 4)
        self.encode = nn.Sequential(
            nn.Unflatten(1, (1, width)),
            nn.Conv1d(1, CHANNELS, 4, stride=2, padding=1),
            nn.ELU(),
            nn.Conv1d(CHANNELS, CHANNELS, 4, stride=2, padding=1),
            nn.ELU(),
            nn.Flatten(),
            nn.Linear(inner[0] * inner[1], code),
        )
        self.decode = nn.Sequential(
            nn.Linear(code, inner[0] * inner[1]),
            nn.Unflatten(1, inner),
            nn.ConvTranspose1d(CHANNELS, CHANNELS, 4, stride=2, padding=1),
            nn.ELU(),
            nn.ConvTranspose1d(CHANNELS, 1, 4, stride=2, padding=1),
            nn.Flatten(),
        )


def detect(times: pd.DatetimeIndex, values: np.ndarray, seed: int = 0) -> Anomalies:
    """As `detection.detect`, by this method. The same seed gives the same result."""
    return detection.detect(times, values, partial(judge, seed=seed), least=3 * NARROWEST)


def judge(values: np.ndarray, calendar: Sequence[Season], seed: int = 0) -> Verdict:
    """Train on a series on a grid, and score it by its errors of reconstruction."""
    steps, known = _lasting_steps(values, calendar), np.isfinite(values)
    found = seasons.find_seasons(without_steps(values, steps), calendar)
    width = int(np.clip(known.sum() // 24 * 4, NARROWEST, WIDEST))
    power, (_, residuals) = best_power(values, found, steps)
    level = power_transform(values, power)
    steps = resized_steps(level, found, steps)
    is_price = not found and not steps and is_random_walk(level, residuals)
    errors = changes(level) if is_price else _without_pattern(without_steps(level, steps), found, width)
    with _repeatable(seed):
        errors[known] -= _rebuilt(errors[known], width, noise(errors, level))
    stretch = np.zeros(len(level)) if is_price else stretch_scores(errors, level, found, longest=len(level) / 5)
    result = with_steps(verdict(level, errors, stretch, found), steps, power)
    return replace(
        result, expected=inverse_transform(result.expected, power), note=RANDOM_WALK_NOTE if is_price else ""
    )


def _lasting_steps(values: np.ndarray, calendar: Sequence[Season]) -> list[LevelShift]:
    """The level shifts that the default method finds. They would tilt a trend fitted through them.

    A shift that is soon reversed, or that comes near the end, is left for the network to find as a stretch.
    """
    result, n = seasonal.judge(values, calendar), len(values)
    brief = {step for step in result.steps[-1:] if n - step.at <= n / 5}.union(
        *reversed_steps(list(result.steps), n / 4)
    )
    return [replace(step, size=result.change[step.at]) for step in result.steps if step not in brief]


def _without_pattern(values: np.ndarray, found: tuple[Season, ...], width: int) -> np.ndarray:
    """The residuals from a linear trend and the seasons, fitted without the outlying windows."""
    model, known = SeasonalModel(found, len(values)), np.isfinite(values)
    ignored = worst_cycle(values, found) if found else np.zeros(len(values), bool)
    rest = model.residuals(values, ignored) if found else model.median_residuals(values)
    ignored[known] = _far_out(rest[known], width)
    return model.residuals(values, ignored)


def _far_out(values: np.ndarray, width: int) -> np.ndarray:
    """The values in or next to windows that are much larger than the usual one. Never more than half of them."""
    size = running_median(np.abs(values), width // 2)
    far = running_sum(size > FAR_OUT * np.quantile(size, 0.6), width // 4) > 0
    return far if far.mean() <= 0.5 else size > np.median(size)


def _rebuilt(values: np.ndarray, width: int, unit: float) -> np.ndarray:
    """The mean of each value's reconstructions, from all the windows that hold it. `unit` is the values' spread."""
    middle = running_median(values, width // 4)
    calm = np.where(np.abs(values - middle) > OUTLIER * unit, middle, values)  # so a spike does not bend its windows
    windows = torch.tensor(calm / unit, dtype=torch.float32).unfold(0, width, 1)
    far = np.lib.stride_tricks.sliding_window_view(_far_out(values, width), width).mean(axis=1)
    usual = torch.tensor(np.flatnonzero(far == far.min()))
    network = _trained(windows, usual)
    total, count = np.zeros(len(values)), np.convolve(np.ones(len(windows)), np.ones(width))
    with torch.no_grad():
        codes = torch.cat([network.encode(part) for part in windows.split(WINDOWS_AT_ONCE)])
        codes = codes.clamp(*codes[usual].aminmax(dim=0))
        rebuilt = torch.cat([network.decode(part) for part in codes.split(WINDOWS_AT_ONCE)]).numpy()
    for place in range(width):
        total[place : place + len(windows)] += rebuilt[:, place]
    return unit * total / count


def _trained(windows: torch.Tensor, usual: torch.Tensor) -> Autoencoder:
    """Train on the `usual` windows with half their values masked, so that noise cannot simply be copied."""
    network = Autoencoder(windows.shape[1])
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for done in range(ROUNDS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - done / ROUNDS)
        batch = windows[usual[torch.randint(len(usual), (BATCH,))]]
        hidden = torch.rand_like(batch) < 0.5
        rebuilt = network.decode(network.encode(2 * batch * ~hidden))
        optimiser.zero_grad()
        nn.functional.huber_loss(rebuilt[hidden], batch[hidden]).backward()
        optimiser.step()
    return network


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """One thread and a fixed seed, after which the caller's own settings are back. Not for several threads at once."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
