"""Files as people save them give the clean file's table, or a message that names the cause."""

import datetime as dt
import gzip
import io
import re
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from risk.problems import InputError
from risk.tables import ReadOptions, cells, delimited, read_table, sources

HEADER = "trade_id,book,notional,strike,expiry\n"
BODY = "007,FX/Options,1500000,1.1302,2026-09-18\n008,FX/Linear,-250000,,2027-03-12\n=1+1,NA,9000,152.5,2026-01-05\n"
CLEAN = HEADER + BODY
NAMES = HEADER.strip().split(",")
EXPECTED = pd.DataFrame(
    {
        "trade_id": ["007", "008", "=1+1"],
        "book": ["FX/Options", "FX/Linear", "NA"],
        "notional": [1.5e6, -2.5e5, 9e3],
        "strike": [1.1302, np.nan, 152.5],
        "expiry": np.array(["2026-09-18", "2027-03-12", "2026-01-05"], "M8[s]"),
    }
)
ROWS = [NAMES, *EXPECTED.astype(object).fillna("").to_numpy().tolist()]


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1500000", "1.500.000").replace("9000", "9.000"),
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces and quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "indented quotes": "".join(' "' + line.replace(",", '",', 1) + "\n" for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "title": "Positions, end of day\nExported:,2025-09-17\nRows:,3\n\n" + CLEAN,
    "padded title": "Positions,,,,\nAs of,2025-09-17,,,\n" + CLEAN,
    "long preamble": "a remark\n" * 400 + CLEAN,
    "group names": "Trade,,Terms,,\n" + CLEAN,
    "units": HEADER + ",,(units),[ccy],yyyy-mm-dd\n" + BODY,
    "total": CLEAN + "Total,,1259000,,\n",
    "footnote": CLEAN + "\nSource: the booking system\n",
    "fenced": "```csv\n" + CLEAN + "```\n",
    "two files joined": CLEAN.replace("008", HEADER + "008"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(positions=CLEAN),
    "parquet": EXPECTED.to_parquet(),
}


@pytest.mark.parametrize("expect", [NAMES, ()], ids=["by name", "by shape"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_each_form_gives_the_clean_table(saved, form, expect):
    table = read_table(saved(SAVED_AS[form]), expect=expect)
    pd.testing.assert_frame_equal(table.to_frame(), EXPECTED)
    assert table.problems == []
    assert bool(table.notes) == (form in ("total", "footnote", "fenced", "two files joined"))


@pytest.mark.parametrize("ending", ["", "\n", "\n\n", "\nEnd of report", "\nTotal,,5\n\nEnd of report\n"])
def test_a_long_file_keeps_every_row_whatever_its_ending(saved, ending):
    table = read_table(saved("Title\n" + HEADER + (BODY * 1000).strip() + ending), expect=NAMES)
    pd.testing.assert_frame_equal(table.to_frame(), pd.concat([EXPECTED] * 1000, ignore_index=True))
    assert (table.rows.tolist(), table.problems) == (list(range(3, 3003)), [])


def test_rows_of_other_widths_keep_their_place_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    rows = [f'{n},"a\nb",5' + ["", "", ",x", "", ",y,z", "", ""][n % 7] for n in range(300)]
    table = read_table(saved("id,book,x\n" + "\n".join(rows)), expect=["id", "book"])
    assert table.text("id").tolist() == list(map(str, range(300)))
    assert table.refused.tolist() == [n % 7 in (2, 4) for n in range(300)]


@pytest.mark.parametrize(
    ("content", "cell"),
    [
        ("Rates, daily\nid;x\n1;1,5\n2;2,5\n", "1,5"),
        ("id,x\n1,a|b;c\n2,d|e;f\n", "a|b;c"),
        ('id, x\n1, "say, ""hi"""\n2, 5" pipe\n', 'say, "hi"'),
        ('id|x\n1|"a\nb"\n2|5" pipe\n', "a\nb"),
    ],
)
def test_a_sign_within_a_cell_does_not_split_it(saved, content, cell):
    table = read_table(saved(content), expect=["id", "x"])
    assert (table.text("x")[0], len(table), table.problems) == (cell, 2, [])


@pytest.mark.parametrize("separator", ",;\t| ")
@pytest.mark.parametrize("title", ["", "Desk report, London, 17 Sep 2025\nRun by risk; all books\n"])
@pytest.mark.parametrize("footnote", ["", "Source: risk system\n", "Rates are mid, at 4 pm.\nEnd of report\n"])
@pytest.mark.parametrize("rows", [2, 30])
def test_no_title_or_footnote_hides_the_separator(saved, separator, title, footnote, rows):
    day, rate = ("2025-01-{:02}" if separator == " " else "{} Jan 2025"), ("1.5" if separator == "," else "1,5")
    body = "".join(f"{day.format(row + 1)}{separator}{rate}\n" for row in range(rows))
    table = read_table(saved(f"{title}date{separator}rate\n{body}{footnote}"), expect=["date", "rate"])
    assert table.dates("date")[:rows].tolist() == [dt.date(2025, 1, row + 1) for row in range(rows)]
    assert table.numbers("rate")[:rows].tolist() == [1.5] * rows
    assert not table.refused[:rows].any()
    assert table.refused[rows:].all()  # a footnote that holds the separator could be a faulty row
    assert len(table) == rows or separator in footnote


@pytest.mark.parametrize(
    "text",
    [
        "Month,Brent price\nSep 2025,150\nAug 2025,140\n",
        "Book name,Limit\nDesk 1,150\nDesk 2,140\n",
        "17 Sep 2025,150\n16 Sep 2025,140\n",
    ],
)
def test_a_comma_between_digits_may_be_the_separator(saved, text):
    table = read_table(saved(text))
    assert table.numbers(table.columns[1]).tolist() == [150, 140]


def test_rows_are_counted_as_a_spreadsheet_shows_them(saved):
    assert read_table(saved("Title\n\na,b\n1,2\n\n3,4\n")).rows.tolist() == [4, 6]
    table = read_table(saved('a,b\n"two\nlines",2\nx,4\n'))
    assert (table.rows.tolist(), table.text("a").tolist()) == ([2, 3], ["two\nlines", "x"])


@pytest.mark.parametrize("padding", [0, 500])
@pytest.mark.parametrize("row", ["009,FX,1,000,,", "009,FX,1.2,2026-01-05", "009,FX,10"])
def test_a_ragged_row_is_refused_and_no_other(saved, row, padding):
    table = read_table(saved(CLEAN + BODY * padding + row + "\n" + BODY), expect=NAMES)
    table.numbers("strike")
    assert [problem.row for problem in table.problems] == table.rows[table.refused].tolist() == [5 + 3 * padding]


@pytest.mark.parametrize("content", ['a,b\n1,"x\n2,y\n3,z\n', 'a,b\n1,"x\n2,y\n3,"z"\n', 'a,b\n1,"x'])
def test_an_open_quote_swallows_no_rows(saved, content):
    with pytest.raises(InputError, match="row 2: a quotation mark"):
        read_table(saved(content))


@pytest.mark.parametrize("expect", [NAMES, ()])
def test_a_faulty_first_row_is_not_taken_for_a_header(saved, expect):
    table = read_table(saved(HEADER + "006,FX,1000,1.2,next week\n" + BODY), expect=expect)
    assert (table.columns, len(table)) == (NAMES, 4)


def test_rows_above_the_header_are_not_lost(saved):
    path = saved(BODY + HEADER + BODY)
    with pytest.raises(InputError, match="row 1: looks like data"):
        read_table(path, expect=NAMES)
    assert len(read_table(path, ReadOptions(header_row=4), expect=NAMES)) == 3
    table = read_table(saved("book,trade_id,expiry,notional\nFX,1,2026-01-05,5\n\n" + CLEAN), expect=NAMES)
    assert table.refused.tolist() == [False, True, True, True, True]


def test_a_firm_called_total_is_kept(saved):
    table = read_table(saved("vendor,date,amount\nShell,2025-01-02,5\nTotal,2025-01-03,5\nTotal,,10\n"))
    assert table.rows.tolist() == [2, 3]


def test_a_file_without_a_header_loses_no_row(saved):
    for rows in (1, 2, 5):
        assert len(read_table(saved("2025-01-02,1.5\n" * rows))) == rows


def test_names_match_regardless_of_case_and_a_mapping_wins(saved):
    path = saved("Trade ID,Deal No,BOOK,Amount (AMT),Desk Head\n1,2,FX,5,Ann\n")
    table = read_table(path, expect=NAMES, rename={"deal no": "trade_id", "AMT": "notional", "Dsk Head": "owner"})
    assert table.columns == ["Trade ID (file)", "trade_id", "book", "notional", "Desk Head"]
    assert "did you mean 'Desk Head'" in str(*table.problems)


def test_repeated_headers_lose_nothing(saved):
    table = read_table(saved("strike,Strike,tag,tag,\n1,2,a,b,c\n"), expect=NAMES)
    assert table.to_frame().iloc[0].tolist() == [1, 2, "a", "b", "c"]
    assert "both strike" in str(*table.problems)


def test_another_encoding_is_named_or_refused(saved):
    path = saved("book,x\nZürich,1\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"row 2.*`encoding`"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding="cp1252")).text("book")[0] == "Zürich"


def test_an_accent_is_the_same_however_it_is_stored(saved):
    assert read_table(saved("book,x\nZu\u0308rich,1\nZürich,2\n")).codes("book")[1].tolist() == ["Zürich"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no table"),
        ("\n,,\n", "no table"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (zipped(a=CLEAN)[:-30], "damaged"),
        (EXPECTED.to_parquet()[:-30], "damaged"),
        (b"\xd0\xcf\x11\xe0 and no more", "workbook"),
        (zipped(a=CLEAN, b=CLEAN), "several files"),
        (CLEAN.encode("utf-16"), "`encoding`"),
        (CLEAN.encode("utf-16-le"), "`encoding`"),
        ("<html><table><tr><td>1,2</td></tr></table>", "web page"),
        ("a," * 110_000, "limit"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_an_unreadable_file_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(content))


def test_a_missing_file_suggests_its_neighbour(saved):
    with pytest.raises(InputError, match=r"did you mean 'positions\.csv'"):
        read_table(saved(CLEAN, "positions.csv").with_name("position.csv"))


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode()), lambda text: zipped(a=text)])
def test_the_size_limit_is_on_unpacked_bytes(saved, monkeypatch, pack):
    monkeypatch.setattr(sources, "MAX_BYTES", 2000)
    with pytest.raises(InputError, match="limit"):
        read_table(saved(pack(CLEAN + BODY * 100)))


def test_the_row_limit(saved, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="4 rows"):
        read_table(saved(CLEAN))


def test_the_sheet_with_the_table_is_found(workbook):
    path = workbook(Notes=[["Read me"], ["Made on", dt.date(2025, 9, 17)]], Trades=[["Title"], [], *ROWS])
    for expect in (NAMES, ()):
        table = read_table(path, expect=expect)
        pd.testing.assert_frame_equal(table.to_frame(), EXPECTED)
        assert (table.rows[0], table.name[-8:]) == (4, "[Trades]")


def test_trades_on_two_sheets_are_not_halved(workbook):
    path = workbook(Options=ROWS, Forwards=[row[:3] for row in ROWS[:2]])
    with pytest.raises(InputError, match="`sheet`"):
        read_table(path, expect=NAMES)
    assert len(read_table(path, ReadOptions(sheet="forwards"))) == len(read_table(path, ReadOptions(sheet=2))) == 1


def test_a_cell_means_what_excel_shows(workbook):
    rows = [["id", "rate", "x"], [(7, "000"), (0.0435, "0.00%"), 1.125], [8, (4.5, '0.0"%"'), "2,5"]]
    table = read_table(workbook(Sheet=rows))
    assert table.text("id").tolist() == ["007", "8"]
    assert table.numbers("rate", unit="percent").tolist() == [4.35, 4.5]
    assert table.numbers("rate", unit="decimal")[0] == 0.0435
    assert (table.numbers("x").tolist(), table.problems) == ([1.125, 2.5], [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rb"schemas.openxmlformats.org/spreadsheetml/2006/main", b"purl.oclc.org/ooxml/spreadsheetml/main"),
        (rb'<c (r="\w+") (s="\d+")', rb"<c \2 \1"),
        (rb' r="\w+"', b""),
    ],
    ids=["strict", "style first", "no references"],
)
def test_formats_are_seen_however_the_xml_is_written(workbook, saved, old, new):
    with zipfile.ZipFile(workbook(Sheet=[["id", "rate"], ["a", (0.0435, "0.00%")]])) as archive:
        parts = {name: re.sub(old, new, archive.read(name)) for name in archive.namelist()}
    assert read_table(saved(zipped(**parts))).numbers("rate", unit="percent").tolist() == [4.35]


def test_dates_that_a_spreadsheet_may_have_swapped_are_refused(workbook):
    for day, refused in ((4, True), (14, False)):
        table = read_table(workbook(Sheet=[["id", "x"], ["a", dt.date(2026, 3, day)], ["b", "25/04/2026"]]))
        table.dates("x")
        assert table.refused.tolist() == [refused, False]


def test_a_row_that_scales_the_numbers_is_not_skipped(saved):
    table = read_table(saved(HEADER + ",,(USD m),,\n" + BODY), expect=NAMES)
    table.numbers("notional")
    assert [problem.row for problem in table.problems] == [2]


def test_an_excel_error_is_not_a_blank(workbook):
    table = read_table(
        workbook(Sheet=[["id", "x"], ["a", 1], ["b", ("=1/0", None, "#DIV/0!")], ["c", ("=2", None, 2)]])
    )
    np.testing.assert_array_equal(table.numbers("x"), [1, np.nan, 2])
    assert "row 3, column x: '#DIV/0!' is a spreadsheet error" in str(*table.problems)


def test_a_formula_that_was_never_calculated_is_not_a_blank(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "x"], ["a", 1], ["b", "=B2*2"]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    table.numbers("x")
    assert table.refused.tolist() == [False, True]


def test_a_cell_merged_downwards_counts_for_each_row(workbook):
    path = workbook(lambda sheet: sheet.merge_range("B2:B4", "FX"), Sheet=ROWS)
    assert read_table(path).text("book").tolist() == ["FX"] * 3


def test_a_stray_far_cell_is_refused_before_it_fills_the_memory(workbook):
    with pytest.raises(InputError, match="limit"):
        read_table(workbook(lambda sheet: sheet.write("XFD1048576", "x"), Sheet=ROWS))


def test_a_frame_of_any_types():
    frame = pd.DataFrame(
        {
            "mixed": [1.125, "10m"],
            "category": pd.Categorical(["a", None]),
            "nullable": pd.array([2**60 + 1, None], "Int64"),
            "decimal": [Decimal("1.125"), None],
            "zoned": pd.to_datetime(["2025-09-17 23:00", None]).tz_localize("America/New_York"),
            "flag": [True, False],
            "lists": [[1], None],
            "nothing": [None, None],
        },
        pd.Index([12.0, 1e15], name="Trade ID"),
    )
    table = read_table(frame, expect=["trade_id"])
    assert table.text("trade_id").tolist() == ["12", "1000000000000000"]
    assert table.text("nullable").tolist() == [str(2**60 + 1), ""]
    assert table.numbers("mixed").tolist() == [1.125, 1e7]
    assert table.numbers("decimal")[0] == 1.125
    assert table.dates("zoned").tolist() == [dt.date(2025, 9, 17), None]
    assert table.flags("flag").tolist() == [1, 0]
    assert table.blank("nothing").all() and table.blank("absent").all()
    assert (table.to_frame().shape, table.problems) == ((2, 9), [])
    assert table.to_frame()["nullable"][0] == 2**60 + 1
    assert table.sha256 == read_table(frame.copy()).sha256 != read_table(frame.assign(flag=True)).sha256


@pytest.mark.parametrize("empty", ["text", "frame"])
def test_a_table_may_have_no_rows(saved, empty):
    table = read_table(saved(HEADER) if empty == "text" else EXPECTED[:0], expect=NAMES)
    assert table.columns == NAMES
    assert len(table.numbers("strike")) == len(table.dates("expiry")) == len(table.flags("x")) == 0
    assert len(table.to_frame()) == len(table.reasons()) == len(table.refused) == 0


@pytest.mark.parametrize("rows", ['1,x,"\n2,y,"\n', '1,"x,a\n2,y",b\n'])
def test_two_stray_quotation_marks_do_not_swallow_a_row(saved, rows):
    with pytest.raises(InputError, match="row 2: a quotation mark is not closed"):
        read_table(saved("id,book,note\n" + rows + "3,z,c\n"))
