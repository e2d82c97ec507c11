"""What must get through the gate, and what a night must then show."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import churn
from churn.demo.company import EVENT_DATE, ID
from churn.extracts.file_source import FileSource
from churn.ingestion.checks import check_extract
from churn.ingestion.scan import ReadPlan, scan_in_memory
from churn.operations.missed_nights import why_overdue
from churn.project import Project
from churn.settings.contract import Column, Contract
from churn.settings.gate import GateSettings
from churn.validation.row_counts import find_row_reasons
from churn.validation.suite import parse_suite
from nights.companies import Bank, damage
from nights.playing import deliver_events, start_project, try_night
from workspace import days_ago

CALLS = "SELECT customer_id FROM churn_call_list ORDER BY priority"


def calls(project):
    return [id for (id,) in project.sql(CALLS)]


def set_events(project, *events):
    rows = pd.DataFrame([("nobody", days_ago(300)), *events], columns=[ID, EVENT_DATE])
    project.configure("sources", events=project.write(rows, "events.csv"))
    project.configure("outcomes", id=ID, date=EVENT_DATE)


def test_a_counter_that_starts_again_each_month_passes_and_is_still_checked(tmp_path):
    bank = Bank(1500, date(2026, 6, 27))
    workspace = start_project(tmp_path, bank)
    project = churn.Project(tmp_path)
    while bank.today < date(2026, 7, 9):
        rows = bank.next_day()
        deliver_events(workspace, bank)
        summary = project.score(rows, as_of=bank.today)
        assert [check for check in summary.checks if check.outcome != "passed"] == []

    rows = bank.next_day()
    for spoilt in (
        rows.assign(payments=np.roll(rows.payments, 1)),
        damage("ids shifted", rows, [], np.random.default_rng(0)),
    ):
        assert try_night(workspace, spoilt, bank.today).failed


def test_the_same_extract_over_a_weekend_still_brings_leavers_and_calls_up_to_date(
    on_each_database, company
):
    project, friday = on_each_database, company.extract(days_ago(3))
    project.configure("retention", control_share=0)
    set_events(project)
    project.churn("score", project.write(friday), "--as-of", days_ago(3))
    ranked = [
        id for (id,) in project.sql("SELECT customer_id FROM churn_scores ORDER BY risk_rank")
    ]
    project.sql("INSERT INTO churn_contacts (customer_id) VALUES (:id)", id=ranked[0])
    set_events(project, (ranked[1], days_ago(1)))
    project.configure("retention", capacity=10)

    assert "as happens over a weekend" in project.churn("score", "tonight.csv")

    assert calls(project) == ranked[2:12] and ranked[1] not in project.scores()
    assert not project.value("SELECT is_stale FROM churn_status")
    on_friday = "SELECT count(*) FROM churn_score_history WHERE as_of_date = :day"
    assert project.value(on_friday, day=days_ago(3)) == len(friday)


def test_an_export_that_is_stuck_for_longer_goes_stale(trained, company):
    project, stuck = churn.Project(trained.folder), company.extract(days_ago(7))
    outcomes = [
        project.score(stuck, as_of=days_ago(days)).outcome.split()[0] for days in (7, 6, 4, 2, 0)
    ]
    assert outcomes == ["Published", "Unchanged:", "Published", "Unchanged:", "Unchanged:"]
    assert trained.sql("SELECT as_of_date, is_stale FROM churn_status") == [(str(days_ago(4)), 1)]
    assert why_overdue(Project(trained.folder), datetime.now(UTC))


def test_a_repeat_that_changes_nothing_is_no_missed_night_but_a_new_event_counts(trained, company):
    project, rows = churn.Project(trained.folder), company.extract(days_ago(1))
    set_events(trained)
    project.score(rows, as_of=days_ago(1))
    assert why_overdue(Project(trained.folder), datetime.now(UTC))
    assert "Unchanged" in project.score(rows).outcome
    assert why_overdue(Project(trained.folder), datetime.now(UTC)) is None

    set_events(trained, (leaver := calls(trained)[0], days_ago(1)))
    project.score(rows, as_of=days_ago(1))
    assert leaver not in trained.scores()


def test_a_feed_that_marks_a_fifth_as_gone_is_refused_and_leaves_nothing_behind(trained, company):
    project, rows = churn.Project(trained.folder), company.extract(days_ago(0))
    set_events(trained)
    project.score(company.extract(days_ago(1)), as_of=days_ago(1))
    set_events(trained, *((id, days_ago(3)) for id in rows[ID].to_pylist()[::5]))
    with pytest.raises(churn.ChurnError, match="scored_share"):
        project.score(rows)
    set_events(trained)
    project.score(rows)
    assert len(trained.scores()) == len(rows)


def test_customers_whose_events_explain_their_going_are_not_lost(trained, company):
    project, rows = churn.Project(trained.folder), company.extract(days_ago(0))
    set_events(trained)
    project.score(company.extract(days_ago(1)), as_of=days_ago(1))
    gone = len(rows) * 9 // 100
    assert [check.name for check in try_night(trained, rows[gone:], days_ago(0)).failed] == [
        "lost_customers"
    ]
    set_events(trained, *((id, days_ago(0)) for id in rows[ID].to_pylist()[:gone]))
    assert not try_night(trained, rows[gone:], days_ago(0)).failed


def test_whoever_has_given_notice_shows_the_date_and_is_not_low_risk(on_each_database, company):
    project = on_each_database
    set_events(project)
    project.churn("score", project.write(company.extract(days_ago(0))))
    before = project.scores()
    soon, later = sorted(before, key=before.get)[:2]
    set_events(project, (soon, days_ago(-10)), (later, days_ago(-90)))

    project.churn("score", "tonight.csv")

    shown = "SELECT customer_id, churn_probability, risk_band, reason_1, CAST(leaves_on AS text)"
    assert project.sql(
        f"{shown} FROM churn_scores WHERE leaves_on IS NOT NULL ORDER BY risk_rank"
    ) == [
        (soon, 1, "high", "has given notice", str(days_ago(-10))),
        (later, before[later], "high", "has given notice", str(days_ago(-90))),
    ]
    assert "had given notice" in project.churn("explain", soon)
    project.churn("predict", "tonight.csv", "--out", "predicted.parquet")
    predicted = pd.read_parquet(project.folder / "predicted.parquet").set_index("customer_id")
    assert predicted.churn_probability.to_dict() == pytest.approx(project.scores(), abs=1e-6)


@pytest.mark.parametrize(
    ("condition", "selects"),
    [
        ("autopay==True", lambda rows: rows.autopay),
        ('plan=="A"', lambda rows: rows.plan == "A"),
        ('plan=="Old B"', lambda rows: rows.plan == "Old B"),
        ("zone==3 and autopay", lambda rows: (rows.zone == 3) & rows.autopay),
        ('joined<"2020-01-20"', lambda rows: rows.joined < "2020-01-20"),
        (
            {
                "type": "comparison",
                "column": {"name": "autopay"},
                "operator": "==",
                "parameter": True,
            },
            lambda rows: rows.autopay,
        ),
        ('plan=="Z"', None),
    ],
)
def test_a_row_condition_selects_the_rows_that_it_would_in_the_file(tmp_path, condition, selects):
    number = np.arange(60)
    rows = pd.DataFrame(
        {
            "id": number,
            "autopay": number % 2 == 0,
            "plan": np.array(["A", "Old B", "c"])[number % 3],
            "zone": number % 5,
            "joined": [str(date(2020, 1, 1) + timedelta(int(n))) for n in number],
            "fee": 5,
        }
    )
    rows.to_csv(tmp_path / "rows.csv", index=False)
    types = {"autopay": "category", "zone": "category", "joined": "date", "fee": "number"}
    columns = {name: Column(type=kind) for name, kind in types.items()}
    contract = Contract(
        id="id", columns=columns | {"plan": Column(type="category", map={"Old B": "b"})}
    )
    parser = {"condition_parser": "pandas"} if isinstance(condition, str) else {}
    checks = [
        {
            "type": "expect_column_values_to_be_in_set",
            "kwargs": {"column": "plan", "value_set": list("abc")},
        },
        {
            "type": "expect_column_values_to_be_between",
            "kwargs": {"column": "fee", "min_value": 9, "row_condition": condition, **parser},
        },
    ]
    suite = parse_suite("the suite", json.dumps({"expectations": checks}), contract)
    scan, results, _ = scan_in_memory(
        ReadPlan(FileSource(tmp_path / "rows.csv"), suite, GateSettings())
    )

    *_, check = check_extract(scan, find_row_reasons(results).row_counts, "used").checks

    if selects is None:
        assert check.outcome == "warning" and "selects no row" in check.observed
    else:
        count = selects(rows).sum()
        assert (check.outcome, check.observed) == (
            "failed",
            f"{count} of {count} rows that break it",
        )
