"""Scores an extract, and works out whether it is news."""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import date

from churn.database import runs
from churn.jobs.arrivals import Extract
from churn.jobs.content import same_delivery, same_rows
from churn.jobs.past import snapshots_of
from churn.jobs.run import Run
from churn.jobs.scan import Reading, Scan, scan_extract
from churn.nightly.champion import CONTENT_FILE, Champion, NightScorer
from churn.outcomes.history import History
from churn.validation.checks import Waiver
from churn.validation.suite import load_suite

# The name under which `--accept` files content that was seen before as new.
UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Night:
    """An extract that the champion has scored."""

    as_of: date
    champion: Champion
    scan: Scan
    # Of every setting that shapes what is published, or whether it may be.
    settings_digest: str


def score_night(run: Run, extract: Extract, champion: Champion, history: History | None) -> Night:
    assert extract.as_of is not None
    suite = load_suite(run.project.suite_file("scoring"), champion.contract)
    reading = Reading(extract, champion.contract, suite, False, run.project.settings.kept_columns)
    run.say(f"Scoring {extract} as of {extract.as_of} with model {champion.version.name}")
    changes = champion.changes(snapshots_of(run.project), extract.as_of)
    leavers = history.already_left(extract.as_of) if history else None
    scorer = NightScorer(champion, extract.as_of, changes, leavers)
    scan = scan_extract(reading, run.folder, scorer, run.say)
    run.summary.notes += [*changes.notes, *(history.notes if history else ())]
    run.summary.facts |= {
        "Source": str(extract),
        "As-of date": str(extract.as_of),
        "Model": champion.version.name,
    }
    settings = [champion.contract, run.project.settings.gate, *suite.expectations]
    digest = hashlib.sha256("".join(each.model_dump_json() for each in settings).encode())
    return Night(extract.as_of, champion, scan, digest.hexdigest())


def keep_if_news(run: Run, night: Night, history: History | None, waiver: Waiver) -> Night | None:
    """Content seen before keeps its date, and is published again only to show something new."""
    published = [
        each
        for each in runs.published_runs(run.project.database)
        if (each.as_of_date == night.as_of if run.kind == "backfill" else each.kind == "score")
    ]
    same = [each for each in published if same_delivery(each.content, night.scan.content)]
    if not same or UNCHANGED in waiver.checks:
        return night
    asked_again = any(each.as_of_date == night.as_of for each in same)
    as_of = night.as_of if asked_again else same[-1].as_of_date
    shown = runs.shown_runs(published)[as_of]
    made_with = (night.champion.version.name, night.settings_digest)
    if shown in same:
        is_news = (shown.model_version, shown.settings_digest) != made_with
    else:
        # It was corrected since. Only a run for that very date may bring it back.
        is_news = asked_again
    extract = night.scan.reading.extract
    if not is_news:
        runs.end_run(run.project.database, run.run_id, "unchanged", source=str(extract))
        run.summary.facts["As-of date"] = str(as_of)
        run.summary.outcome = (
            f"Unchanged: {extract} holds the same data as the extract of {as_of}, so nothing "
            "was published. The live scores keep their date, and will go stale."
        )
        return None
    if asked_again:
        return night
    run.summary.notes.append(
        f"This is the same data as the extract of {as_of}. The model or the settings have "
        "changed, so it was scored again under that date."
    )
    return score_night(run, replace(extract, as_of=as_of), night.champion, history)


def is_training_data(night: Night) -> bool:
    trained_on = json.loads(night.champion.version.attachment(CONTENT_FILE))
    return same_rows(trained_on, night.scan.content)
