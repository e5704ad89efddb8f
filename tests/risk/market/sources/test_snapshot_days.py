"""A snapshot's name, sheet, title and cells must agree about its day."""

import zipfile

import pandas as pd
import pytest

from risk import InputError

HISTORY = "date,EURUSD Curncy\n2025-09-12,1.15\n2025-09-15,1.16\n"
QUOTES = "Ticker,PX_LAST\nEURUSD Curncy,1.17\nUSDJPY Curncy,147\n"
GRID = "Tenor,ATM\n1M,7.5\n3M,7.1\n"
BOTH_DAYS = r"says 2025-09-17, but its .* says 2025-09-16; export"


def with_dates(euro, yen, header="Date"):
    return f"Ticker,{header},PX_LAST\nEURUSD Curncy,{euro},1.17\nUSDJPY Curncy,{yen},147\n"


def day_of(market, name, text, **source):
    sources = ["m.csv", {"file": name, "unit": "percent", **source}]
    return str(market({"m.csv": HISTORY, name: text}, market=sources).as_of)


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{title}\n\n{QUOTES}"
            for title in (
                "Closes as of 2025-09-16",
                "Closes of 16th September 2025",
                '"Closes of September 16, 2025"',
                "Closes 09/16/25",
                "As of 16 Sep 2025 (printed 17 Sep 2025)",
                "Printed 16 Sep 2025",
                "Printed 17 Sep 2025 with closes of 16 Sep 2025",
                "Closes 2025-9-16",
                '"Closes Sep. 16, 2025"',
                "Non-deliverable forwards 16 Sep 2025",
            )
        ),
        f"{QUOTES}\nAs of 16 Sep 2025\n",
        f"EURUSD 16 Sep 2025\n{GRID}",
        "factor,Close 16/09/2025\nFX.EURUSD,1.17\nFX.USDJPY,147\n",
        with_dates("2025-09-16", "2025-09-15"),
        with_dates("2025-09-16 16:59", "2025-09-16 16:58", "LAST_UPDATE_DT"),
        "date,FX.EURUSD\n2025-09-16,1.17\n",
    ],
)
@pytest.mark.parametrize("name", ["eod_20250917.csv", "2025-09-17/eod.csv"])
def test_yesterdays_snapshot_under_todays_name_is_refused(market, name, text):
    with pytest.raises(InputError, match=BOTH_DAYS):
        day_of(market, name, text)
    assert day_of(market, name, text, dated_by="contents") == "2025-09-16"


def test_so_it_is_in_a_path_with_as_of(market):
    files = {"m.csv": HISTORY, "eod_2025-09-17.csv": f"Closes as of 2025-09-16\n\n{QUOTES}"}
    with pytest.raises(InputError, match=BOTH_DAYS):
        market(files, "2025-09-17", market=["m.csv", "eod_{as_of}.csv"])


@pytest.mark.parametrize("others", [[], ["Notes"]])
def test_a_sheets_name_is_a_date_too(market, tmp_path, others):
    for name in ("eod_20250917.xlsx", "eod.xlsx"):
        with pd.ExcelWriter(tmp_path / name) as book:
            pd.DataFrame({"Ticker": ["EURUSD Curncy"], "PX_LAST": [1.17]}).to_excel(
                book, sheet_name="16.09.2025", index=False
            )
            for other in others:
                pd.DataFrame().to_excel(book, sheet_name=other)
    with pytest.raises(InputError, match=BOTH_DAYS):
        market({"m.csv": HISTORY}, market=["m.csv", "eod_20250917.xlsx"])
    assert str(market({"m.csv": HISTORY}, market=["m.csv", "eod.xlsx"]).as_of) == "2025-09-16"


def test_so_is_the_name_of_a_file_in_an_archive(market, tmp_path):
    with zipfile.ZipFile(tmp_path / "eod_20250917.zip", "w") as archive:
        archive.writestr("eod_20250916.csv", QUOTES)
    with pytest.raises(InputError, match=BOTH_DAYS):
        market({"m.csv": HISTORY}, market=["m.csv", "eod_20250917.zip"])


def test_title_and_cells_must_agree_too(market):
    with pytest.raises(InputError, match=BOTH_DAYS):
        day_of(market, "eod.csv", f"Closes of 17 Sep 2025\n\n{with_dates('2025-09-16', '2025-09-16')}")


@pytest.mark.parametrize("title", ["Closes of 18 Sep 2025", "Exported closes as of 18 Sep 2025", "FX 18.09.25"])
def test_tomorrows_snapshot_under_todays_name_is_refused(market, title):
    with pytest.raises(InputError, match=r"says 2025-09-17, but its title says .*2025-09-18"):
        day_of(market, "eod_20250917.csv", f"{title}\n\n{QUOTES}")


@pytest.mark.parametrize(
    ("name", "text", "source"),
    [
        ("eod_20250917.csv", f"Closes of 17/09/25 - printed 18 Sep 2025\n\n{QUOTES}", {}),
        ("eod_20250917.csv", f"Spot date 19 Sep 2025\n\n{QUOTES}", {}),
        ("eod_20250917.csv", f"Template of 1 Sep 2025\n\n{QUOTES}", {"dated_by": "name"}),
        ("eod_20250917.csv", f"{QUOTES}\nSource: a vendor. Methodology of 1 March 2021\n", {}),
        ("eod_20250917.csv", f"As of 2025-09-17\nPrevious close: 2025-09-16\n\n{QUOTES}", {}),
        ("eod_20250917.csv", f"COB 17/09/2025 value 19/09/2025\n\n{QUOTES}", {}),
        ("project_2024-01-15/eod.csv", with_dates("2025-09-17", "2025-09-17"), {}),
        ("eod_20250917.csv", with_dates("2025-09-17", "2025-09-16"), {}),
        ("eod_20250917.csv", with_dates("2025-09-16 22:00", "2025-09-16 22:00"), {"stamps": "opening"}),
        ("eod_20250917.csv", with_dates("2025-09-18", "2025-09-18"), {"shift_days": -1}),
        ("EURUSD_20250917.csv", f"Expiries 16 Oct 2025 and 16 Dec 2025\n{GRID}", {}),
        ("export_20250930/eod_20250917.csv", QUOTES, {}),
        ("history_20250930.csv", "date,FX.EURUSD\n2025-09-16,1.17\n2025-09-17,1.18\n", {}),
        ("eod.csv", f"As of 17 Sep 2025 - generated 18 Sep 2025\n\n{QUOTES}", {}),
    ],
)
def test_dates_that_do_not_contradict_the_day_pass(market, name, text, source):
    assert day_of(market, name, text, **source) == "2025-09-17"


def test_an_expiry_does_not_date_a_snapshot(market):
    assert day_of(market, "eod.csv", "Expiry 16 Dec 2025\n\nTicker,PX_LAST\nUSDJPY Curncy,147\n") == "2025-09-15"


def test_a_clear_date_decides_an_ambiguous_one(market):
    assert day_of(market, "eod_20251009.csv", f"Closes of 09/10/2025\n\n{QUOTES}") == "2025-10-09"
    with pytest.raises(InputError, match="its title says 2025-09-10 or 2025-10-09"):
        day_of(market, "eod_20251010.csv", f"Closes of 09/10/2025\n\n{QUOTES}")


def test_a_date_that_does_not_exist_is_not_taken_for_today(market):
    with pytest.raises(InputError, match="the one in its title is unclear"):
        day_of(market, "eod.csv", f"Closes of 31 Sep 2025\n\n{QUOTES}")


def test_an_override_keeps_its_own_date_whatever_its_file_is_called(market):
    files = {"m.csv": HISTORY, "o_2025-09-15.csv": "factor,date,value,reason\nFX.EURUSD,2025-09-12,1.14,checked\n"}
    history = market(files, "2025-09-15", market=["m.csv"], overrides="o_{as_of}.csv")
    assert history.quotes.table["FX.EURUSD"].tolist() == [1.14, 1.16]
