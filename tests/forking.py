"""Commands as processes of their own, forked from one that has done the seconds of imports."""

import gc
import multiprocessing
import os
import sys
import tempfile

PRELOADED = """
    adbc_driver_postgresql.dbapi adbc_driver_sqlite.dbapi churn.model.fitted
    churn.validation.verdicts churn_flows.cli churn_flows.scoring fastapi prefect.engine
    prefect.flow_engine prefect.task_engine psycopg pyarrow.dataset sqlalchemy.dialects.postgresql
"""
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(PRELOADED.split())


class Forked:
    """Like `subprocess.Popen`. Prefect's settings stay those that it was imported with."""

    def __init__(self, arguments, folder, environment, prelude):
        self._output = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        job = (arguments, folder, environment, prelude, self._output.name)
        self._process = FORKS.Process(target=_run, args=job)
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    def output(self, timeout=600):
        """Wait for the end, and return what the command printed."""
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise TimeoutError(self._output.read())
        self._output.seek(0)
        return self._output.read()


def _run(arguments, folder, environment, prelude, output):
    from churn_flows.cli import main

    # Or the collector would touch, and so copy, every page of the parent.
    gc.freeze()
    file = os.open(output, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(file, stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["churn", *arguments]
    exec(prelude, {})
    main()
