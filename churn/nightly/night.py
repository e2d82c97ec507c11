"""Scores an extract, and works out whether it is news."""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import date, timedelta

from churn.database import runs
from churn.errors import ChurnError
from churn.jobs.arrivals import Extract
from churn.jobs.content import same_delivery, same_rows
from churn.jobs.past import snapshots_of
from churn.jobs.run import Run
from churn.jobs.scan import Reading, Scan, scan_extract
from churn.nightly.carrying import columns_to_carry
from churn.nightly.champion import CONTENT_FILE, Champion, NightScorer
from churn.outcomes.history import History, Leavers
from churn.retention.erasure import erased_customers, finish_erasure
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
    # Who had left by the day on which the call list is worked, if that is after the as-of date.
    gone: Leavers | None = None


def score_night(run: Run, extract: Extract, champion: Champion, history: History | None) -> Night:
    assert extract.as_of is not None
    suite = load_suite(run.project.suite_file("scoring"), champion.contract)
    settings, erased = run.project.settings, erased_customers(run.project)
    if erased.unfinished and run.kind != "validate":
        _finish_erasure(run)
    # The history shows no carried columns, and older snapshots may lack them.
    carried = {} if run.kind == "backfill" else columns_to_carry(settings.retention)
    extra = [*settings.kept_columns, *carried.values()]
    next_features = list(settings.contract.features)
    reading = Reading(extract, champion.contract, suite, False, extra, erased, next_features)
    run.say(f"Scoring {extract} as of {extract.as_of} with model {champion.version.name}")
    changes = champion.changes(snapshots_of(run.project), extract.as_of)
    leavers = history.already_left(extract.as_of) if history else None
    scorer = NightScorer(champion, extract.as_of, changes, leavers, carried)
    scan = scan_extract(run, reading, scorer)
    run.summary.notes += [*changes.notes, *(history.notes if history else ())]
    run.summary.facts |= {
        "Source": str(extract),
        "As-of date": str(extract.as_of),
        "Model": champion.version.name,
    }
    shaping = [champion.contract, settings.gate, *suite.expectations]
    texts = [each.model_dump_json() for each in shaping]
    if run.kind != "backfill":
        texts += [settings.retention.model_dump_json(), str(settings.outcomes is None)]
    digest = hashlib.sha256("".join(texts).encode()).hexdigest()
    lag = timedelta(settings.sources.as_of_lag_days)
    gone = history.already_left(extract.as_of + lag) if history and lag else None
    return Night(extract.as_of, champion, scan, digest, gone)


def _finish_erasure(run: Run) -> None:
    """Tonight's scores leave those customers out either way, so a failure doesn't stop them."""
    try:
        finish_erasure(run.project, run.say, run.folder)
    except ChurnError as error:
        run.summary.notes.append(f"An earlier erasure is still unfinished. {error}")
    else:
        run.summary.notes.append("Finished an erasure that had been interrupted.")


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
