"""The audit of one table: Benford's law, duplicates, NFF and RSF, and its rows ranked by their results."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.codes import combined
from risk.controls import duplicates
from risk.controls.benford import benford
from risk.controls.duplicates import Texts, repeats
from risk.controls.groups import group_factors

HIGH_RSF = 10.0  # a slipped decimal point
HIGH_NFF = 0.5
LEAST_FOR_NFF = 5
LEAST_WEIGHT = 0.3  # the last two digits alone do not put a row on the list
DUPLICATE_KINDS = {  # strongest first: weight, and the reason with the earlier row
    "exact": (5.0, "exact copy of row "),
    "same": (4.5, "same in every named column as row "),
    "near": (4.0, "same amount and nearly the same text as row "),
    "other_group": (3.0, "same amount, date and text, in another group, as row "),
    "spelling": (1.0, "text is spelt nearly as in row "),
}
TEST_NAMES = {"first": "first digit", "second": "second digit", "first_two": "first two digits"}
TEST_NAMES |= {"last_two": "last two digits"}

Coded = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class AuditLedger:
    """The columns that the audit tests.

    `rows` are the user's row numbers. `cells` has codes for every column. `group` and `text` are (codes, texts).
    """

    rows: np.ndarray
    cells: list[np.ndarray]
    amount: np.ndarray | None = None
    group: Coded | None = None
    date: np.ndarray | None = None
    text: Coded | None = None

    def shown(self, positions: np.ndarray, prefix: str = "") -> pd.DataFrame:
        """The named columns of some rows."""
        columns = {"row": self.rows, "group": self.group, "date": self.date, "text": self.text, "amount": self.amount}
        return pd.DataFrame(
            {
                prefix + name: pd.array(cells[1][cells[0][positions]], "str")
                if isinstance(cells, tuple)
                else cells[positions]
                for name, cells in columns.items()
                if cells is not None
            }
        )


def audit_tables(ledger: AuditLedger, minimum: float, floor: float = 0.0) -> dict[str, pd.DataFrame]:
    """The audit's tables. `minimum` is the least size of amount in the digit tests; `floor` is as in `benford`."""
    pairs = _duplicates(ledger)
    reasons = [_duplicate_reasons(ledger, pairs)]
    later, earlier = ledger.shown(pairs["position"].to_numpy()), ledger.shown(pairs["original"].to_numpy(), "original_")
    tables = {"duplicates": pd.concat([pairs["kind"], later, earlier, pairs[["distance", "similarity"]]], axis=1)}
    if ledger.amount is not None:
        law = benford(ledger.amount, minimum, floor)
        codes, names = ledger.group or (np.zeros(len(ledger.rows), np.int64), np.array(["ALL"], object))
        factors = group_factors(ledger.amount, codes)
        reasons += [*_group_reasons(ledger.amount, codes, factors), *_digit_reasons(law.digits, law.rows)]
        groups = factors.assign(group=pd.array(names[factors["group"]], "str"), row=ledger.rows[factors["position"]])
        tables |= {
            "benford": law.tests,
            "benford_digits": law.digits,
            "benford_rows": law.rows.drop(columns="position").join(ledger.shown(law.rows["position"].to_numpy())),
            "groups": groups.drop(columns="position").sort_values("rsf", ascending=False, ignore_index=True),
        }
    return {"ranked": _ranked(ledger, reasons), **tables}


def duplicates_not_sought(ledger: AuditLedger) -> list[str]:
    """The searches of `_duplicates` that these columns do not allow: "exact", "near" or both."""
    has_all_keys = all(column is not None for column in (ledger.amount, ledger.group, ledger.date))
    lacking = {"exact": len(ledger.cells) == 1 and ledger.amount is not None, "near": not (ledger.text or has_all_keys)}
    return [kind for kind, is_lacking in lacking.items() if is_lacking]


def _duplicates(ledger: AuditLedger) -> pd.DataFrame:
    """Each repeating row once, under the strongest kind that fits it."""
    size = len(ledger.rows)
    named = {name: coded[0] for name, coded in (("group", ledger.group), ("text", ledger.text)) if coded}
    for name, values in ("amount", ledger.amount), ("date", ledger.date):
        if values is not None:  # a blank equals nothing
            codes, distinct = pd.factorize(values)
            named[name] = np.where(codes < 0, len(distinct) + np.arange(size), codes)
    only_amounts = "exact" in duplicates_not_sought(ledger)  # the NFF reports equal amounts
    found = {"exact": repeats(np.arange(size) if only_amounts else combined(ledger.cells))}
    if "text" in named or len(named) == 3:
        found["same"] = repeats(combined(list(named.values())))
    if ledger.text:
        texts = Texts.of(*ledger.text)
        worded = texts.filled[texts.codes]
        if "amount" in named:
            blocks = combined([named[name] for name in ("group", "amount") if name in named])
            rebooked = _rebooked(texts, blocks)
            mistyped = duplicates.near_repeats(texts, blocks, named.get("date"))
            found["near"] = pd.concat([rebooked[worded[rebooked["position"]]], mistyped])
        if len(named) == 4:
            found["other_group"] = repeats(combined([named["amount"], named["date"], texts.in_any_case]))
        found["spelling"] = duplicates.spelling_variants(texts)
        for kind in found.keys() & ({"other_group"} if {"amount", "date", "group"} <= named.keys() else {"same"}):
            found[kind] = found[kind][worded[found[kind]["position"]]]
    pairs = pd.concat([frame.assign(kind=kind) for kind, frame in found.items()]).drop_duplicates("position")
    pairs = pairs.reindex(columns=["kind", "position", "original", "distance", "similarity", "same_digits"])
    pairs = pairs.astype({"same_digits": float}).reset_index(drop=True)
    pairs = pairs.fillna({"distance": 0, "similarity": 1.0, "same_digits": 1.0})
    return pairs.astype({"distance": int, "same_digits": bool})


def _rebooked(texts: Texts, blocks: np.ndarray) -> pd.DataFrame:
    """Rows with the reference and amount of another date's row. One that recurs often is a standing payment instead."""
    key = combined([blocks, texts.codes])
    pairs = repeats(key)
    later = pairs["position"].to_numpy()
    return pairs[np.bincount(key)[key[later]] == 2]


def _reasons(positions: object, weight: object, words: object) -> pd.DataFrame:
    table = pd.DataFrame({"position": np.asarray(positions), "weight": weight, "reason": words})
    return table.astype({"reason": "str"})


def _duplicate_reasons(ledger: AuditLedger, pairs: pd.DataFrame) -> pd.DataFrame:
    kinds = pd.DataFrame(DUPLICATE_KINDS.values(), list(DUPLICATE_KINDS), ["weight", "words"]).loc[pairs["kind"]]
    weight = kinds["weight"].to_numpy() * np.where(pairs["same_digits"], 1.0, 0.25)  # may be the next serial number
    unchanged = ((pairs["kind"] == "near") & (pairs["distance"] == 0)).to_numpy()
    words = kinds["words"].mask(unchanged, "same amount and text, on another date, as row ").array
    return _reasons(pairs["position"], weight, words + pd.array(ledger.rows[pairs["original"]]).astype("str"))


def _digit_reasons(digits: pd.DataFrame, rows: pd.DataFrame) -> list[pd.DataFrame]:
    """The reasons that digit spikes give. Each weighs the share of its rows that Benford's law does not expect.

    Single digits are too coarse to rank rows by.
    """
    spikes = digits[digits["spike"] & digits["test"].isin(["first_two", "last_two"])]
    spikes = spikes[spikes["observed"] >= 1.5 * spikes["expected"]]
    reasons = []
    for test, some in spikes.groupby("test"):
        times = some["observed"] / some["expected"]
        words = [
            f"{TEST_NAMES[str(test)]} {pair:02d} are {ratio:.1f} times as common as expected"
            for pair, ratio in zip(some["digits"], times, strict=True)
        ]
        weight = (1 - 1 / times) * (1.0 if test == "first_two" else 0.3)  # round amounts are usually honest
        behind = rows.merge(some[["sign", "test", "digits"]].assign(weight=weight, words=words))
        reasons.append(_reasons(behind["position"], behind["weight"], behind["words"]))
    return reasons


def _group_reasons(amount: np.ndarray, codes: np.ndarray, factors: pd.DataFrame) -> list[pd.DataFrame]:
    outsized = factors[factors["rsf"] >= HIGH_RSF]
    confidence = 1 - 1 / outsized["n"]  # two unlike amounts prove little
    words = [f"{rsf:,.1f} times the next largest amount in its group" for rsf in outsized["rsf"]]
    reasons = [_reasons(outsized["position"], (3 + np.log10(outsized["rsf"]).clip(upper=3)) * confidence, words)]
    repetitive = factors[(factors["nff"] >= HIGH_NFF) & (factors["n"] >= LEAST_FOR_NFF)]
    words = [f"its amount recurs in a group with NFF {nff:.2f}" for nff in repetitive["nff"]]
    members = np.flatnonzero(np.isin(codes, repetitive["group"]) & np.isfinite(amount))
    rows = pd.DataFrame({"position": members, "group": codes[members], "amount": amount[members]})
    rows = rows[rows.duplicated(["group", "amount"], keep=False)].merge(
        repetitive[["group", "nff"]].assign(words=words)
    )
    return [*reasons, _reasons(rows["position"], rows["nff"], rows["words"])]


def _ranked(ledger: AuditLedger, reasons: list[pd.DataFrame]) -> pd.DataFrame:
    """Rank the rows.

    The score is the sum of the weights, raised by half for each power of ten that the amount is above the median.
    """
    score = np.bincount(*(np.concatenate([each[name] for each in reasons]) for name in ("position", "weight")))
    positions = np.flatnonzero(score > LEAST_WEIGHT)
    score, size = score[positions], np.zeros(len(positions))
    if ledger.amount is not None and (amounts := np.abs(ledger.amount[np.abs(ledger.amount) > 0])).size:
        size = np.nan_to_num(np.abs(ledger.amount[positions]))
        score = score * (1 + np.log10(1 + size / np.median(amounts)) / 2)
    order = np.lexsort((-size, -score))
    positions = positions[order]
    words = pd.Series("", positions, dtype="str")
    for each in reasons:
        words += ("; " + each.set_index("position")["reason"]).reindex(positions, fill_value="")
    ranked = ledger.shown(positions).assign(score=score[order], reasons=words.str.removeprefix("; ").array)
    ranked.insert(0, "rank", np.arange(1, len(ranked) + 1))
    return ranked
