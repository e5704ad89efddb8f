"""Feature engineering, with each feature's description in words. No feature sees a label or the order of the rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from risk.codes import combined
from risk.controls.robust import MAD_TO_SIGMA
from risk.controls.scoring.columns import FeatureColumn

MOST_RATIOS = 15
MOST_COMPARISONS = 16  # of a number or a ratio with a category's usual
MOST_CROSSED = 3  # of them are also made within the party's own rows of the category
MOST_DATES = 4
MOST_SAMPLED = 20_000  # rows, to choose the ratios by
FEW_LEVELS = 10
LEAST_PEERS = 3
PRIOR_ROWS = 5  # a category's spread counts as much as the usual spread when it has this many rows
FAR = 3.0  # robust standard deviations
WEEKDAYS = np.array(["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"])

Words = Callable[[np.ndarray], Iterable[str]]


@dataclass(frozen=True)
class Feature:
    """One input of the model: a value for each row, NaN where it has none.

    `words` describes the rows at some positions, all of which have a value, and `blank` describes the others. In the
    reasons, the effects of one `topic` are added up, and only the strongest topic of a `subject` is named.
    """

    topic: str
    values: np.ndarray
    words: Words
    blank: str = ""
    subject: str = ""
    is_usual: np.ndarray | None = None
    """The rows for which the words would say that nothing is odd, which is no reason."""


@dataclass(frozen=True)
class Measure:
    """A column of numbers, or a ratio of two."""

    name: str
    values: np.ndarray

    @cached_property
    def is_size(self) -> bool:
        """Sizes are nearly all positive, and are compared by ratio. Other numbers are compared by difference."""
        return bool(np.count_nonzero(self.values > 0) >= 0.8 * np.count_nonzero(np.isfinite(self.values)))

    @cached_property
    def scaled(self) -> np.ndarray:
        return np.log(np.where(self.values > 0, self.values, np.nan)) if self.is_size else self.values


@dataclass(frozen=True)
class Peers:
    """The rows that share a value in each of `columns`."""

    columns: tuple[FeatureColumn, ...]

    @cached_property
    def codes(self) -> np.ndarray:
        return self.columns[0].codes if len(self.columns) == 1 else combined([each.codes for each in self.columns])

    @property
    def name(self) -> str:
        return " and ".join(column.name for column in self.columns)

    def named(self, at: np.ndarray) -> list[str]:
        parts = ([f"{column.name} {text}" for text in column.texts(at)] for column in self.columns)
        return list(map(" and ".join, zip(*parts, strict=True)))

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """For each row, the sum over its peers and itself; without `values`, their count."""
        return np.bincount(self.codes, values)[self.codes].astype(float)

    def median(self, values: np.ndarray) -> np.ndarray:
        groups = pd.Categorical.from_codes(self.codes, pd.RangeIndex(self.codes.max() + 1), validate=False)
        return pd.Series(values).groupby(groups, observed=False).median().to_numpy()[self.codes]


def figure(value: float) -> str:
    """A number as a reason shows it."""
    return f"{value:,.2f}".removesuffix(".00") if abs(value) >= 1 else f"{value:.3g}"


def make_features(columns: list[FeatureColumn], party: FeatureColumn | None) -> Iterator[Feature]:
    """Numbers, their ratios, both against each category's usual, and dates. `party` is the vendor or the person."""
    numbers = [column for column in columns if column.kind == "number"]
    categories = [Peers((column,)) for column in columns if column.kind == "category"]
    own = None if party is None else Peers((party,))
    varied = [Measure(column.name, column.values) for column in numbers if column.levels > FEW_LEVELS]
    ratios = _ratios(varied)
    for column in numbers:
        yield _raw_feature(Measure(column.name, column.values))
    yield from map(_raw_feature, ratios)
    crossed = 0
    for measure, peers in _comparisons([*ratios, *varied], categories):
        is_other = own is not None and peers.columns[0] is not party
        features = _against_usual(measure, peers)
        yield from features
        if own and is_other and (crossed := crossed + 1) <= MOST_CROSSED:
            yield from _party_outlier_shares(f"{measure.name} against its {peers.name}", features[1].values, own)
            yield _against_usual(measure, Peers((*own.columns, *peers.columns)))[0]
    for peers in categories:
        if peers.columns[0].levels > FEW_LEVELS:  # else the count would only name the category
            yield _count(peers)
        if own and peers.columns[0] is not party:
            yield _count(Peers((*own.columns, *peers.columns)))
    dates = [column for column in columns if column.kind == "date"]
    for date in dates:
        yield from _calendar(date, own)
    for first, second in combinations(dates[:MOST_DATES], 2):
        yield _raw_feature(
            Measure(f"the time in days from {first.name} to {second.name}", second.values - first.values)
        )


def _raw_feature(measure: Measure) -> Feature:
    name, values = measure.name, measure.values
    usual = figure(pd.Series(values).median())

    def words(at: np.ndarray) -> list[str]:
        return [f"{name} is {figure(value)} (the median is {usual})" for value in values[at].tolist()]

    return Feature(name, values, words, f"{name} is missing", name)


def _ratios(numbers: list[Measure]) -> list[Measure]:
    """Ratios of positive columns, the larger over the smaller. Of many, those of the most correlated columns."""
    sizes = sorted((each for each in numbers if each.is_size), key=lambda each: -np.nanmedian(each.values))
    pairs = list(combinations(range(len(sizes)), 2))
    if len(pairs) > MOST_RATIOS:
        step = len(sizes[0].values) // MOST_SAMPLED + 1
        together = pd.DataFrame(np.column_stack([each.scaled[::step] for each in sizes])).corr().fillna(0).to_numpy()
        pairs = sorted(pairs, key=lambda pair: -round(together[pair], 9))[:MOST_RATIOS]
    with np.errstate(all="ignore"):
        ratios = {f"{sizes[i].name} / {sizes[j].name}": sizes[i].values / sizes[j].values for i, j in pairs}
    return [Measure(name, np.where(np.isfinite(values), values, np.nan)) for name, values in ratios.items()]


def _comparisons(measures: list[Measure], categories: list[Peers]) -> list[tuple[Measure, Peers]]:
    """The pairs in which the category says most about the number, by the adjusted R squared of its means."""
    scored = []
    for measure in measures:
        known = np.isfinite(measure.scaled)
        if known.sum() < LEAST_PEERS or not np.ptp(values := measure.scaled[known]):
            continue
        values = values / np.abs(values).max()
        values -= values.mean()
        total = np.sum(values**2)
        for peers in categories:
            counts, sums = np.bincount(codes := peers.codes[known]), np.bincount(codes, values)
            left = 1 - np.sum(sums**2 / np.maximum(counts, 1)) / total
            if (freedom := len(values) - np.count_nonzero(counts)) > 0:
                scored.append((round(left * len(values) / freedom, 9), measure, peers))
    return [each[1:] for each in sorted(scored, key=lambda each: each[0])[:MOST_COMPARISONS]]


def _against_usual(measure: Measure, peers: Peers) -> list[Feature]:
    """The gap to the peers' median, that gap as a robust z-score, and the absolute z-score."""
    count = peers.total(np.isfinite(measure.scaled))
    usual = np.where(count >= LEAST_PEERS, peers.median(measure.scaled), np.nan)
    gap = measure.scaled - usual
    spread = MAD_TO_SIGMA * peers.median(np.abs(gap))
    typical = np.median(spread[spread > 0]) if (spread > 0).any() else 1.0
    deviations = gap / ((count * spread + PRIOR_ROWS * typical) / (count + PRIOR_ROWS))

    def words(at: np.ndarray) -> Iterator[str]:
        for value, apart, middle, whose in zip(measure.values[at], gap[at], usual[at], peers.named(at), strict=True):
            if measure.is_size:
                times, middle = np.exp(apart), np.exp(middle)
                how = f"{times:,.1f} times" if times >= 1.5 else f"{100 * times:.{'0f' if times > 0.1 else '2g'}}% of"
            else:
                how = f"{figure(abs(apart))} {'above' if apart > 0 else 'below'}"
            yield f"{measure.name} is {figure(value)}, {how} the usual {figure(middle)} for {whose}"

    topic = f"{measure.name} against its {peers.name}"
    blank = f"{measure.name} is missing, or cannot be compared within its {peers.name}"
    size = np.abs(deviations)
    return [Feature(topic, values, words, blank, measure.name, size < 0.5) for values in (gap, deviations, size)]


def _party_outlier_shares(topic: str, deviations: np.ndarray, party: Peers) -> Iterator[Feature]:
    """How often the party's other rows lie far above the usual, and how often far below."""
    known = np.isfinite(deviations)
    others = party.total(known) - known
    for side, is_far in ("high", deviations > FAR), ("low", deviations < -FAR):
        far = party.total(is_far) - is_far

        def words(at: np.ndarray, far: np.ndarray = far, side: str = side) -> list[str]:
            rows = zip(far[at], others[at], party.named(at), strict=True)
            return [f"{topic} is very {side} in {n:,.0f} of {of:,.0f} other rows of {whose}" for n, of, whose in rows]

        share = (far + PRIOR_ROWS * is_far.mean()) / (others + PRIOR_ROWS)
        yield Feature(f"very {side} {topic} in its {party.name}'s other rows", share, words, subject="habits")


def _count(peers: Peers) -> Feature:
    count = peers.total()
    usual = np.median(count)

    def words(at: np.ndarray) -> list[str]:
        rows = zip(count[at], peers.named(at), strict=True)
        return [
            f"{'only ' * int(n < usual)}{n:,.0f} rows have {whose}" if n > 1 else f"no other row has {whose}"
            for n, whose in rows
        ]

    return Feature(f"rows with its {peers.name}", count, words, subject="counts")


def _calendar(date: FeatureColumn, party: Peers | None) -> Iterator[Feature]:
    """Weekday, day of the month and hour. The date itself is no feature, as new rows will have later dates."""
    name, days = date.name, np.floor(date.values)
    weekday, hour = (days + 3) % 7, np.floor(np.round((date.values - days) * 24, 6))
    of_month = pd.to_datetime(days, unit="D").day.to_numpy(float)
    for topic, values, words in (
        ("weekday", weekday, lambda at: (f"{name} is a {day}" for day in WEEKDAYS[weekday[at].astype(int)])),
        ("day of the month", of_month, lambda at: (f"{name} is day {day:.0f} of its month" for day in of_month[at])),
        ("hour", hour, lambda at: (f"{name} is in the hour from {each:02.0f}:00" for each in hour[at])),
    ):
        yield Feature(f"the {topic} of {name}", values, words, f"{name} is blank")
    if party:
        that_day = np.where(np.isnan(days), np.nan, Peers((*party.columns, FeatureColumn(name, "date", days))).total())

        def on_that_day(at: np.ndarray) -> list[str]:
            rows = zip(that_day[at], party.named(at), strict=True)
            return [f"{whose} has {n:,.0f} row{'s' * int(n > 1)} on this day of {name}" for n, whose in rows]

        yield Feature(f"rows of its {party.name} on the day of {name}", that_day, on_that_day, f"{name} is blank")
