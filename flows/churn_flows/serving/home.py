"""The project's .prefect folder, and the settings that close its server. No Prefect import."""

import base64
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from churn.errors import full_disk

LOOPBACK = "127.0.0.1"
# Prefect's database needs room too, and it fails obscurely without.
MIN_FREE_BYTES = 5_000_000
MAX_LOG_BYTES = 5_000_000

NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}
# These would send the project's runs to some other server's account or database.
_FOREIGN = (
    "PREFECT_API_KEY",
    "PREFECT_PROFILE",
    "PREFECT_API_DATABASE_CONNECTION_URL",
    "PREFECT_SERVER_DATABASE_CONNECTION_URL",
)


class PrefectHome:
    def __init__(self, project_folder: Path) -> None:
        self.folder = project_folder / ".prefect"
        self.password_file = self.folder / "password"
        self.address_file = self.folder / "address"
        self.serving = FileLock(self.folder / "serving.lock", mode=0o600)

    def create(self) -> None:
        if shutil.disk_usage(self.folder.parent).free < MIN_FREE_BYTES:
            raise full_disk(self.folder.parent)
        self.folder.mkdir(exist_ok=True)
        # A copy may have lost its permissions.
        self.folder.chmod(0o700)

    def served_at(self) -> str | None:
        """Return the address of the running `churn serve`. The lock tells, for files get copied."""
        if not self.address_file.exists():
            return None
        try:
            with self.serving.acquire(blocking=False):
                return None
        except Timeout:
            return self.address_file.read_text() or None

    def log_file(self, name: str) -> Path:
        path = self.folder / f"{name}.log"
        if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
            path.replace(path.with_suffix(".old.log"))
        return path

    def point_prefect_at(self, address: str) -> None:
        """Set this process's environment, which its children inherit."""
        password = self._secret(self.password_file, lambda: f"admin:{secrets.token_urlsafe(24)}")
        # By default, the key to the alerts' secrets lies in the same database as they do.
        key = self._secret(
            self.folder / "key", lambda: base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
        )
        for name in _FOREIGN:
            os.environ.pop(name, None)
        host = address.removeprefix("http://").rpartition(":")[0]
        direct = f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},{host}".lstrip(",")
        os.environ.update(
            NO_TELEMETRY,
            no_proxy=direct,
            NO_PROXY=direct,
            PREFECT_HOME=str(self.folder),
            PREFECT_API_URL=f"{address}/api",
            PREFECT_API_AUTH_STRING=password,
            PREFECT_SERVER_API_AUTH_STRING=password,
            PREFECT_SERVER_ENCRYPTION_KEY=key,
            PREFECT_SERVER_CSRF_PROTECTION_ENABLED="true",
            PREFECT_SERVER_CORS_ALLOWED_ORIGINS=address,
            # Relative, so that the UI works through a tunnel too.
            PREFECT_SERVER_UI_API_URL="/api",
            # By default it is unpacked into site-packages, which may be read-only.
            PREFECT_SERVER_UI_STATIC_DIRECTORY=str(self.folder / "ui"),
            PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
            PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="1",
        )

    def _secret(self, path: Path, make: Callable[[], str]) -> str:
        with FileLock(self.folder / "secrets.lock", mode=0o600):
            path.touch(0o600)
            path.chmod(0o600)
            if not path.read_text().strip():
                path.write_text(make() + "\n")
            return path.read_text().strip()
