"""Real drivers' reads reach standbys, and their transactions get 40001 when the writer restarts.

Each driver has a shell that obeys one command a line, in the driver's usual way. `read` answers
with the count of rows. `write` adds one, and like `begin`, `begin_read_only`, `commit` and
`rollback` answers "ok". The answer to a failure is its SQLSTATE.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.reads import Router, places
from harness.replicas import host_list, replicated
from harness.system import ROOT, wait_until

URL = "postgresql://alice@127.0.0.1:{port}/app"
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar"]
SHELLS = {
    "psycopg": [sys.executable, "python_shell.py", "psycopg", URL],
    "asyncpg": [sys.executable, "python_shell.py", "asyncpg", URL],
    "jdbc": [*JAVA, "JdbcShell.java", "jdbc:postgresql://127.0.0.1:{port}/app?user=alice"],
    "pgx": ["go", "run", "pgx_shell.go", URL],
    "node": ["node", "node_shell.js", URL],
    "pdo": ["php", "pdo_shell.php", "host=127.0.0.1 port={port} dbname=app user=alice"],
}
ENVIRONMENT = {
    "NODE_PATH": str(ROOT / "build/unpacked/usr/share/nodejs"),
    "GOPATH": "/usr/share/gocode",
    "GOCACHE": str(ROOT / "build/go-cache"),
    "GO111MODULE": "off",
    "CGO_ENABLED": "0",
}


@pytest.fixture(scope="module")
def cluster():
    with replicated(1) as servers:
        servers[0].sql("create role alice login; create table t (n int); grant all on t to alice")
        yield servers


@pytest.fixture
def pooler(cistern, cluster):
    cluster[0].sql("truncate t")
    entry = host_list(cluster, "read-write", read_from="standbys")
    routed = Router(cistern(databases={"app": entry}, max_standby_wait=20, host_check_timeout=30))
    client = routed.client()
    wait_until(lambda: routed.ran(client, "table t") == "standby")
    return routed.pooler


@pytest.fixture(params=SHELLS)
def shell(request, pooler, cleanup):
    process = subprocess.Popen(
        [word.format(port=pooler.port) for word in SHELLS[request.param]],
        cwd=Path(__file__).parent / "drivers",
        env={**os.environ, **ENVIRONMENT},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )
    cleanup.enter_context(process)

    def obey(commands):
        answers = []
        for command in commands.split():
            print(command, file=process.stdin)
            answers.append(process.stdout.readline().strip())
        return " ".join(answers)

    return obey


@pytest.mark.timeout(600)  # On a new machine, Go first compiles its standard library.
def test_reads_reach_the_standby_and_transactions_outlive_a_restart(shell, pooler, cluster):
    def reaches_standby(commands, answers):
        before = places(pooler)["standby"]
        assert shell(commands) == answers
        return places(pooler)["standby"] > before

    def restart():
        losses = pooler.log().count("outlives its server")
        cluster[0].restart()
        wait_until(lambda: pooler.log().count("outlives its server") > losses, 10)

    # Some drivers prepare at the first use, and some at the fifth.
    for n in range(1, 9):
        assert shell("write read") == f"ok {n}"
    wait_until(lambda: reaches_standby("read", "8"))

    assert shell("begin write") == "ok ok"
    restart()
    assert shell("commit read") == "40001 8"
    assert shell("begin write") == "ok ok"
    restart()
    assert shell("write rollback begin write commit read") == "40001 ok ok ok ok 9"

    wait_until(lambda: reaches_standby("begin_read_only read rollback", "ok 9 ok"))
    assert shell("begin_read_only read write rollback") == "ok 9 25006 ok"
