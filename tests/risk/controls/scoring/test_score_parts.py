"""The measures, folds, calibration and features of `mrisk score`, each on its own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import reports
from risk.controls.scoring import measures, model
from risk.controls.scoring.columns import FeatureColumn, is_serial_number
from risk.controls.scoring.features import make_features
from risk.controls.scoring.folds import folds_by_time, folds_by_unit
from risk.controls.scoring.leaks import screen

QUICK = settings(max_examples=25, derandomize=True, deadline=None)


@QUICK
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 1)), max_size=40))
def test_the_auc_is_scikit_learns_with_ties(rows):
    scores, labels = np.array([*rows, (2, 0), (3, 1)]).T
    assert measures.auc(scores, labels) == pytest.approx(roc_auc_score(labels, scores))


def test_the_interval_covers_the_true_auc_when_rows_come_in_clusters():
    random, units, covered = np.random.default_rng(0), np.repeat(np.arange(60), 10), []
    for _ in range(300):
        labels = (random.random(60) < 0.4).astype(int)[units]
        found = measures.auc_with_interval(labels + random.normal(size=60)[units], labels, units)
        covered.append(found.lower < special.ndtr(0.5**0.5) < found.upper)
    assert 0.92 < np.mean(covered) < 0.98


def test_a_rare_but_sure_pattern_beats_chance_although_the_auc_is_low():
    random, rows = np.random.default_rng(0), np.arange(6_000)
    labels = ((rows < 15) | (random.random(len(rows)) < 0.03)).astype(int)
    scores = np.where(rows < 20, 0.7, 0.02 + 0.02 * random.random(len(rows)))
    found = measures.auc_with_interval(scores, labels, rows)
    assert found.value < 0.56 and found.beats_chance
    assert not any(measures.auc_with_interval(scores, random.permutation(labels), rows).beats_chance for _ in range(50))


def test_lift_by_hand_and_with_ties():
    labels = np.array([1, 1, 0, 1, 0, 0, 0, 0, 0, 1])
    top = measures.lift(-np.arange(10.0), labels).set_index("rows").loc[4]
    assert top.to_dict() == pytest.approx(
        {"share": 0.4, "positives": 3, "found": 0.75, "precision": 0.75, "lift": 1.875}
    )
    assert measures.lift(np.zeros(10), labels)["lift"].to_numpy() == pytest.approx(1)


def test_platt_scaling_is_a_logistic_regression():
    random = np.random.default_rng(0)
    log_odds = random.normal(-2, 3, 20_000)
    labels = (random.random(len(log_odds)) < special.expit(0.5 * log_odds - 1)).astype(float)
    peer = LogisticRegression(C=1e9, tol=1e-9).fit(log_odds[:, None], labels)
    assert model.platt_scaling(log_odds, labels) == pytest.approx((peer.coef_[0, 0], peer.intercept_[0]), abs=2e-3)


def test_learning_from_a_sample_of_a_large_class_keeps_the_base_rate(monkeypatch):
    monkeypatch.setattr(model, "MOST_OF_A_CLASS", 300)
    random, rows = np.random.default_rng(0), np.arange(4_000)
    bins = random.integers(0, 2, (len(rows), 1), np.uint8)
    labels = (random.random(len(rows)) < 0.02 + 0.06 * bins[:, 0]).astype(float)
    fitted = model.fit(model.Training(bins, [], rows, labels, 0), rows, rows)
    assert special.expit(fitted.log_odds(bins)).mean() == pytest.approx(labels.mean(), abs=0.005)


@QUICK
@given(st.lists(st.integers(0, 30), max_size=200), st.integers(0, 9))
def test_no_unit_is_split_and_no_model_or_calibration_sees_what_it_scores(codes, seed):
    codes = np.array([*codes, 0, 1, 2])
    folds = folds_by_unit(codes, seed)
    assert sorted(np.concatenate([folds.rows(unseen) for _, unseen in folds.splits])) == list(range(len(codes)))
    for seen, unseen in folds.splits:
        used = [block for split in folds.within(seen) for blocks in split for block in blocks]
        assert set(codes[folds.rows((*seen, *used))]).isdisjoint(codes[folds.rows(unseen)])


def test_by_time_every_measured_row_is_later_than_all_that_its_model_saw():
    days = np.random.default_rng(0).integers(0, 40, 500).astype(float)
    folds = folds_by_time(days, np.arange(500))
    forward = [split for split in folds.splits if folds.measured[folds.rows(split[1])].any()]
    assert len(forward) == 4
    assert all(days[folds.rows(seen)].max() < days[folds.rows(unseen)].min() for seen, unseen in forward)
    assert folds_by_time(days % 3, np.arange(500)) is None


def test_serial_numbers_are_told_from_quantities():
    random = np.random.default_rng(0)
    serials = {
        "row number, shuffled": random.permutation(500),
        "share of the file": np.arange(500) / 500,
        "batch": np.arange(500) // 7,
        "with gaps, shuffled": random.permutation(3_000)[:500] + 40_000,
        "time stamp": 1.7e9 + np.cumsum(random.random(500)),
        "nine digits": random.integers(10**8, 10**9, 500),
    }
    quantities = {
        "amount": random.lognormal(5, 1, 500),
        "sorted whole amount": np.sort(random.lognormal(9, 1, 500).round()),
        "count": random.integers(1, 400, 500),
        "hour, in a file sorted by time": np.arange(500) // 2 % 24,
        "salary": random.normal(60_000, 9_000, 500).round(),
    }
    found = [name for name, values in (serials | quantities).items() if is_serial_number(values.astype(float))]
    assert found == list(serials)


def test_a_ratio_against_its_categorys_usual_by_hand():
    units = np.arange(1.0, 13)
    price = np.array([10, 10, 10, 10, 10, 40, 200, 200, 200, 200, 200, 50.0])
    kind = FeatureColumn("kind", "category", np.repeat([0.0, 1.0], 6), np.array(["meal", "hotel"], object))
    columns = [
        FeatureColumn("units", "number", units),
        FeatureColumn("cost", "number", units * price + (units == 8)),
        kind,
    ]
    feature = next(each for each in make_features(columns, None) if each.topic == "cost / units against its kind")
    assert np.exp(feature.values[[0, 5, 11]]) == pytest.approx([1, 4, 0.25])
    assert list(feature.words(np.array([5, 11]))) == [
        "cost / units is 40, 4.0 times the usual 10 for kind meal",
        "cost / units is 50, 25% of the usual 200 for kind hotel",
    ]


def test_each_kind_of_leak_is_named_and_fair_columns_are_not():
    random, size = np.random.default_rng(0), 900
    likelihood, impact = random.lognormal(size=(2, size))
    truth, inspected = likelihood * impact > 2, np.arange(size) < 850
    numbers = {
        "risk": likelihood * impact,
        "likelihood": likelihood,
        "impact": impact,
        "band": np.where(truth, 5, random.choice([1, 9], size)) + random.random(size),
        "recovered": np.where(truth & (random.random(size) < 0.7), random.lognormal(size=size), 0),
        "hours spent": np.where(inspected, random.random(size), np.nan),
        "strong": 2 * truth + random.normal(size=size),
        "rare flag": truth & inspected & (random.random(size) < 0.3),
    }
    columns = [FeatureColumn(name, "number", values.astype(float)) for name, values in numbers.items()]
    found = screen(columns, np.where(inspected, truth, np.nan), np.arange(850) % 5, "fraud")
    assert [name for name in numbers if found[name].leak] == list(numbers)[:6]
    assert found["risk"].leak == "the label is fraud exactly where it is above 2"
    assert found["impact"].leak == "with likelihood it gives risk, which leaks"


def test_a_revised_amount_a_late_closing_date_and_a_rare_status_are_leaks():
    random = np.random.default_rng(8)
    labels = np.where(random.random(900) < 0.6, random.random(900) < 0.15, np.nan)
    found, some = labels == 1, np.cumsum(labels == 1) % 6 == 1
    claimed, opened = random.lognormal(5, 1, 900).round(2), random.integers(20_000, 20_600, 900).astype(float)
    columns = [
        FeatureColumn("claimed", "number", claimed),
        FeatureColumn("approved", "number", np.where(found, claimed * random.uniform(0.5, 0.9, 900), claimed)),
        FeatureColumn("discounted", "number", np.where(random.random(900) < 0.2, claimed * 0.98, claimed)),
        FeatureColumn("opened", "date", opened),
        FeatureColumn("closed", "date", opened + random.integers(1, 20, 900) + 30 * found),
        FeatureColumn("status", "category", np.where(found & some, 2.0, random.integers(0, 2, 900))),
        FeatureColumn("recovered", "number", np.where(found & some, claimed, 0.0)),
    ]
    screened = screen(columns, labels, np.arange(np.isfinite(labels).sum()) % 5, "fraud")
    assert [name for name, each in screened.items() if each.leak] == ["approved", "closed", "status", "recovered"]


@pytest.mark.parametrize("inspected", [1.0, 0.98, 0.5])
def test_a_partial_leak_is_named_and_strong_honest_columns_are_not(inspected):
    random, size = np.random.default_rng(2), 1_000
    fraud, is_inspected = random.random(size) < 0.1, random.random(size) < inspected
    claimed, some = random.lognormal(5, 1, size).round(2), fraud & is_inspected & (random.random(size) < 1 / 3)
    numbers = {
        "recovered": np.where(some, claimed, np.nan),
        "recovered or 0": np.where(some, random.random(size), 0),
        "days in court or -1": np.where(some, random.integers(1, 90, size), -1),
        "reduced": np.where(some, claimed / 2, claimed),
        "claimed": claimed,
        "strong": 2.5 * fraud + random.normal(size=size),
        "far out for some": random.normal(size=size) + 10 * some,
        "overdue": np.where(random.random(size) < np.where(fraud, 0.6, 0.02), random.lognormal(size=size), 0),
        "seldom filled": np.where(random.random(size) < 0.02, random.random(size), np.nan),
    }
    columns = [FeatureColumn(name, "number", values.astype(float)) for name, values in numbers.items()]
    found = screen(columns, np.where(is_inspected, fraud, np.nan), np.arange(is_inspected.sum()) % 5, "fraud")
    assert [name for name in numbers if found[name].leak or found[name].doubt] == list(numbers)[:4]
    assert all(found[name].leak for name in list(numbers)[:4])


def test_a_flag_or_a_sum_that_uninspected_rows_have_too_is_only_doubted():
    random, size = np.random.default_rng(2), 1_000
    fraud = random.random(size) < 0.15
    some, labels = fraud & (random.random(size) < 1 / 3), np.where(np.arange(size) < 600, fraud, np.nan)
    columns = [
        FeatureColumn("flag", "number", some * 1.0),
        FeatureColumn("excess", "number", some * random.random(size)),
    ]
    assert all(each.doubt and not each.leak for each in screen(columns, labels, np.arange(600) % 5, "fraud").values())


@pytest.mark.parametrize("inspected", [1.0, 0.4])
def test_honest_marks_of_one_class_are_kept_and_a_note_on_cleared_rows_is_not(inspected):
    random, size = np.random.default_rng(3), 2_000
    fraud, is_inspected = random.random(size) < 0.1, random.random(size) < inspected

    def on_some(rows, values, otherwise):
        return np.where(rows & (random.random(size) < 0.3), values, otherwise)

    table = pd.DataFrame(
        {
            "discount": on_some(~fraud, random.lognormal(size=size), 0),
            "days late": on_some(fraud | (random.random(size) < 0.1), random.integers(1, 90, size), 0),
            "country": on_some(fraud, random.choice(list("ABCDEFGHIJKLMNOP"), size), "US"),
            "recovered": on_some(fraud & is_inspected, random.lognormal(size=size), 0),
            "note": on_some(~fraud & is_inspected & (random.random(size) < 0.5), "cleared", ""),
            "outcome": np.where(is_inspected, np.where(fraud, "fraud", "ok"), ""),
        }
    )
    columns = reports.score(table, label="outcome")["columns"]
    assert set(columns["column"][columns["leaks"]]) == {"recovered", *["note"] * (inspected < 1)}
