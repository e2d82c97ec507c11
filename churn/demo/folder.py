"""Lets the demo run again in its folder, without losing anything that the user did there."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from churn.errors import ChurnError
from churn.files import sha256_of, write_text
from churn.text import quoted_list

# Lists each file that the demo made, with its SHA-256.
DEMO_MANIFEST = ".demo"
_OUR_PLACES = r"churn\.(toml|db)|erased|inbox/(customers|churn_events)|expectations/|snapshots/\d"


@contextmanager
def replacing_last_demo(folder: Path) -> Iterator[None]:
    """Delete the files of the last demo, and afterwards list those of this one."""
    manifest, present = folder / DEMO_MANIFEST, _files(folder)
    made: dict[str, str] = json.loads(manifest.read_text() or "{}") if manifest.exists() else {}
    changed = {name for name in present & made.keys() if sha256_of(folder / name) != made[name]}
    added = present - made.keys()
    # Others' files can stay, unless the new demo would read them or write over them.
    in_the_way = {name for name in added if not made or re.match(_OUR_PLACES, name)}
    if kept := sorted(changed | in_the_way):
        raise ChurnError(
            f"{folder} has files that the demo didn't make as they are: {quoted_list(kept)}.",
            "Nothing was deleted. Move the folder away, or name an empty one with --project.",
        )
    for name in present - added:
        (folder / name).unlink()
    for path in sorted({parent for name in made for parent in Path(name).parents}, reverse=True):
        if path.parts[:1] == ("models",):
            with suppress(OSError):
                (folder / path).rmdir()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        ours = {name: sha256_of(folder / name) for name in _files(folder) - added}
        write_text(manifest, json.dumps(ours, indent=1))


def _files(folder: Path) -> set[str]:
    # Prefect's own files stay, since `churn serve` may be running on them. Locks hold nothing.
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    return {
        name
        for name in names
        if not re.fullmatch(r"\.demo|\.prefect/.*|.*\.lock|churn\.db-shm", name)
    }
