"""The weekly flow."""

from churn.ingestion.project_history import keep_events
from churn.project import Project
from churn.runs.summary import Summary
from churn.training.comparability import load_champion_if_usable
from churn.training.registration import (
    record_decision,
    skip_if_immature,
    skip_if_unchanged,
    train_challenger,
)
from churn.training.training_data import build_training_set, receive_training_data
from churn_flows.jobs import (
    CHALLENGER_REFUSED,
    FlowJob,
    churn_flow,
    emit_alert_event,
    scheduled_time,
    waiver_of,
)
from churn_flows.parameters import Accept, AsOf, Because, By, File, ProjectFolder


@churn_flow("weekly-training", "train")
def train_model(
    project: ProjectFolder,
    file: File = None,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    by: By = "",
) -> Summary:
    """Train a challenger, and promote it if it earns that."""
    opened, waiver = Project(project), waiver_of(accept, because, by)
    with FlowJob(opened, "train") as job:
        run = job.start_run()
        champion = load_champion_if_usable(opened)
        data = receive_training_data(opened, file, as_of, scheduled_time())
        if not skip_if_immature(opened, run, data, champion):
            training_set = build_training_set(opened, data, champion.version, waiver)
            if not skip_if_unchanged(opened, run, training_set, champion, waiver):
                challenger = train_challenger(opened, run, training_set, champion, waiver)
                decision = record_decision(opened, run, challenger)
                if not challenger.entry.promoted:
                    subject = f"Challenger {challenger.entry.version} refused"
                    emit_alert_event(CHALLENGER_REFUSED, subject, decision.outcome)
        keep_events(opened, run, data.history)
    return job.summary
