"""QuantLib's engine for each kind of trade, or the reason why it has none that can be trusted.

Each engine sees one flat rate, carry and vol, which give the trade's own discount, forward and variance.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import QuantLib as ql

from risk.validation.markets import Inputs

TODAY = ql.Date(1, 1, 1902)  # near QuantLib's first date, to leave room for the most ticks
A_YEAR = 365
DISPLACEMENT = 1e4  # total vols, by which a normal price is raised so that it is all but lognormal
LARGEST_EXPONENT = 300.0  # of (barrier / spot)^(2 carry / variance): QuantLib is silently wrong from about 700
LARGEST_WINDOW_EXPONENT = 3.0  # the same, by which the error of its bivariate normal is multiplied
AVERAGE_PRECISION = 2e-4  # of the total vol
MOST_CHOI_FIXINGS = 6  # with more, its quadrature must be cut short, and it is up to 8e-4 of the total vol too low
NARROWEST_CORRIDOR = 0.8  # total vols: QuantLib's series is cut short under about 0.4

CURVES = "DiscountCurve"  # the engine of a payoff that needs no vol

TradeRow: TypeAlias = Any  # a row of the table that `contracts.contracts` makes, from `itertuples`
EngineMaker = Callable[..., ql.PricingEngine]
Price = Callable[[Inputs], float]


class NoEngine(Exception):
    """QuantLib has no engine for the trade, or is known to be wrong on it."""


class Engine(NamedTuple):
    """A reference pricer. `price` is of one unit; `precision` is a share of the payoff, and `tolerance` of a Greek."""

    name: str
    price: Price
    precision: float = 1e-10
    tolerance: float = 1e-4
    step: float = 2e-3  # in spot, as a share of the total vol


@contextmanager
def evaluation_date() -> Iterator[None]:
    """Set QuantLib's evaluation date to `TODAY` inside the block."""
    with ql.SavedSettings():
        ql.Settings.instance().evaluationDate = TODAY
        yield


@cache
def _process() -> tuple[ql.BlackScholesMertonProcess, list[ql.SimpleQuote]]:
    quotes = [ql.SimpleQuote(1.0) for _ in range(4)]
    spot, carry, rate, vol = map(ql.QuoteHandle, quotes)
    curves = (ql.YieldTermStructureHandle(ql.FlatForward(TODAY, each, ql.Actual365Fixed())) for each in (carry, rate))
    vols = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), vol, ql.Actual365Fixed()))
    return ql.BlackScholesMertonProcess(spot, *curves, vols), quotes


@cache
def _built(engine: EngineMaker, *settings: float) -> ql.PricingEngine:
    return engine(_process()[0], *settings)


def _precise_american(process: ql.BlackScholesMertonProcess) -> ql.PricingEngine:
    """Within 2e-6 of spot of QuantLib's `highPrecisionScheme`, in an eighth of the time."""
    return ql.QdFpAmericanEngine(process, ql.QdFpLegendreTanhSinhScheme(35, 10, 20, 1e-10))


def _npv(option: ql.Instrument, engine: EngineMaker, given: Inputs, *settings: float, days: int = A_YEAR) -> float:
    quotes, years = _process()[1], days / A_YEAR
    rate = -math.log(given.discount) / years
    levels = given.spot, rate - math.log(given.forward / given.spot) / years, rate, given.total_vol / math.sqrt(years)
    for quote, level in zip(quotes, levels, strict=True):
        quote.setValue(level)
    option.setPricingEngine(_built(engine, *settings))
    try:
        return float(option.NPV())
    finally:
        option.setPricingEngine(None)  # or every later change of a quote would be announced to this option too


def _side(trade: TradeRow) -> int:
    return ql.Option.Call if trade.sign > 0 else ql.Option.Put


def _payoff(trade: TradeRow) -> ql.Payoff:
    if trade.payoff != "digital":
        return ql.PlainVanillaPayoff(_side(trade), trade.strike)
    if trade.payout == "asset":
        return ql.AssetOrNothingPayoff(_side(trade), trade.strike)
    return ql.CashOrNothingPayoff(_side(trade), trade.strike, trade.cash)


def _european(days: int = A_YEAR) -> ql.Exercise:
    return ql.EuropeanExercise(TODAY + days)


def _american(*, at_expiry: bool) -> ql.Exercise:
    return ql.AmericanExercise(TODAY, TODAY + A_YEAR, at_expiry)


def european(trade: TradeRow) -> Engine:
    """The engine for a vanilla or a digital.

    A digital on a smile is the limit of a spread of vanillas, so the smile's slope adds its vega term.
    """
    side, strike = _side(trade), trade.strike
    if trade.is_normal:
        return Engine(
            "bachelierBlackFormula",
            lambda i: ql.bachelierBlackFormula(side, strike, i.forward, i.total_vol, i.discount),
        )
    if trade.payoff != "digital":
        return Engine("blackFormula", lambda i: ql.blackFormula(side, strike, i.forward, i.total_vol, i.discount))
    payoff, at_strike = _payoff(trade), strike if trade.payout == "asset" else trade.cash

    def price(i: Inputs) -> float:
        if not i.total_vol:
            return i.discount * payoff(i.forward)
        vega = ql.BlackCalculator(ql.PlainVanillaPayoff(side, strike), i.forward, i.total_vol, i.discount).vega(1.0)
        return (
            ql.BlackCalculator(payoff, i.forward, i.total_vol, i.discount).value()
            - trade.sign * at_strike * vega * i.skew / strike
        )

    return Engine("BlackCalculator", price, 1e-8)


def american(trade: TradeRow, today: Inputs) -> Engine:
    """The engine for an American option.

    An exercise settles at its own spot date. We discount that lag at the rate to delivery: hence 2e-5.
    """
    if not today.total_vol:
        return european(trade)
    raised = trade.is_normal * DISPLACEMENT * today.total_vol
    option = ql.VanillaOption(ql.PlainVanillaPayoff(_side(trade), trade.strike + raised), _american(at_expiry=False))

    def by(engine: EngineMaker, *settings: float) -> Price:
        def price(i: Inputs) -> float:
            total_vol = i.total_vol / math.sqrt((i.spot + raised) * (trade.strike + raised)) if raised else i.total_vol
            seen = i._replace(
                spot=i.spot + raised,
                forward=i.forward + raised,
                discount=i.discount / i.to_spot_date,
                total_vol=total_vol,
            )
            return i.to_spot_date * _npv(option, engine, seen, *settings)

        return price

    exact = by(_precise_american)
    try:
        exact(today)
    except RuntimeError:  # two exercise boundaries
        return Engine("FdBlackScholesVanillaEngine", by(ql.FdBlackScholesVanillaEngine, 400, 1600, 2), 2e-5, 2e-2, 0.05)
    return Engine("QdFpAmericanEngine", exact, 2e-5, 5e-3, 0.01)


def asian(trade: TradeRow, today: Inputs, quadrature: Callable[..., float] | None = None) -> Engine:
    """The engine for an Asian option. A `quadrature` takes the place of QuantLib's for an arithmetic average.

    Prices are in units of today's spot, which keeps a product of hundreds of fixings finite.
    """
    ticks = [round(share * trade.ticks) for share in trade.fixing_shares] if trade.fixed_share < 1 else []
    past = round(len(ticks) * trade.fixed_share / (1 - trade.fixed_share)) if ticks else 1
    count, so_far, geometric = len(ticks) + past, trade.average_so_far if past else 1.0, trade.average == "geometric"
    ahead, at_spot, side = [tick for tick in ticks if tick > 0], ticks.count(0), _side(trade)

    def known(i: Inputs) -> float:
        """The part of the average, or of its log, that is already fixed."""
        now = i.spot if trade.ticks else i.forward
        return (
            past * math.log(so_far) + at_spot * math.log(now) if geometric else past * so_far + at_spot * now
        ) / count

    def normal(i: Inputs) -> float:
        times = [(tick - i.ticks_passed) / (trade.ticks - i.ticks_passed) for tick in ahead]
        share = sum((2 * (len(times) - n) - 1) * time for n, time in enumerate(times)) / count**2
        mean = known(i) + i.forward * len(ahead) / count
        return ql.bachelierBlackFormula(side, trade.strike, mean, i.total_vol * math.sqrt(share), i.discount)

    def lognormal(i: Inputs) -> float:
        days, unit = round(trade.ticks - i.ticks_passed), today.spot
        dates = [TODAY + round(tick - i.ticks_passed) for tick in ahead]
        seen = i._replace(spot=i.spot / unit, forward=i.forward / unit)
        if not ahead:
            return i.discount * max(trade.sign * ((math.exp(known(i)) if geometric else known(i)) - trade.strike), 0.0)
        if geometric:
            product = math.exp(count * known(i) - (past + at_spot) * math.log(unit))
            payoff = ql.PlainVanillaPayoff(side, trade.strike / unit)
            option = ql.DiscreteAveragingAsianOption(
                ql.Average.Geometric, product, past + at_spot, dates, payoff, _european(days)
            )
            return unit * _npv(option, ql.AnalyticDiscreteGeometricAveragePriceAsianEngine, seen, days=days)
        weight = len(ahead) / count
        strike = (trade.strike - known(i)) / weight
        if quadrature and strike > 0:
            times, drift = (np.array(ahead) - i.ticks_passed) / days, math.log(i.forward / i.spot)
            return weight * i.discount * i.spot * quadrature(trade.sign, strike / i.spot, times, drift, i.total_vol)
        mean = sum(i.spot * (i.forward / i.spot) ** ((date - TODAY) / days) for date in dates) / len(dates)
        # Cutting its quadrature short biases the mean, so it prices the side that is out of the money.
        value = i.discount * max(trade.sign * (mean - strike), 0.0)
        if strike > 0:
            payoff = ql.PlainVanillaPayoff(ql.Option.Put if strike < mean else ql.Option.Call, strike / unit)
            option = ql.DiscreteAveragingAsianOption(ql.Average.Arithmetic, 0.0, 0, dates, payoff, _european(days))
            value += unit * _npv(option, ql.ChoiAsianEngine, seen, 15.0, 2**11, days=days)
        return weight * value

    if trade.is_normal:
        return Engine("bachelierBlackFormula", normal, tolerance=1e-3)
    if geometric:
        return Engine("AnalyticDiscreteGeometricAveragePriceAsianEngine", lognormal, tolerance=1e-3)
    if not quadrature and len(ahead) > MOST_CHOI_FIXINGS and today.total_vol:
        raise NoEngine(f"QuantLib's Asian engine is too low with over {MOST_CHOI_FIXINGS} fixings to come")
    name = "quadrature" if quadrature else "ChoiAsianEngine"
    return Engine(name, lognormal, AVERAGE_PRECISION * today.total_vol + 1e-7, 1e-2, 0.01)


def _exponent(given: Inputs, *levels: float) -> float:
    """The size of ln (barrier / spot)^(2 carry / variance - 1), on which the reflection formulas overflow."""
    drift = abs(2 * math.log(given.forward / given.spot) / given.total_vol**2 - 1)
    return drift * max(abs(math.log(level / given.spot)) for level in levels if 0 < level < math.inf)


def barrier(trade: TradeRow, today: Inputs) -> Engine:
    """A barrier, digital or touch that is still undecided. The payoff and each payment are valued apart."""
    if trade.monitoring != "continuous":
        raise NoEngine("QuantLib has no engine for barriers monitored on given days")
    is_double, has_window = trade.low > 0 and trade.high < math.inf, trade.opens > 0 or trade.closes < trade.ticks
    if has_window:
        return _window(trade, today, is_double)
    if _exponent(today, trade.low, trade.high) > LARGEST_EXPONENT / (10 if is_double else 1):
        raise NoEngine("QuantLib's barrier engines are wrong where the carry is large against the vol")
    name, parts = (_double if is_double else _single)(trade, today)
    return Engine(name, lambda i: sum(part(i) for part in parts), 1e-7 if is_double else 1e-9)


def _single(trade: TradeRow, today: Inputs) -> tuple[str, list[Price]]:
    is_up, knocks_in = trade.high < math.inf, trade.knocks_in
    level, side = trade.high if is_up else trade.low, ql.Option.Call if is_up else ql.Option.Put
    kind = getattr(ql.Barrier, ("Up" if is_up else "Down") + ("In" if knocks_in else "Out"))

    def one_touch(payoff: ql.Payoff, *, at_expiry: bool) -> Price:
        option = ql.VanillaOption(payoff, _american(at_expiry=at_expiry))
        return lambda i: _npv(option, ql.AnalyticDigitalAmericanEngine, i)

    def cash(amount: float, *, at_hit: bool, if_hit: bool) -> Price:
        if (
            at_hit
            and (math.log(today.forward / today.spot) / today.total_vol**2 - 0.5) ** 2
            < 2.02 * math.log(today.discount) / today.total_vol**2
        ):
            raise NoEngine("QuantLib gives NaN for a payment at the hit when the rate is negative")
        touch = one_touch(ql.CashOrNothingPayoff(side, level, 1.0), at_expiry=not at_hit)
        return lambda i: amount * (touch(i) if if_hit else i.discount - touch(i))

    if trade.payoff == "touch":
        at_hit = trade.pay_at == "hit"
        if trade.payout == "cash" or at_hit:
            return "AnalyticDigitalAmericanEngine", [
                cash(trade.cash if trade.payout == "cash" else level, at_hit=at_hit, if_hit=knocks_in)
            ]
        asset = one_touch(ql.AssetOrNothingPayoff(side, level), at_expiry=True)
        return "AnalyticDigitalAmericanEngine", [asset if knocks_in else lambda i: i.discount * i.forward - asset(i)]
    is_digital = trade.payoff == "digital"
    engine = ql.AnalyticBinaryBarrierEngine if is_digital else ql.AnalyticBarrierEngine
    option = ql.BarrierOption(
        kind, level, 0.0, _payoff(trade), _american(at_expiry=True) if is_digital else _european()
    )
    rebates = [cash(trade.rebate, at_hit=not knocks_in, if_hit=not knocks_in)] if trade.rebate else []
    return engine.__name__, [lambda i: _npv(option, engine, i), *rebates]


def _double(trade: TradeRow, today: Inputs) -> tuple[str, list[Price]]:
    low, high, is_touch = trade.low, trade.high, trade.payoff == "touch"
    if trade.payoff == "digital" or (is_touch and (trade.payout == "asset" or trade.pay_at == "hit")):
        raise NoEngine("QuantLib has no reliable engine for this payout between two barriers")
    if trade.rebate:
        raise NoEngine("QuantLib's double-barrier engines ignore the rebate")
    width = math.log(high / low) / today.total_vol
    if width < NARROWEST_CORRIDOR:
        raise NoEngine("QuantLib's double-barrier series is cut short in so narrow a corridor")
    if is_touch and width > 25:
        raise NoEngine("QuantLib's double no-touch series does not converge in so wide a corridor")
    if not is_touch and (trade.strike < low if trade.sign > 0 else trade.strike > high):
        raise NoEngine("QuantLib's double-barrier engine is wrong for a strike outside the corridor")
    if not is_touch and (trade.strike >= high if trade.sign > 0 else trade.strike <= low):
        raise NoEngine("QuantLib's double-barrier engines are not reliable for a strike outside the corridor")
    kind = ql.DoubleBarrier.KnockIn if trade.knocks_in else ql.DoubleBarrier.KnockOut
    payoff = ql.CashOrNothingPayoff(ql.Option.Call, 0.0, trade.cash) if is_touch else _payoff(trade)
    engine = ql.AnalyticDoubleBarrierBinaryEngine if is_touch else ql.AnalyticDoubleBarrierEngine
    option = ql.DoubleBarrierOption(kind, low, high, 0.0, payoff, _european())
    return engine.__name__, [lambda i: _npv(option, engine, i)]


def _window(trade: TradeRow, today: Inputs, is_double: bool) -> Engine:
    """The engine for a window barrier.

    A knock-in is the vanilla less the knock-out: QuantLib's own are missing, or wrong for puts.
    """
    is_front, is_up = trade.opens <= 0, trade.high < math.inf
    level = trade.high if is_up else trade.low
    if is_double or trade.payoff != "vanilla" or (not is_front and trade.closes < trade.ticks):
        raise NoEngine("QuantLib's window engine takes one barrier on a vanilla, at the start or the end of its life")
    if trade.rebate:
        raise NoEngine("QuantLib's window engine ignores the rebate")
    if not is_front and (trade.strike >= level if trade.sign > 0 else trade.strike <= level):
        raise NoEngine("QuantLib's window engine lacks this strike for a window at the end")
    if trade.opens >= trade.ticks or trade.closes <= 0:
        raise NoEngine("QuantLib's window engine takes no window of a single moment")
    if _exponent(today, level) > LARGEST_WINDOW_EXPONENT:
        raise NoEngine("QuantLib's window engine loses its precision where the carry is large against the vol")
    kind, vanilla = ql.Barrier.UpOut if is_up else ql.Barrier.DownOut, european(trade).price
    span = ql.PartialBarrier.Start if is_front else ql.PartialBarrier.EndB2

    def price(i: Inputs) -> float:
        days, edge = (
            round(trade.ticks - i.ticks_passed),
            round((trade.closes if is_front else trade.opens) - i.ticks_passed),
        )
        option = ql.PartialTimeBarrierOption(kind, span, level, 0.0, TODAY + edge, _payoff(trade), _european(days))
        out = _npv(option, ql.AnalyticPartialTimeBarrierOptionEngine, i, days=days)
        return vanilla(i) - out if trade.knocks_in else out

    return Engine("AnalyticPartialTimeBarrierOptionEngine", price, 1e-6 * math.exp(_exponent(today, level)), 2e-2)
