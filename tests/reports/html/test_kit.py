import numpy as np
import pandas as pd
import pytest

from reports.html import Chart, Page, Tile, day, money, number, percent, status, text

TYPED = "</script><b>x</b> & <script>alert(1)</script>"


def every_block():
    page = Page(TYPED, "As of 2025-09-17", {"complete": False})
    page.banner([TYPED], [f"Warning {n}" for n in range(7)])
    page.tiles(Tile("VaR", "1,200", TYPED, unit="USD"), Tile("Limits", "104%", tone="bad"))
    page.section("Trades", TYPED)
    trades = pd.DataFrame({"id": [TYPED, *map(str, range(49))], "pv": [np.nan, *range(-9, 40)], "status": "breach"})
    page.table(trades, {"id": text("Trade"), "pv": money("Value", "USD"), "status": status()}, title="Trades", limit=40)
    page.section("Charts")
    x, dates = np.geomspace(1, 100, 20), pd.date_range("2025-01-01", periods=20)
    for name in "first", "second":
        with page.option("Pair", name):
            level = Chart("Level", x="Years", y="Move", y_format=".1%", log_x=True).band(x, x / 900, x / 400, "Band")
            page.charts(
                level.line(x, x / 600, TYPED).scatter(x, x / 500, "Seen", labels=dates).rule(x=15, name="15 years"),
                Chart("Steps", y="USD").line(dates, x * 1e4).bar(dates, np.sin(x) * 1e5, colour="sign"),
                Chart("Spread").histogram(np.sin(np.arange(500))).rule(x=-0.5, name="VaR", colour="bad"),
                Chart("Grid").heatmap(pd.DataFrame([[1, -2], [np.nan, 4]], ["007", TYPED], ["-1%", "+1%"])),
            )
    page.section("Methods")
    page.facts({TYPED: TYPED})
    return page


@pytest.mark.parametrize(
    ("column", "value", "shown"),
    [
        (money(), -1234567.5, "-1,234,568"),
        (money(), -0.2, "0"),
        (money(), np.nan, "\N{EN DASH}"),
        (number(), 1.234567891, "1.23457"),
        (number(), 12345678, "12,345,678"),
        (number(), np.inf, "inf"),
        (percent(), 0.0681, "6.8%"),
        (day(""), pd.Timestamp("2025-09-17"), "2025-09-17"),
        (day(""), pd.NaT, "\N{EN DASH}"),
    ],
)
def test_formats(column, value, shown):
    assert column(value) == shown


def test_a_page_works_in_a_browser_and_text_stays_text(visit, tmp_path):
    (tmp_path / "page.html").write_bytes(every_block().render())
    tab = visit(tmp_path / "page.html")
    for selector in "h1", ".banner li", "td", "dd":
        assert tab.locator(selector).first.inner_text() == TYPED
    assert TYPED in tab.locator(".legendtext").all_text_contents()
    assert {TYPED, "007"} <= set(tab.locator(".ytick").all_text_contents())
    assert "first 40 of 50 rows" in tab.inner_text(".cut")
    assert "INCOMPLETE" in tab.inner_text("main")

    tab.click("th.n")
    tab.click("button")
    assert tab.locator("td.n").all_inner_texts() == [*map(str, range(29, -10, -1)), "\N{EN DASH}"]
    tab.fill("input", "ALERT")
    assert tab.locator("tbody tr").count() == 1
    tab.select_option("select", "second")
    tab.wait_for_selector(".option:last-child figure:last-child .heatmaplayer image")


def test_a_huge_page_stays_small_enough_to_mail_and_keeps_its_spikes():
    page, values = Page("Large"), np.zeros(500_000)
    values[123_457] = 987_654
    page.table(pd.DataFrame({"words": ["long " * 300] * 5_000}), limit=5_000)
    page.charts(Chart("Series").line(np.arange(len(values)), values))
    html = page.render()
    assert len(html) < 10_000_000
    assert all(words in html.decode() for words in ("of 5,000 rows", "are thinned", "987654"))


def test_every_kind_of_series_becomes_a_plotly_figure():
    x, y = [1, 2], [3.0, -4.0]
    chart = Chart("P&L", x="Day", y_format=".1%", log_x=True).line(x, y, "Line").scatter(x, y, labels=x)
    chart.band(x, y, y).bar(x, y, colour="sign").histogram(y).heatmap(pd.DataFrame([y])).rule(y=0, name="Limit")
    figure = chart.figure()
    assert [trace.type for trace in figure.data] == ["scatter"] * 4 + ["bar", "bar", "heatmap"]
    assert (list(figure.data[0].y), figure.layout.title.text, len(figure.layout.shapes)) == (y, "P&amp;L", 1)
