import numpy as np
import pytest

import reports
from reports.steps.controls import round_trips
from tests.support import small as support

SMALL = {"var": {"window": 200}}
RING = [
    {"book": "A", "counterparty": "Shell Co", "notional": -3.7e6, "trade_date": "2025-09-10"},
    {"book": "B", "counterparty": "SHELL CO", "notional": 3.7e6, "trade_date": "2025-09-11"},
    {"book": "B", "counterparty": "A", "notional": -3.68e6, "trade_date": "2025-09-15"},
]


def trips(*rows, **config):
    quotes, positions = support.quotes(days=300), support.trades(*rows)
    return reports.run(SMALL | config, market=quotes, positions=positions, write=False).controls.query(
        "check == 'round_trip'"
    )


def test_a_position_that_comes_back_to_its_book_is_a_finding():
    (trip,) = trips(*RING).itertuples()
    assert (trip.status, trip.subject) == ("suspect", "T2")
    assert "A -> Shell Co -> B -> A, with T0, T1" in trip.detail
    assert trips(*RING, accept=[{"trade": "T1"}]).empty


@pytest.mark.parametrize("legs_at_once", [1, 1_000])
def test_a_trip_through_several_files_is_found(tmp_path, monkeypatch, legs_at_once):
    monkeypatch.setattr(round_trips, "LEGS_AT_ONCE", legs_at_once)
    positions = support.trades(*RING, {"strike": 1.3}, {"strike": 1.4})
    positions[:1].to_csv(tmp_path / "desk_a.csv", index=False)
    positions[1:3].rename(columns={"counterparty": "cpty"}).to_parquet(tmp_path / "desk_b.parquet")
    positions[3:4].drop(columns="counterparty").to_csv(tmp_path / "desk_c.csv", index=False)
    positions[4:].to_csv(tmp_path / "desk_d.csv", index=False)
    settings = SMALL | {"positions": str(tmp_path / "desk_*"), "output": str(tmp_path / "out")}
    run = reports.run(settings, market=support.quotes(days=300), write=False)
    (trip,) = run.controls.query("check == 'round_trip'").itertuples()
    assert (trip.status, trip.subject, trip.detail) == ("suspect", "T2", trips(*RING)["detail"].item())
    assert trip.file.endswith("desk_b.parquet")
    assert not any("Round trips" in test for test in run.manifest["not_run"])


def test_without_dates_there_and_back_is_found():
    assert len(trips({"counterparty": "X"}, {"counterparty": "X", "notional": -1e6})) == 1


@pytest.mark.parametrize(
    "change", [{"strike": 1.25}, {"notional": 3e6}, {"counterparty": ""}, {"trade_date": "2025-09-16"}]
)
def test_what_breaks_a_round_trip(change):
    assert trips(RING[0], RING[1] | change, RING[2]).empty


def test_both_sides_of_an_internal_trade_are_no_round_trip():
    assert trips({"book": "A", "counterparty": "B"}, {"book": "B", "counterparty": "A", "notional": -1e6}).empty


def test_a_book_that_trades_both_ways_all_day_has_only_ordinary_trips():
    random = np.random.default_rng(0)
    rows = [{"counterparty": f"C{random.integers(5)}", "notional": random.choice([1e6, -1e6])} for _ in range(80)]
    assert set(trips(*rows)["status"]) == {"ordinary"}


def test_a_few_trips_with_one_counterparty_are_no_habit():
    rows = [{"counterparty": "X", "notional": sign * size} for size in (1e6, 2e6, 3e6, 4e6) for sign in (1, -1)]
    assert trips(*rows)["status"].tolist() == ["suspect"] * 4
