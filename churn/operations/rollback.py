"""Goes back to the previous scores, the previous model, or both."""

from contextlib import ExitStack

from churn.database import call_lists, registry, runs
from churn.database.locks import database_lock
from churn.database.runs import PublishedRun
from churn.errors import ChurnError
from churn.project import Project
from churn.runs.run import drop_unpublished


def roll_back(project: Project, scores: bool, model: bool, by: str, because: str) -> list[str]:
    """Do all of it or none, and return what was done."""
    database, told = project.database, []
    models = _champion_and_predecessor(project) if model else None
    nights = _live_run_and_predecessor(project) if scores else None
    with ExitStack() as held:
        if nights:
            held.enter_context(database_lock(database, "publishing"))
            # A run that has lost its lock may still be going, and must not publish over this.
            runs.fail_abandoned_runs(database, ["score", "backfill"])
            if _live_run_and_predecessor(project)[0].run_id != nights[0].run_id:
                raise ChurnError(
                    "The live scores changed while this waited, so nothing was rolled back.",
                    "Look at churn status, and roll back again if the new ones are bad too.",
                )
        with database.writing() as connection:
            if models:
                registry.roll_back(connection, models[0])
                runs.record_action(connection, "roll back", models[0], by, because)
                told.append(
                    f"{models[1]} is the champion again. Training won't promote {models[0]} anew."
                )
            if nights:
                bad, good = nights
                runs.withdraw_runs(connection, [bad.run_id], "rolled back")
                database.refresh_live_views(connection)
                undone = call_lists.undo_call_list(connection, bad.run_id)
                runs.record_action(connection, "roll back", _name(bad), by, because)
                after = f"Live again: {_name(good)}." if good else "No scores are live now."
                told.append(f"Withdrew {_name(bad)}. {after}")
                told.append(str(undone or "The withdrawn run had issued no call list."))
        if nights:
            drop_unpublished(project)
    return told + _what_is_left(project, nights)


def _what_is_left(
    project: Project, nights: tuple[PublishedRun, PublishedRun | None] | None
) -> list[str]:
    champion, live = registry.champion(project.database), runs.live_run(project.database)
    if nights is None:
        if live and champion and live.model_version != champion.version:
            return [
                f"The live scores and their call list are still those of {live.model_version}. "
                "Replace them with churn score, or withdraw them with churn rollback --scores."
            ]
        return []
    bad, good = nights
    left = [
        "That extract will be refused from now on. If the data was right, use "
        'churn score --accept rolled_back --because "why".'
    ]
    if champion and good and champion.version == bad.model_version != good.model_version:
        left.append(
            f"Model {bad.model_version} was new in that run, and is still the champion. "
            "If it is to blame, run churn rollback --model."
        )
    return left


def _live_run_and_predecessor(project: Project) -> tuple[PublishedRun, PublishedRun | None]:
    nightly = runs.published_runs(project.database, "score")
    if not nightly:
        raise ChurnError(
            "No scores are live, so nothing was rolled back.",
            "Run churn score on a good extract.",
        )
    return nightly[-1], nightly[-2] if nightly[1:] else None


def _champion_and_predecessor(project: Project) -> tuple[str, str]:
    from churn.model.versions import read_manifest

    champion = registry.champion(project.database)
    earlier = champion and registry.champion_before(project.database, champion.version)
    if not champion or not earlier:
        raise ChurnError(
            "There is no earlier champion to go back to, so nothing was rolled back.",
            "Run churn train, or choose a version from churn models with churn promote.",
        )
    read_manifest(project.models, earlier.version, earlier.checksum)
    return champion.version, earlier.version


def _name(run: PublishedRun) -> str:
    return f"run {run.run_id} (scores of {run.as_of_date}, model {run.model_version})"
