"""Decides whether a night's scores may be published."""

from dataclasses import dataclass

from churn.database import runs
from churn.errors import ChurnError
from churn.jobs.inspection import enforce, inspect_extract, summarise_rows
from churn.jobs.run import Run
from churn.nightly.night import Night, is_training_data
from churn.nightly.ranking import Ranking
from churn.validation.against_last_run import Outline, compare_with_last_run
from churn.validation.against_training import compare_with_training
from churn.validation.checks import Check, Waiver


@dataclass(frozen=True)
class ApprovedRun:
    """Only `approve` makes one, and publishing takes nothing else."""

    night: Night
    ranking: Ranking
    waiver: Waiver


def check_against_last_run(run: Run, night: Night, ranking: Ranking) -> list[Check]:
    database, accounts = run.project.database, ranking.accounts
    nightly = [each for each in runs.published_runs(database) if each.kind == "score"]
    if not nightly or not accounts.rows_used or run.kind == "backfill":
        return []
    shown = runs.shown_runs(nightly)
    last = shown[max((day for day in shown if day <= night.as_of), default=min(shown))]
    model = night.champion.version.name
    return compare_with_last_run(
        Outline(night.as_of, model, accounts.customers, accounts.rows_used, ranking.score_counts),
        Outline(
            last.as_of_date, last.model_version, last.customers, last.rows_scored, last.score_counts
        ),
        runs.count_scored(database, last.run_id, ranking.sampled_ids) / len(ranking.sampled_ids),
        run.project.settings.gate,
    )


def approve(
    run: Run, night: Night, ranking: Ranking, against_last_run: list[Check], waiver: Waiver
) -> ApprovedRun:
    """It doesn't touch the database, so it can run while the scores are being loaded."""
    summary, settings, accounts = run.summary, run.project.settings.gate, ranking.accounts
    scan, champion = night.scan, night.champion
    summarise_rows(run, accounts, "scored")
    if is_training_data(night):
        summary.notes.append(
            f"This is the very data that model {champion.version.name} was trained on, so its "
            "scores look surer than those of new customers would."
        )
    checks = inspect_extract(scan, accounts, settings) + against_last_run
    if accounts.rows_used:
        summary.histogram = ranking.histogram
        summary.facts["Mean probability"] = f"{ranking.mean_probability:.1%}"
        against_training, summary.drift = compare_with_training(
            scan.profile, champion.reference, champion.contract, settings
        )
        checks += against_training
    enforce(run, scan.reading, checks, waiver)
    if not accounts.rows_used:
        causes = "; ".join(map(accounts.describe, accounts.set_aside))
        raise ChurnError(
            f"{scan.reading.extract} has no customer who can be scored: {causes}.",
            "Deliver the customers who are still with the company.",
        )
    return ApprovedRun(night, ranking, waiver)
