"""A vendor profile: how to read that vendor's files, what is known of its conventions, and the tolerances."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from risk.settings import Settings
from risk.tables import ReadOptions
from risk.tables.names import suggestion
from scenarios.reconciliation.trades.causes import InputCause, QuotingCause
from scenarios.reconciliation.trades.inputs import INPUTS
from scenarios.reconciliation.trades.quoting import QUOTINGS

Measure = Literal[
    "pv", "pv_local", "delta", "gamma", "vega", "theta", "rho_dom", "rho_for", "vanna", "volga", "charm",
    "var", "es", "pnl",
]  # fmt: skip
ALL_MEASURES: tuple[str, ...] = get_args(Measure)
DESCRIBING = ("trade_id", "book", "scenario", "measure", "value", "as_of", "method", "confidence", "horizon")
BY_KEY: dict[str, InputCause | QuotingCause] = {cause.key: cause for cause in INPUTS}
BY_KEY |= {cause.key: cause for cause in QUOTINGS}

ABSOLUTE = 0.01
# The smallest convention difference that is to be seen, one day's interest at 1%, is 2.7e-5 of a value.
RELATIVE = {"pv": 2e-5, "pv_local": 2e-5}
RELATIVE_OTHERWISE = 1e-4


def _one_of(known: tuple[str, ...]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in known:
            raise ValueError(f"{name!r} is not known; {suggestion(name, known)}")
        return name

    return AfterValidator(check)


def _not_zero(scale: float) -> float:
    if not scale:
        raise ValueError("must not be zero")
    return scale


class Tolerance(Settings):
    """How far a figure may differ: these two amounts, plus the vendor's rounding and our simulation error."""

    absolute: float | None = Field(default=None, ge=0)
    """In our units."""
    relative: float | None = Field(default=None, ge=0, lt=1)
    """As a share of our figure: 0.001 is 0.1%."""


class Convention(Settings):
    """A known difference. Our figures are restated in it before they are compared."""

    cause: Annotated[str, _one_of(tuple(BY_KEY))]
    """Its key, as docs/reconcile.md lists them."""
    measures: list[Measure] = Field(default_factory=list)
    """Default: all that the cause can apply to."""
    underlying: list[str] = Field(default_factory=list)
    product: list[str] = Field(default_factory=list)
    book: list[str] = Field(default_factory=list)
    """With these three it holds only for those trades."""


class VendorProfile(Settings):
    """What is known of one vendor: its files' names and units, its conventions and the tolerances."""

    name: str = ""
    """The vendor, for the page's title."""
    read: ReadOptions = ReadOptions()
    """Only where the file leaves it open."""
    columns: dict[str, Annotated[str, _one_of((*DESCRIBING, *ALL_MEASURES))]] = Field(default_factory=dict)
    """The vendor's headers, and in a long file its names of measures, with ours for them."""
    books: dict[str, str] = Field(default_factory=dict)
    """The vendor's names of books, with ours for them."""
    scale: dict[Measure, Annotated[float, AfterValidator(_not_zero)]] = Field(default_factory=dict)
    """What to multiply the vendor's figures by: 1000 for thousands, -1 for the other sign."""
    conventions: list[Convention] = Field(default_factory=list)
    var_conventions: dict[Literal["var", "es", "pnl"], list[str]] = Field(default_factory=dict)
    """Known differences in VaR, ES and P&L vectors, by their keys."""
    tolerances: dict[Measure | Literal["default"], Tolerance] = Field(default_factory=dict)
    standard_errors: float = Field(default=4.0, ge=0)
    """How many of our Monte Carlo standard errors are allowed."""

    def tolerance(self, measure: str) -> tuple[float, float]:
        """The absolute and the relative tolerance of a measure."""
        given = {"absolute": ABSOLUTE, "relative": RELATIVE.get(measure, RELATIVE_OTHERWISE)}
        for name in ("default", measure):
            given |= self.tolerances.get(name, Tolerance()).model_dump(exclude_none=True)  # type: ignore[call-overload]
        return given["absolute"], given["relative"]
