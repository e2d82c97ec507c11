"""The Python API. It runs the same steps as the flows, without Prefect."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from churn import project as folders
from churn.drafting.contract import draft_contract
from churn.drafting.init import describe_columns, describe_label
from churn.drafting.suites import draft_suites
from churn.errors import ChurnError
from churn.extracts.file_source import FileSource
from churn.extracts.frame_source import FrameSource
from churn.extracts.source import Source
from churn.features.feature_set import FeatureSet
from churn.ingestion.arrivals import receive_extract
from churn.ingestion.project_history import keep_events, read_history
from churn.ingestion.scan import ReadPlan
from churn.model.champion import Predictor, load_champion
from churn.model.workers import fit_in_subprocesses
from churn.operations.pruning import prune_history
from churn.runs.job import Job
from churn.runs.summary import Summary
from churn.scoring.gate import check_scores, previous_nights
from churn.scoring.prediction import Predictions, predict, predict_with_champion
from churn.scoring.publication import (
    finish_pending_erasure,
    publish_night,
    record_unchanged,
    stage_scores,
)
from churn.scoring.realised_performance import measure_past_scores
from churn.scoring.scored_extract import is_unchanged, score_night
from churn.settings.file import parse_table
from churn.settings.gate import GateSettings
from churn.settings.model import ModelSettings
from churn.training.challenger import fit_challenger
from churn.training.comparability import CurrentChampion, load_champion_if_usable
from churn.training.registration import (
    record_decision,
    skip_if_immature,
    skip_if_unchanged,
    train_challenger,
)
from churn.training.training_data import build_training_set, receive_training_data
from churn.training.training_set import training_set_from_table
from churn.validation.checks import Waiver, operator
from churn.validation.suite import Suite, parse_suite

Table: TypeAlias = pd.DataFrame | pa.Table | str | os.PathLike[str]
Day = date | str | None
Names = str | Sequence[str]


@dataclass(frozen=True)
class FittedModel:
    """What `fit` returns. It can be pickled."""

    # What was decided about the label and the columns, and how the model did.
    notes: list[str]
    # On the fifth of the customers that the evaluation twin never saw, beside a logistic baseline.
    metrics: pd.DataFrame = field(repr=False)
    _predictor: Predictor = field(repr=False)
    _suite: Suite = field(repr=False)

    def predict(
        self, frame: Table, *, as_of: Day = None, accept: Names = (), because: str = ""
    ) -> pd.DataFrame:
        """Check the rows, and return each one's probability of leaving, with three reasons."""
        need_id = self._suite.contract.id is not None
        plan = ReadPlan(_source(frame), self._suite, GateSettings(), need_id=need_id)
        features = self._predictor.features.as_of(_date(as_of) or date.today())
        return _as_frame(predict(plan, self._predictor, features, _waiver(accept, because)), frame)


def fit(
    frame: Table,
    id: str | None = None,
    label: str | None = None,
    positive: object = None,
    *,
    as_of: Day = None,
    ignore: Names = (),
    accept: Names = (),
    because: str = "",
    settings: Mapping[str, Any] | None = None,
) -> FittedModel:
    """Train on a labelled table as `churn init` and `churn train` would, and write nothing.

    `settings` takes the keys of [model] in churn.toml.
    """
    if label is None:
        raise ChurnError("Training needs to know who left.", 'Add label="COLUMN".')
    source, day, chosen = (
        _source(frame),
        _date(as_of),
        parse_table(ModelSettings, settings or {}, "settings"),
    )
    several = positive if isinstance(positive, list | tuple | set) else [positive]
    value = [str(each) for each in several if each is not None] or None
    draft = draft_contract(
        source, id=id, label=label, positive=value, ignore=_names(ignore), as_of=day
    )
    suites = {
        purpose: parse_suite(f"the drafted {purpose} suite", text, draft.contract)
        for purpose, text in draft_suites(draft.sample, draft.contract).items()
    }
    plan, features = (
        ReadPlan(source, suites["training"], GateSettings()),
        FeatureSet(draft.contract),
    )
    training_set = training_set_from_table(plan, features, day, _waiver(accept, because))
    fitted = fit_challenger(training_set, chosen, CurrentChampion(), "v1", fit_in_subprocesses)
    verdict = fitted.decision.reason.removeprefix("There is no champion yet. ")
    if not fitted.decision.promote:
        warnings.warn(verdict, stacklevel=2)
    notes = [
        *describe_label(draft),
        *describe_columns(draft.contract),
        *training_set.summary.notes,
        verdict,
    ]
    metrics = pd.DataFrame(fitted.figures).set_index("model").rename({"challenger": "network"})
    return FittedModel(
        notes, metrics, Predictor(fitted.served, features, fitted.reference), suites["scoring"]
    )


class Project:
    """A project folder. Each call reads churn.toml afresh, as a command does."""

    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        self.folder = folders.Project(Path(folder).expanduser()).folder

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def predict(
        self, frame: Table, *, as_of: Day = None, accept: Names = (), because: str = ""
    ) -> pd.DataFrame:
        """Check the rows and score them with the champion. Nothing is published or recorded."""
        project, waiver = folders.Project(self.folder), _waiver(accept, because)
        return _as_frame(
            predict_with_champion(project, _source(frame), _date(as_of), waiver), frame
        )

    def train(
        self,
        frame: Table | None = None,
        *,
        as_of: Day = None,
        accept: Names = (),
        because: str = "",
    ) -> Summary:
        """Train a challenger, and promote it if it earns that."""
        project, waiver = folders.Project(self.folder), _waiver(accept, because)
        given, day = None if frame is None else _source(frame), _date(as_of)
        with Job(project, "train") as job:
            run = job.start_run()
            champion, data = (
                load_champion_if_usable(project),
                receive_training_data(project, given, day),
            )
            if not skip_if_immature(project, run, data, champion):
                training_set = build_training_set(project, data, champion.version, waiver)
                if not skip_if_unchanged(project, run, training_set, champion, waiver):
                    saved = train_challenger(
                        project, run, training_set, champion, waiver, fit_in_subprocesses
                    )
                    record_decision(project, run, saved)
            keep_events(project, run, data.history)
        return job.summary

    def score(
        self,
        frame: Table | None = None,
        *,
        as_of: Day = None,
        accept: Names = (),
        because: str = "",
    ) -> Summary:
        """Score the whole customer base and make the result live."""
        project, waiver = folders.Project(self.folder), _waiver(accept, because)
        given, day = None if frame is None else _source(frame), _date(as_of)
        with Job(project, "score") as job:
            extract = receive_extract(project, given, day)
            run = job.start_run(extract.as_of)
            finish_pending_erasure(project)
            champion, history = load_champion(project), read_history(project)
            scored = score_night(project, run.folder, extract, champion, history, waiver)
            previous = previous_nights(project, scored, history)
            if is_unchanged(scored, previous.same_date, waiver):
                record_unchanged(project, run, scored)
            else:
                with stage_scores.in_background(project, run, scored) as staging:
                    approved = check_scores(scored, previous, waiver)
                publish_night(project, approved, staging.result(), history)
            keep_events(project, run, history)
            measure_past_scores(project, history)
            prune_history(project, history)
        return job.summary


def _as_frame(found: Predictions, given: Table) -> pd.DataFrame:
    if found.rows["churn_probability"].null_count or any(
        c.outcome == "warning" for c in found.summary.checks
    ):
        warnings.warn(str(found.summary), stacklevel=3)
    frame = found.rows.to_pandas()
    return frame.set_index(given.index) if isinstance(given, pd.DataFrame) else frame


def _source(frame: Table) -> Source:
    if isinstance(frame, str | os.PathLike):
        return FileSource(Path(frame).expanduser().absolute())
    return FrameSource(frame)


def _date(day: Day) -> date | None:
    try:
        return None if day is None else datetime.fromisoformat(str(day)).date()
    except ValueError:
        raise ChurnError(f"as_of is not a date: {day!r}.", "Write it as YYYY-MM-DD.") from None


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _waiver(accept: Names, because: str) -> Waiver:
    def usage(names: Sequence[str]) -> str:
        return f'accept={json.dumps(list(names), ensure_ascii=False)}, because="why"'

    return Waiver(_names(accept), because, operator() if accept else "", usage)
