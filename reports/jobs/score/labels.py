"""Which values of the label column mean a finding, a clean row, and no inspection."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from risk.problems import InputError, Problem, first_few
from risk.tables import Table
from risk.tables.names import name_key, quoted

LEAST_OF_A_CLASS = 5
LEAST_LABELS = 20
MOST_VALUES_SHOWN = 8
BLANK = "blank"
_WORDS = {
    "positive": "1 yes y true t positive fraud fraudulent bad fail failed error exception finding irregular suspicious "
    "anomaly violation noncompliant notok rejected",
    "negative": "0 no n false f negative ok okay good pass passed clean valid legit legitimate genuine normal correct "
    "compliant approved cleared nofraud notfraud nonfraud nofinding",
    "unlabelled": f"{BLANK} unkn unk unknown unlabelled unlabeled pending tbd na nd nan null",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_WAITING = re.compile(  # phrases for a row that has no verdict yet
    r"(not(yet)?|un|tobe|awaiting|pending|under|in)(inspect|check|review|audit|test|sampl|select|examin|assess|verif)"
    r"(ed|ied|ion|ation|ication|ment)?(yet)?|notyet|todo|tbc|open|inprogress|awaiting|outstanding|waiting"
)
_NUMBERS = {"positive": 1.0, "negative": 0.0, "unlabelled": np.nan}


@dataclass(frozen=True)
class Labels:
    """The label column: `values` is 1, 0 or NaN for each row. `counts` has each meaning's values and their rows."""

    values: np.ndarray
    counts: dict[str, dict[str, int]]
    guesses: list[str]

    @property
    def positive(self) -> str:
        return " or ".join(self.counts["positive"])


def _key(text: str) -> str:
    """Fraud is FRAUD and 1.0 is 1, but -1 is not. A cell of dashes, dots or question marks is blank."""
    text = text.strip()
    if re.fullmatch(r"-?\d+([.,]\d+)?", text):
        return re.sub(r"[.,]0+$", "", text)
    return name_key(text) or text.strip("-.?\u2013\u2014") or BLANK


def read_labels(table: Table, column: str, given: Mapping[str, Sequence[str]]) -> Labels:
    """`given` has the values that the user named for each meaning. The others are known by their words, or refused."""
    codes, texts = table.codes(column)
    keys = list(map(_key, texts))
    shown: dict[str, str] = {}
    counts: dict[str, int] = {}
    for key, text, count in zip(keys, texts, np.bincount(codes).tolist(), strict=True):
        shown.setdefault(key, BLANK if key == BLANK else text)
        counts[key] = counts.get(key, 0) + count

    def listed(some: Sequence[str]) -> str:
        commonest_first = sorted(some, key=lambda key: -counts[key])
        return first_few([f"{quoted(shown[key])} ({counts[key]:,})" for key in commonest_first], MOST_VALUES_SHOWN)

    def refusal(message: str) -> InputError:
        return InputError(Problem(message, table.name, column=column))

    meanings: dict[str, str] = {}
    for meaning, values in given.items():
        for value in values:
            if _key(value) not in counts:
                raise refusal(f"has no value {quoted(value)} for --{meaning}; use one of {listed(list(counts))}")
            if meanings.setdefault(_key(value), meaning) != meaning:
                raise refusal(f"{quoted(value)} is given two meanings; name it once")
    for key in counts.keys() - meanings.keys():
        if key in _MEANINGS and (_MEANINGS[key] == "unlabelled" or not given[_MEANINGS[key]]):
            meanings[key] = _MEANINGS[key]
        elif _WAITING.fullmatch(key):
            meanings[key] = "unlabelled"
    unknown = [key for key in counts if key not in meanings]
    lacking = [meaning for meaning in ("positive", "negative") if meaning not in meanings.values()]
    guesses = []
    if len(unknown) == len(lacking) == 1:
        if not (given["positive"] or given["negative"]):
            taken = f"In {column}, {listed(unknown)} is taken as {lacking[0]}, being the only value left"
            guesses.append(f"{taken}. If it is, say so with --{lacking[0]}")
        meanings[unknown.pop()] = lacking.pop()
    if unknown:
        raise refusal(
            f"it is not clear what these values mean: {listed(unknown)}; "
            "name each with --positive (a finding), --negative (a clean row) or --unlabelled (not inspected)"
        )
    if lacking:
        hint = " If the blank rows are clean, give --negative blank" * (lacking == ["negative"] and BLANK in counts)
        raise refusal(
            f"has no {' and no '.join(lacking)} rows, only {listed(list(counts))}; "
            f"a model needs inspected rows of both kinds.{hint}".rstrip(".")
        )
    values = np.array([_NUMBERS[meanings[key]] for key in keys])[codes]
    positives, negatives = (int(np.sum(values == label)) for label in (1, 0))
    if min(positives, negatives) < LEAST_OF_A_CLASS or positives + negatives < LEAST_LABELS:
        raise refusal(
            f"has {positives:,} positive and {negatives:,} negative rows, too few to learn from; inspect at least "
            f"{LEAST_LABELS}, with {LEAST_OF_A_CLASS} of each kind. `mrisk audit` ranks rows without labels"
        )
    by_meaning = {each: {shown[k]: n for k, n in counts.items() if meanings[k] == each} for each in _NUMBERS}
    return Labels(values, by_meaning, guesses)
