"""The project's model versions, for people to look through and choose from."""

from churn.database import registry
from churn.errors import ChurnError
from churn.project import Project


def list_models(project: Project) -> list[dict[str, object]]:
    database = project.database
    champion, rolled_back = registry.champion(database), registry.rolled_back_versions(database)
    by_hand = {
        action["subject"]: f" Then {action['done_by']} promoted it: {action['because']}"
        for action in registry.actions(database)
        if action["action"] == "promote" and action["done_by"] != registry.BY_TRAINING
    }
    listed: list[dict[str, object]] = []
    for model in registry.registered_models(database):
        state = "retired" if model.promoted or model.version in by_hand else "refused"
        state = "rolled back" if model.version in rolled_back else state
        figures = model.evidence.get("figures", [{}])[0]
        listed.append(
            {
                "version": model.version,
                "state": "champion" if champion and champion.version == model.version else state,
                "trained": f"{project.local_time(model.registered_at):%Y-%m-%d %H:%M}",
                **{name: figures.get(name) for name in ("auc", "log_loss")},
                "decision": model.reason + by_hand.get(model.version, ""),
            }
        )
    return listed


def promote_by_hand(project: Project, version: str, by: str, because: str) -> None:
    """Make a version the champion. One that only the folder has is registered first."""
    from churn.model.versions import load_version

    database = project.database
    checksums = {model.version: model.checksum for model in registry.registered_models(database)}
    if version not in checksums and version not in {path.name for path in project.models.glob("*")}:
        raise ChurnError(f"There is no model {version}.", "See churn models for the versions.")
    loaded = load_version(project.models, version, checksums.get(version))
    if version not in checksums:
        reason, evidence = "Found in the models folder.", loaded.manifest.metrics
        entry = registry.RegisteredModel(version, loaded.checksum, None, False, reason, evidence)
        registry.register(database, entry)
    registry.promote(database, version, by, because)
