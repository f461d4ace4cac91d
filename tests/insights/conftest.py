import os
import subprocess
from contextlib import ExitStack

import pytest
from harness.postgres import Postgres
from log_samples import START

pytest.register_assert_rewrite("insights_tools")


@pytest.fixture
def log(tmp_path):
    """Writes a log file."""

    def write(content, name="postgresql.log"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (START.timestamp(), START.timestamp()))
        return path

    return write


@pytest.fixture
def server():
    """A server with pg_stat_statements, and a role `monitor` that has only pg_monitor."""
    settings = {"shared_preload_libraries": "pg_stat_statements", "autovacuum": False}
    with Postgres(settings) as postgres:
        postgres.sql("create role monitor login in role pg_monitor")
        yield postgres


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history.db"


@pytest.fixture
def background(server):
    """Starts one of PostgreSQL's client programs, which is stopped at the end of the test."""
    with ExitStack() as stack:

        def start(program, *arguments):
            process = subprocess.Popen(
                [server.bin_dir / program, *map(str, arguments)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start
