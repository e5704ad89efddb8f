import pytest

from risk.market.conventions import Conventions
from risk.market.settings import MarketSettings
from risk.market.surfaces import smile_table
from tests.support.small import FLAT, history_of

VOLS = {"25C": 0.095, "25P": 0.112, "10C": 0.097, "10P": 0.129}
BY_DELTA = {f"VOL.USDJPY.1Y.{point}": vol for point, vol in VOLS.items()}


@pytest.mark.parametrize(
    "given",
    [
        {"levels": FLAT | BY_DELTA, "days": 5},
        {"levels": FLAT | BY_DELTA, "pairs": {"JPYUSD": {"atm": "forward"}}},
        {"fixed": {name: f"{vol:%}" for name, vol in BY_DELTA.items()}},
    ],
)
def test_the_smile_gives_back_vols_quoted_by_delta(given):
    history = history_of(**given)
    assert not history.quotes.problems
    assert history.today.levels["VOL.USDJPY.1Y.RR25"] == pytest.approx(-0.017)
    vols = smile_table(history.today, ["VOL.USDJPY.1Y.ATM"]).set_index("point")["vol"]
    assert vols.to_dict() == pytest.approx(VOLS | {"ATM": 0.10}, abs=1e-10)


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"VOL.USDJPY.1Y.25C": 0.095}, "VOL.USDJPY.1Y.25C needs VOL.USDJPY.1Y.25P"),
        (BY_DELTA | {"VOL.USDJPY.1Y.25C": -0.005}, "not its spread to ATM"),
        (BY_DELTA | {"VOL.USDJPY.1M.BF25": 0.003}, "Quote all its tenors one way"),
    ],
)
def test_vols_by_delta_that_cannot_be_read_are_explained(levels, message):
    (problem,) = history_of(FLAT | levels).quotes.problems
    assert message in problem.message


def test_a_pairs_settings_count_when_it_is_also_listed_the_other_way_up():
    pairs = {"USDJPY": {"point": 0.01}, "JPYUSD": {"strangle": "smile", "atm": "forward"}}
    how = Conventions(MarketSettings(pairs=pairs)).smile("USDJPY")
    assert not how.market_strangle and not how.delta_neutral_atm
