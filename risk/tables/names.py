"""Matching the names that people type."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a name without case, spaces and punctuation. A percent sign stays: it changes the meaning."""
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFKC", name).casefold())


def suggestion(word: str, known: Iterable[str]) -> str:
    """'did you mean ...?' if a known name is near, or else the first few known names."""
    from rapidfuzz import fuzz, process

    names = list(dict.fromkeys(known))
    if nearest := process.extractOne(word, names, scorer=fuzz.ratio, processor=name_key, score_cutoff=65):
        return f"did you mean {nearest[0]!r}?"
    return "use one of " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def quoted(text: str) -> str:
    """A cell as a message shows it."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
