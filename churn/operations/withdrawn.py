"""Keeps an extract whose scores were rolled back from going live again unnoticed."""

from churn.database import runs
from churn.jobs.content import same_rows
from churn.jobs.inspection import enforce
from churn.jobs.run import Run
from churn.nightly.night import Night
from churn.validation.checks import Check, Waiver


def refuse_if_rolled_back(run: Run, night: Night, waiver: Waiver) -> None:
    def same(status: runs.Status) -> list[runs.PublishedRun]:
        found = runs.published_runs(run.project.database, status)
        return [each for each in found if same_rows(each.content, night.scan.content)]

    if not (withdrawn := same("rolled back")):
        return
    last = max(withdrawn, key=lambda each: each.run_id)
    # The data is cleared if it was accepted since, or if it is shown and only the model was undone.
    other_model = night.champion.version.name != last.model_version
    if any(other_model or each.run_id > last.run_id for each in same("published")):
        return
    check = Check.that(
        False,
        "rolled_back",
        "Data that was rolled back",
        "a new extract",
        f"the data of run {last.run_id}, whose scores of {last.as_of_date} were rolled back",
        "Deliver a corrected extract.",
    )
    enforce(run, night.scan.reading, [check], waiver)
