"""A project folder, driven the way that a user drives it: by commands and by SQL."""

import io
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

import pyarrow as pa
import sqlalchemy as sa
import tomlkit

from forking import Forked

CHURN = str(Path(sys.executable).with_name("churn"))


def days_ago(days):
    return date.today() - timedelta(days)


@dataclass
class Result:
    status: int
    text: str


@dataclass
class Workspace:
    folder: Path
    # None is the project's own SQLite file.
    url: str | None = None

    @property
    def environment(self):
        return os.environ | {"CHURN_DATABASE_URL": self.url or ""}

    def run(self, *arguments):
        """Run a command in this process, which spares each test seconds of imports."""
        from churn_flows.cli import main

        output, status, umask = io.StringIO(), 0, os.umask(0o022)
        with (
            mock.patch.dict(os.environ, self.environment),
            mock.patch.object(sys, "argv", ["churn", *map(str, arguments)]),
            chdir(self.folder),
            redirect_stdout(output),
            redirect_stderr(output),
        ):
            try:
                main()
            except SystemExit as stop:
                status = stop.code
            finally:
                os.umask(umask)
        return Result(status, output.getvalue())

    def churn(self, *arguments):
        """Run a command that must succeed, and return what it printed."""
        result = self.run(*arguments)
        assert result.status == 0, result.text
        return result.text

    def refused(self, *arguments):
        """Run a command that must be refused, and return what it printed."""
        result = self.run(*arguments)
        assert result.status == 1, result.text
        return result.text

    def score(self, file=None, **options):
        """Publish a night through the Python API, which spares Prefect, and return the summary."""
        from churn.api import Project

        with mock.patch.dict(os.environ, self.environment):
            return str(Project(self.folder).score(file and self.folder / file, **options))

    def publish(self, company, days, **options):
        """The same, for the company's extract of so many days ago, saved as tonight.csv."""
        name = self.write(company.extract(days_ago(days)))
        return self.score(name, **{"as_of": days_ago(days)} | options)

    def train(self, file=None, fitter=None, **options):
        """Train through the Python API, but in this process, which spares importing TensorFlow."""
        from churn import api
        from churn.model.workers import fit_here

        with (
            mock.patch.dict(os.environ, self.environment),
            mock.patch.object(api, "fit_in_subprocesses", fitter or fit_here),
        ):
            return str(api.Project(self.folder).train(file and self.folder / file, **options))

    def spawn(self, *arguments, **environment):
        """Start a command as a process of its own."""
        return subprocess.Popen(
            [CHURN, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def fork(self, *arguments, prelude=""):
        """The same without the imports, and after some Python statements in that process."""
        return Forked(list(map(str, arguments)), self.folder, self.environment, prelude)

    def engine(self):
        url = self.url or f"sqlite:///{self.folder / 'churn.db'}"
        return sa.create_engine(url, poolclass=sa.NullPool)

    def sql(self, statement, **parameters):
        with self.engine().begin() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return result.all() if result.returns_rows else []

    def value(self, query, **parameters):
        [(value,)] = self.sql(query, **parameters)
        return value

    def scores(self):
        return dict(self.sql("SELECT customer_id, churn_probability FROM churn_scores"))

    def write(self, rows, name="tonight.csv"):
        """Save an Arrow table or a pandas frame as CSV, and return its name."""
        frame = rows.to_pandas() if isinstance(rows, pa.Table) else rows
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(self.folder / name, index=False)
        return name

    def configure(self, table, **settings):
        """Set keys in a table of churn.toml, such as "gate" or "columns.tenure"."""
        path = self.folder / "churn.toml"
        place = document = tomlkit.parse(path.read_text())
        for name in table.split("."):
            place = place.setdefault(name, tomlkit.table())
        place.update(settings)
        path.write_text(tomlkit.dumps(document))
