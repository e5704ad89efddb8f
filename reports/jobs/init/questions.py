"""Lines of a config that is being drafted. An open choice is a question in a comment, above its answers."""

import json
import re
import textwrap
from collections.abc import Sequence

import yaml

from risk.problems import Problem, folded

QUESTION_MARKER = "# QUESTION: "
MOST_ASKED = 12
# The settings that a reader's message may ask for, each with its choices.
CHOICES = {
    "date_order": "day_first month_first",
    "decimal": '"," "."',
    "encoding": "cp1252 utf-16",
    "sheet": "1",
    "header_row": "1",
    "stamps": "closing opening",
    "shift_days": "1 -1 0",
    "unit": "percent decimal",
    "field": "bid",
}


def question(text: str, *answers: str) -> list[str]:
    words = "".join(sign if sign.isprintable() else " " for sign in text)
    return [
        *textwrap.wrap(words, 110, initial_indent=QUESTION_MARKER, subsequent_indent="#   "),
        *(f"# {line}" for line in answers),
    ]


def questions_about(problems: Sequence[Problem]) -> list[str]:
    """A question for each kind of problem, with a line for each choice of the setting that it names."""
    lines, offered = [], set[str]()
    for text in folded(problems)[:MOST_ASKED]:
        asked = [key for key in CHOICES if re.search(f"`{key}[`:]", text) and key not in offered]
        offered.update(asked)
        lines += question(text, *(f"{key}: {choice}" for key in asked for choice in CHOICES[key].split()))
    return lines


def scalar(text: str) -> str:
    """A user's text as YAML, in quotes unless it reads back as the same text without them."""
    is_plain = re.fullmatch(r"[A-Za-z./][\w./ -]*[\w.]", text, re.ASCII) and yaml.safe_load(f"[{text}]") == [text]
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def section(key: str, lines: Sequence[str]) -> list[str]:
    """A key above its lines. While all of those are comments it is one too, as an empty key would be refused."""
    is_open = all(line.lstrip().startswith("#") for line in lines)
    return [f"{'# ' * is_open}{key}:", *indented(lines)] if lines else []


def indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]
