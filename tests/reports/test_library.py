"""mrisk as an editor and a notebook see it."""

import ast
import os
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure
from typer.testing import CliRunner

import reports
import risk
from reports import store
from reports.cli import app
from tests import ROOT
from tests.support.days import LINEAR, MARKET, MIXED, figure
from tests.support.small import AS_OF, quotes, trades

FRAMES = {"positions": LINEAR, "market": MARKET}
JOBS = {
    "run": lambda **more: reports.run(**FRAMES, **more),
    "backtest": lambda **more: reports.backtest(days=20, **FRAMES, **more),
    "evt": lambda **more: reports.evt(underlyings="EURUSD", market=quotes({"FX.EURUSD": 1.18}, 8_000), **more),
    "whatif": lambda **more: reports.whatif(trades({"trade_id": "New"}), **FRAMES, **more),
    "explain": lambda **more: reports.explain(**FRAMES, **more),
    "capital": lambda **more: reports.capital(**FRAMES, **more),
    "validate": lambda **more: reports.validate(**FRAMES, **more),
    "reconcile": lambda **more: reports.reconcile(pd.DataFrame({"trade_id": ["T0"], "pv": [1.0]}), **FRAMES, **more),
    "check": lambda: reports.check(**FRAMES),
    "audit": lambda: reports.audit(pd.DataFrame({"amount": np.geomspace(10, 1e6, 2_000)})),
    "anomalies": lambda: reports.anomalies(MARKET[["date", "FX.EURUSD"]]),
}
USERS_SCRIPT = """\
import reports
import risk

day = reports.run("config.yaml", write=False)
reveal_type(day)
reports.run(as_off="2025-09-17")
reports.backtest(days="many")
risk.valuations("book.csv", risk.load_history(risk.MarketSettings()).today)
risk.prise
"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("package", [risk, reports])
def test_the_stub_and_dir_have_every_public_name(package):
    stub = ast.parse(Path(package.__file__).with_suffix(".pyi").read_text())
    declared = {alias.asname: f"{package.__name__}.{line.module}" for line in stub.body for alias in line.names}
    assert declared == {name: getattr(package, name).__module__ for name in package.__all__}
    assert set(declared) <= set(dir(package))


def test_every_job_is_exported():
    assert {path.parent.name for path in ROOT.glob("reports/jobs/*/job.py")} <= set(reports.__all__)


@pytest.mark.parametrize("job", sorted(path.parent.name for path in ROOT.glob("reports/jobs/*/page.py")))
def test_every_page_has_the_name_by_which_a_notebook_finds_it(job):
    assert callable(getattr(import_module(f"reports.jobs.{job}.page"), f"{job}_page"))


def test_listing_the_names_and_the_commands_imports_no_numerical_library():
    code = "import sys, risk, reports.cli; dir(risk), dir(reports); print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


@pytest.mark.thorough
def test_mypy_sees_the_signatures_in_a_users_script():
    pytest.importorskip("mypy")
    Path("script.py").write_text(USERS_SCRIPT)
    # On PYTHONPATH the packages count as installed, so mypy reads them only if they have py.typed.
    command = [sys.executable, "-m", "mypy", "script.py"]
    Path("mypy.ini").write_text("[mypy]\n[mypy-numpy.*,numba.*,llvmlite.*,pyarrow.*,rich.*]\nfollow_imports = skip\n")
    said = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True).stdout
    assert 'Revealed type is "reports.result.Result"' in said
    errors = [line for line in said.splitlines() if ": error:" in line]
    assert [line.rpartition(" ")[2] for line in errors] == ["[call-arg]", "[arg-type]", "[arg-type]", "[attr-defined]"]


def test_version():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.output) == (0, f"mrisk {version('mrisk')}\n")


@pytest.mark.parametrize("job", JOBS)
def test_a_job_runs_on_frames_alone_writes_nothing_and_displays(job, tmp_path):
    result = JOBS[job]()
    html, charts = result._repr_html_(), result.charts()
    assert html.count("<table") == len(result) > 0
    assert set(result) <= set(dir(result))
    assert all(isinstance(chart, Figure) for chart in charts.values())
    assert charts or job in ("whatif", "check", "reconcile", "validate")
    assert result.folder is None and not list(tmp_path.iterdir())


def test_without_a_config_a_run_writes_when_asked_and_its_stored_day_has_the_same_charts():
    assert (JOBS["run"](out="here").folder / "report.html").exists()
    result = JOBS["run"](write=True)
    assert result.folder == Path("out", AS_OF)
    charts = store.load(result.folder).charts()
    assert list(charts) == list(result.charts())
    assert len(charts) == (result.folder / "report.html").read_text("utf-8").count('<div class="chart"')
    bars = charts["VaR 99%, 1-day: largest books, each alone"].data[0]
    assert dict(zip(bars.y, bars.x, strict=True)) == pytest.approx(
        {book: figure(result, book=book) for book in ("FX/Euro", "FX/Yen")}
    )


def test_a_config_in_the_folder_is_still_read_and_its_run_is_written():
    Path("config.yaml").write_text("currency: EUR\noutput: mine\n")
    result = JOBS["run"]()
    assert (result.manifest["currency"], result.folder) == ("EUR", Path("mine", AS_OF))


@pytest.mark.parametrize("given", [{}, {"positions": LINEAR}, {"config": "config.yaml", **FRAMES}])
def test_a_config_that_is_needed_or_named_must_exist(given):
    with pytest.raises(risk.InputError, match=r"config\.yaml: cannot be read"):
        reports.run(**given)


def test_a_market_may_have_its_dates_as_the_index():
    assert figure(reports.run(positions=LINEAR, market=MARKET.set_index("date"))) == figure(JOBS["run"]())


def test_users_text_stays_text_in_a_notebook():
    text = "<b>R&D</b>"
    result = reports.Result({text: pd.DataFrame({text: [text]})}, {"warnings": [text], "complete": False}, [text])
    html = result._repr_html_()
    assert text not in html and html.count("&lt;b&gt;R&amp;D&lt;/b&gt;") == 5
    assert "INCOMPLETE" in html


def test_the_greeks_of_a_loaded_book_are_the_runs():
    history = risk.load_history(risk.MarketSettings(), frames=[MARKET])
    table = risk.valuations(risk.load_book(MIXED, history), history.today)
    pd.testing.assert_frame_equal(table, reports.run(positions=MIXED, market=MARKET).valuations, check_exact=True)
