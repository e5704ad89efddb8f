"""Plain words for the codes in tables and settings, such as `open_position` and `pot`."""

from collections.abc import Mapping, Sequence

NAMES = {
    "var": "VaR",
    "es": "ES",
    "pv": "value",
    "pv_local": "value in the quote currency",
    "pv01": "PV01",
    "pnl": "P&L",
    "rho_dom": "rho, quote",
    "rho_for": "rho, base",
    "stop_loss": "stop-loss",
    "evt": "EVT",
    "pot": "peaks over threshold",
    "block_maxima": "yearly maxima",
    "monte_carlo": "Monte Carlo",
    "age_weighted": "age-weighted",
    "filtered_ewma": "filtered, EWMA",
    "filtered_garch": "filtered, GARCH",
    "delta_normal": "delta-normal",
    "delta_gamma": "delta-gamma",
    "ndf": "NDF",
    "tarf": "TARF",
    "fx": "FX",
    "fx_swap": "FX swap",
}


def in_words(code: str) -> str:
    return NAMES.get(code) or code.replace("_", " ")


def as_heading(code: str) -> str:
    words = in_words(code)
    return words[:1].upper() + words[1:]


def limit_name(label: str) -> str:
    """A limit's label with its measure and method in words. A name of the user's own stays as it is."""
    measure, *rest = label.split(" ")
    if measure not in (*NAMES, "open_position", "stress"):
        return label
    return " ".join([in_words(measure), *(NAMES.get(word, word) for word in rest)])


def limit_on(label: str, book: str) -> str:
    return f"{limit_name(label)} on {book}"


def counted(count: int, thing: str) -> str:
    """1 finding, 2 findings."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def counts_in_words(counts: Mapping[str, int]) -> str:
    """Such as "4 live, 1 knocked out"."""
    return ", ".join(f"{count:,} {in_words(code)}" for code, count in counts.items())


def first_phrases(phrases: Sequence[str], most: int = 4) -> str:
    """Like `first_few`, for phrases that may hold commas of their own."""
    return "; ".join(phrases[:most]) + f" and {len(phrases) - most:,} more" * (len(phrases) > most)


def rerun_sentence(rerun: dict) -> str:
    """The manifest's `rerun` in words."""
    changed = "; ".join(rerun["inputs"]) or "no input or setting"
    effect = "; ".join(rerun["figures"]) or "none on the headline figures or the limits' statuses"
    opening = f"Rerun: version {rerun['version']} replaces that of {rerun['replaces']}"
    return f"{opening}. Changed: {changed}. Effect: {effect}."
