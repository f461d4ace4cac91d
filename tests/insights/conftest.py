import subprocess
from contextlib import ExitStack

import pytest
from harness.postgres import Postgres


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
