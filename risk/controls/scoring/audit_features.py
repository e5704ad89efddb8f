"""The tests of `mrisk audit` as features. Both rows of a duplicate are marked, so their order does not matter."""

from collections.abc import Iterator

import numpy as np

from risk.codes import combined
from risk.controls.benford import benford, default_minimum, first_two_digits
from risk.controls.duplicates import Texts, near_repeats
from risk.controls.groups import group_factors
from risk.controls.scoring.columns import FeatureColumn
from risk.controls.scoring.features import Feature, Peers, figure

MOST_REFERENCES = 2
ROUND_STEPS = np.array([0.01, 1, 10, 100, 1000])


def audit_features(
    columns: list[FeatureColumn], amount: FeatureColumn | None, party: FeatureColumn | None
) -> Iterator[Feature]:
    """Duplicates; and for the amount its digits, and its number frequency and relative size within the party."""
    compared = tuple(column for column in columns if column.kind != "reference")
    if len(compared) > 1:
        yield _copies(Peers(compared), "every column that is used")
    if amount is None:
        return
    yield from _digits(amount)
    same_amount = Peers((amount,) if party is None else (party, amount))
    yield _copies(same_amount, same_amount.name)
    if party is not None:
        yield from _factors(amount, Peers((party,)))
    for reference in [column for column in columns if column.kind == "reference"][:MOST_REFERENCES]:
        yield _near_copies(reference, same_amount)


def _copies(peers: Peers, what: str) -> Feature:
    others = peers.total() - 1

    def words(at: np.ndarray) -> list[str]:
        counted = {0: "no other row is", 1: "one other row is"}
        return [f"{counted.get(n) or f'{n:,.0f} other rows are'} the same in {what}" for n in others[at].tolist()]

    return Feature(f"copies in {what}", others, words, subject="copies")


def _near_copies(reference: FeatureColumn, same_amount: Peers) -> Feature:
    """Only a reference with the same digits counts: neighbouring serial numbers would give the rows' order away."""
    texts = Texts.of(reference.codes, np.append([""], reference.names).astype(object))
    blocks = combined([same_amount.codes, texts.number[texts.codes]])
    pairs = near_repeats(texts, blocks)
    key = combined([blocks, texts.codes])
    is_copy = (np.bincount(key)[key] > 1) & texts.filled[texts.codes]
    is_copy |= np.isin(key, key[pairs[["position", "original"]].to_numpy(int)])

    def words(at: np.ndarray) -> list[str]:
        has = f"row has the same {same_amount.name} and nearly the same {reference.name}"
        return [f"{'another' if each else 'no other'} {has}" for each in is_copy[at]]

    return Feature(f"near copies of {reference.name}", is_copy.astype(float), words, subject="copies")


def _digits(amount: FeatureColumn) -> Iterator[Feature]:
    name, values = amount.name, amount.values
    usable, minimum = np.isfinite(values) & (values != 0), default_minimum(values)
    size = np.abs(np.where(usable, values, 1.0))
    zeros = np.where(usable, sum(np.abs(size / step - np.rint(size / step)) < 1e-9 for step in ROUND_STEPS[1:]), np.nan)

    def roundness(at: np.ndarray) -> list[str]:
        kinds = ["is not a whole number", "is a whole number", *(f"is a multiple of {s:,.0f}" for s in ROUND_STEPS[2:])]
        return [f"{name} {kinds[int(each)]}" for each in zeros[at]]

    yield Feature(f"the roundness of {name}", zeros, roundness, f"{name} is blank or zero")
    if not (tested := usable & (values > 0) & (values >= minimum)).any():
        return
    table = benford(values[tested], minimum).digits.query("test == 'first_two'")
    pair = first_two_digits(size)
    excess = np.where(tested, (table["observed"] / table["expected"]).to_numpy()[pair - 10], np.nan)

    def commonness(at: np.ndarray) -> list[str]:
        rows = zip(pair[at], excess[at], strict=True)
        return [f"{name} starts with {two}, which is {n:.1f} times as common as by Benford's law" for two, n in rows]

    blank = f"{name} is blank, small or negative"
    yield Feature(f"the first two digits of {name}", excess, commonness, blank, is_usual=np.abs(excess - 1) < 0.2)


def _factors(amount: FeatureColumn, party: Peers) -> Iterator[Feature]:
    factors = group_factors(amount.values, party.codes).set_index("group").reindex(party.codes)
    nff, usual = factors["nff"].to_numpy(), factors["nff"].median()
    rsf = np.where(amount.values == factors["largest"].to_numpy(), factors["rsf"].fillna(1.0), 1.0)

    def repetition(at: np.ndarray) -> list[str]:
        rows = zip(nff[at], party.named(at), strict=True)
        return [
            f"{whose} repeats the same {amount.name} {'more' if n > usual else 'no more'} than most (NFF {n:.2g})"
            for n, whose in rows
        ]

    def size(at: np.ndarray) -> list[str]:
        rows = zip(rsf[at], party.named(at), strict=True)
        return [
            f"{amount.name} is {f'{figure(n)} times the next' if n > 1 else 'not alone the'} largest for {whose}"
            for n, whose in rows
        ]

    yield Feature(f"the NFF of its {party.name}", nff, repetition, f"{amount.name} is blank")
    yield Feature(f"the RSF within its {party.name}", rsf, size)
