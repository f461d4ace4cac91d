"""pool_size = auto. How near it comes to the best size is for the benchmark to say."""

import subprocess
from contextlib import contextmanager

import pytest

from harness.postgres import pg_bin
from harness.system import wait_until


@contextmanager
def sleepers(pooler, folder, clients, database="app", user="alice"):
    """Statements that only wait, so that each further server helps on any machine."""
    script = folder / "sleep.sql"
    script.write_text("select pg_sleep(0.03)")
    command = [pg_bin() / "pgbench", "-n", "-T", "120", "-c", str(clients), "-f", script]
    with subprocess.Popen([*command, pooler.dsn(database, user)]) as pgbench:
        try:
            yield
            assert pgbench.poll() is None
        finally:
            pgbench.kill()


def size_of(pooler, **where):
    return max((row["pool_size"] for row in pooler.show("POOL_SIZES", **where)), default=0)


def test_auto_is_taken_everywhere_and_shown_as_a_number(cistern):
    pooler = cistern(
        default_pool_size="auto",
        databases={"app": {}, "fixed": {"pool_size": 5}},
        users={"alice": {"pool_size": "AUTO"}},
    )
    for database in ("app", "fixed"):
        for user in ("alice", "bob"):
            pooler.client(database, user).query("select 1")
    rows = pooler.wait_for("POOL_SIZES", 3, pool_size=20, reason="few clients have to wait")
    assert ("fixed", "bob") not in [(row["database"], row["user"]) for row in rows]
    assert pooler.show("CONFIG", key="default_pool_size", value="auto")
    assert pooler.show("DATABASES", name="app", pool_size=20)
    assert pooler.show("USERS", name="alice")[0]["pool_size"].strip() == "20"

    pooler.reload(default_pool_size=1)
    pooler.wait_for("POOL_SIZES", 2, user="alice")
    assert pooler.show("DATABASES", name="app", pool_size=1)


@pytest.mark.threaded
def test_it_grows_to_a_cap_says_so_and_keeps_its_size_through_an_upgrade(cistern, tmp_path):
    pooler = cistern(default_pool_size="auto", max_db_connections=42)
    with sleepers(pooler, tmp_path, 70):
        wait_until(lambda: size_of(pooler) == 42, 60)
        assert pooler.show("DATABASES", name="app")[0]["current_connections"] <= 42
        pooler.wait_for_log(r"app/alice: pool size \d\d, was 20: more servers")
    pooler.upgrade()
    pooler.client("app", "alice").query("select 1")  # Its servers may all have gone with pgbench.
    assert wait_until(lambda: size_of(pooler)) > 25


def test_two_instances_leave_room_under_max_connections(cistern, new_postgres, tmp_path):
    server = new_postgres({"max_connections": 30})
    server.sql("create role alice login")
    poolers = [cistern(server=server, default_pool_size="auto") for _ in range(2)]
    others = [server.connect() for _ in range(4)]

    def servers():
        return [len(pooler.show("SERVERS")) for pooler in poolers]

    with sleepers(poolers[0], tmp_path, 40):
        wait_until(lambda: servers()[0] == (30 - 3 - len(others)) * 9 // 10)
        with sleepers(poolers[1], tmp_path, 40):
            wait_until(lambda: min(servers()) >= 5, 60)
            with server.connect(user="alice") as latecomer:
                assert latecomer.execute("select 1").fetchone() == (1,)
    for connection in others:
        connection.close()


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_an_application_that_needs_many_connections_at_once_gets_them(cistern, mode):
    assert len(cistern(default_pool_size="auto", pool_mode=mode).hold_servers(30)) == 30


def test_a_parallel_dump_works(cistern, direct, tmp_path):
    direct().query("".join(f"create table t{n} as select {n} as n;" for n in range(30)))
    pooler = cistern(default_pool_size="auto")
    dump = [pg_bin() / "pg_dump", "-Fd", "-j", "25", "-f", tmp_path / "dump", pooler.dsn()]
    subprocess.run(dump, check=True, timeout=60)


def test_requests_that_time_out_behind_a_lock_are_not_taken_for_work(cistern, gate):
    pooler = cistern(default_pool_size="auto")
    clients = [pooler.client(lock_timeout="50ms") for _ in range(60)]
    for client in clients:
        client.begin(gate.sql)

    def has_stalled():
        for client in clients:
            assert client.reply().error.sqlstate == "55P03"
            client.begin(gate.sql)
        return pooler.show("POOL_SIZES", reason="no transaction has finished lately")

    wait_until(has_stalled)
    assert size_of(pooler) == 20


def test_behind_a_blocked_lock_it_grows_only_a_little(cistern, gate):
    pooler = cistern(default_pool_size="auto")
    clients = [pooler.client() for _ in range(60)]
    for client in clients:
        client.begin(gate.sql)
    wait_until(lambda: len(gate.waiting()) >= 22)
    assert pooler.show("POOL_SIZES", reason="no transaction has finished lately")
    assert len(gate.waiting()) < 30
    gate.open()
    assert all(client.reply().checked() for client in clients)
