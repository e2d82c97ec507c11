"""The weekly flow."""

from datetime import date

from prefect import runtime

from churn.jobs import arrivals
from churn.jobs.arrivals import Extract
from churn.jobs.run import Summary
from churn.project import Project
from churn.weekly import across_time, challenge, labelled
from churn_flows.notices import announce
from churn_flows.parameters import Accept, AsOf, Because, By, File, ProjectFolder
from churn_flows.steps import begin, job, scheduled_time, step, tracked_run, waiver_of


def _receive(project: Project, file: str | None, as_of: date | None) -> Extract:
    extract = arrivals.training_extract(project, file, as_of)
    if runtime.deployment.id:
        arrivals.wait_for(project, extract, scheduled_time())
    return extract


receive_extract = step("Receive the training data", _receive)
load_champion = step("Load the champion", challenge.load_defender, retry=True)
read_history = step("Read the churn events", across_time.mature_history, retry=True)
label_snapshots = step("Label the snapshots", across_time.lesson_from_history, retry=True)
validate_extract = step("Read and validate", labelled.check_for_training, retry=True)
gather_examples = step("Gather the examples", labelled.lesson_from_table)
is_repeat = step("Compare with earlier training", challenge.is_repeat, retry=True)
train_challenger = step("Train and judge the challenger", challenge.train)
record_decision = step("Record the decision", challenge.record_decision, retry=True)


@job("weekly-training", "train")
def train_model(
    project: ProjectFolder,
    file: File = None,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    by: By = "",
) -> Summary:
    """Train a challenger, and promote it if it earns that."""
    with tracked_run(Project(project), "train") as run:
        waiver = waiver_of(accept, because, by)
        begin(run)
        champion = load_champion(run)
        if history := None if file else read_history(run, as_of):
            lesson = label_snapshots(run, history, champion)
        else:
            extract = receive_extract(run.project, file, as_of)
            lesson = gather_examples(validate_extract(run, extract, champion, waiver), champion)
        if lesson and not is_repeat(run, lesson, champion):
            challenger = train_challenger(run, lesson)
            record_decision(run, challenger)
            if not challenger.promoted:
                announce("refused", f"Challenger {challenger.version} refused", run.summary.outcome)
    return run.summary
