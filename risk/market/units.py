"""The units in which commodities are priced and traded, and how many of one make another."""

from risk.tables.names import name_key

# Each unit's measure, and its size in gallons, MMBtu or troy ounces. Measures do not convert, as that needs a density.
UNITS = {
    "bbl": ("volume", 42.0),
    "kbbl": ("volume", 42_000.0),
    "gal": ("volume", 1.0),
    "mmbtu": ("energy", 1.0),
    "therm": ("energy", 0.1),
    "gj": ("energy", 1 / 1.05505585262),
    "mwh": ("energy", 3.6 / 1.05505585262),
    "oz": ("mass", 1.0),
    "lb": ("mass", 453.59237 / 31.1034768),
    "kg": ("mass", 1e3 / 31.1034768),
    "mt": ("mass", 1e6 / 31.1034768),
}
SPELLINGS = {"barrel": "bbl", "kb": "kbbl", "gallon": "gal", "usg": "gal", "dth": "mmbtu", "tonne": "mt"}
SPELLINGS |= dict.fromkeys(("ozt", "toz", "ounce", "troyounce"), "oz") | {"metricton": "mt"}


def unit_named(text: str) -> str:
    """Our name for a unit as it was typed, such as bbl for Barrels; "" if it is not known."""
    key = name_key(text).removesuffix("s")
    return key if key in UNITS else SPELLINGS.get(key, "")


def units_in(one: str, other: str) -> float:
    """How many of `other` make `one`: 42 for bbl and gal. NaN if either is unknown or they measure different things."""
    if one in UNITS and other in UNITS and UNITS[one][0] == UNITS[other][0]:
        return UNITS[one][1] / UNITS[other][1]
    return float("nan")


def larger_unit(one: str, other: str) -> str:
    """The unit of a spread that names none: bbl for gal and bbl. It is `one` if they do not convert."""
    return other if units_in(one, other) < 1 else one
