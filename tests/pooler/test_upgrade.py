"""A live upgrade: what clients keep when a new process takes over."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.pooler import pooler_binary
from harness.postgres import Postgres, pg_bin
from harness.replicas import host_list, promote, replicated
from harness.stand_in import splice, splice_until
from harness.system import ROOT, wait_until


@pytest.fixture(scope="module")
def tls_postgres(authority):
    identity = authority.issue()
    files = {"ssl_cert_file": identity.cert, "ssl_key_file": identity.key}
    with Postgres({"ssl": True, **files}) as server:
        server.run("pgbench", "--initialize", "--quiet", "postgres")
        yield server


@pytest.fixture(params=["plain", "tls"])
def tls(request, authority):
    return authority.context() if request.param == "tls" else None


@pytest.fixture(params=["one build", "two builds"])
def builds(request):
    """The binaries that take over in turn. CI's sanitizer builds differ in compiler and layout."""
    own = pooler_binary()
    if request.param == "one build":
        return itertools.repeat(own)
    other = Path(os.environ.get("CISTERN_OTHER_POOLER") or ROOT / "build/release/bin/cistern")
    if not other.exists() or other.samefile(own):
        pytest.skip("needs a second build: run another preset, or set CISTERN_OTHER_POOLER")
    return itertools.cycle([other, own])


@pytest.mark.threaded
def test_a_session_goes_on_as_if_nothing_had_happened(
    cistern, client_tls, tls, builds, same_as_direct
):
    pooler = cistern(**client_tls)
    client = pooler.client(tls=tls)
    insert = m.call("add", 3) + m.SYNC
    steps = [
        (m.query("set app.tenant = 'a'; prepare twice (int) as select 2 * $1"), "Z"),
        (m.parse("insert into t values ($1) returning n", "add") + m.call("add", 1) + m.SYNC, "Z"),
        (m.query("begin; set search_path = x, public; savepoint s") + m.call("add", 2), "Z"),
        (m.call("add", 1) + m.parse("select 1", "skipped") + m.FLUSH, "E"),
        (m.SYNC + m.query("rollback to s") + insert[:9], "ZZ"),
        (insert[9:] + m.query("copy t from stdin") + m.copy_data(b"4\n5"), "ZG"),
        (m.copy_data(b"0\n") + m.COPY_DONE + m.query("commit") + m.parse("table t"), "ZZ"),
        (m.bind() + m.execute(limit=2) + m.FLUSH, "s"),
        (m.execute() + m.SYNC + m.call("skipped") + m.SYNC, "ZZ"),
        (m.query("execute twice (4); show app.tenant; show search_path") + m.call("add", 6), "Z"),
        (m.SYNC, "Z"),
    ]
    send = client.send
    client.send = lambda *parts: (pooler.upgrade(binary=next(builds)), send(*parts))
    same_as_direct(client, steps)


@pytest.mark.threaded
def test_running_and_waiting_queries_keep_their_servers_and_their_order(cistern, gate, backends):
    pooler = cistern(default_pool_size=1, workers=3)
    running, *waiting = [pooler.client() for _ in range(5)]
    server = running.backend_pid()
    running.query("create sequence turn")
    running.send(m.parse(gate.sql, "wait"), m.call("wait"), m.parse("select 7", "next"), m.SYNC)
    gate.wait_for()
    for count, client in enumerate(waiting, 1):
        client.begin("select nextval('turn'), pg_backend_pid()")
        pooler.wait_for("CLIENTS", count, state="waiting")
    ids = [row["id"] for row in pooler.show("CLIENTS")]
    pooler.settings["workers"] = 1
    pooler.write_config()

    pooler.upgrade()
    assert [row["id"] for row in pooler.show("CLIENTS")] == ids
    assert pooler.predecessors[0].poll() is None  # The running query has yet to move.
    gate.open()
    assert running.reply().kinds == "12DC1Z"
    assert pooler.predecessors[0].wait(30) == 0
    assert [client.reply().rows for client in waiting] == [
        [(str(turn), str(server))] for turn in (1, 2, 3, 4)
    ]
    assert running.ask(m.call("next"), m.SYNC).rows == [("7",)]
    assert len(backends()) == 2  # The gate's own, and the pool's.


def test_a_result_that_the_client_has_yet_to_read_arrives_whole(cistern, client_tls, tls):
    pooler = cistern(**client_tls)
    client = pooler.client(tls=tls)
    client.begin("select repeat(n::text, 20000) from generate_series(100, 499) n")
    wait_until(lambda: any(row["send_remain"] > 90_000 for row in pooler.show("SOCKETS")))
    pooler.upgrade()
    pooler.upgrade()
    assert client.reply().rows == [(str(n) * 20000,) for n in range(100, 500)]


def test_pins_and_session_mode_keep_their_servers(cistern):
    pooler = cistern(databases={"app": {}, "own": {"pool_mode": "session"}})
    pinned, alone, other = pooler.client(), pooler.client("own"), pooler.client()
    for client in (pinned, alone):
        client.query("create temp table mine as select 1")
    pooler.upgrade()
    assert [row["reason"] for row in pooler.show("PINS")] == ["temp_object"]
    assert other.value("select to_regclass('mine')") is None
    assert pinned.value("table mine") == alone.value("table mine") == "1"
    pinned.query("drop table mine")
    pooler.wait_for("PINS", 0)


@pytest.mark.threaded
def test_listeners_miss_no_notification(cistern, direct):
    pooler, sender = cistern(), direct()
    idle, busy = pooler.client(), pooler.client()
    for client in (idle, busy):
        client.query("listen news")
    busy.query("begin")
    sent = 0
    with ThreadPoolExecutor() as background:
        upgrades = background.submit(lambda: [pooler.upgrade() for _ in range(2)])
        while not upgrades.done() or sent == 0:
            sender.query(f"select pg_notify('news', '{sent}'), pg_sleep(0.002)")
            sent += 1
        upgrades.result()
    for client in (idle, busy):
        heard = client.query("commit").of("A")
        assert [each.body.split(b"\0")[-2] for each in heard] == [b"%d" % n for n in range(sent)]


@pytest.mark.threaded
def test_a_listener_whose_host_is_silent_stops_the_upgrade_and_no_other_listener(
    cistern, pg, direct, stand_in
):
    stalled, go = threading.Event(), threading.Event()

    def stall_the_listener(connection):
        with socket.create_connection((pg.host, pg.port)) as server:
            request = splice_until(connection, server, b'LISTEN "b"')
            stalled.set()
            go.wait(120)
            server.sendall(request)
            splice(connection, server)

    front = stand_in(stall_the_listener)
    pooler = cistern(
        databases={"app": {}, "far": {"host": front.host, "port": front.port}},
        server_tls_sslmode="disable",
        server_connect_timeout=120,
    )
    near, far = pooler.client(), pooler.client("far")
    near.query("listen news")
    far.begin("listen b")
    assert stalled.wait(30)
    with pytest.raises(RuntimeError, match="listening connection of far/postgres awaits"):
        pooler.upgrade()
    near.query("listen more")
    go.set()
    far.reply().checked()
    pooler.upgrade()
    direct().query("notify b; notify more")
    assert far.receive().kind == near.receive().kind == "A"


@pytest.mark.threaded
@pytest.mark.parametrize("upgrades", [1, 2, 3])
def test_a_client_that_has_yet_to_move_can_end_one_that_has(cistern, upgrades):
    pooler = cistern()
    target, tool = pooler.client(), pooler.client()
    tool.query("begin; set work_mem = '9MB'")  # With that, it cannot move.
    for _ in range(upgrades):
        pooler.upgrade()
    assert pooler.predecessors[0].poll() is None
    assert tool.value(f"select pg_terminate_backend({int.from_bytes(target.key[:4])})") == "t"
    tool.query("commit")
    assert target.last_words()


def test_a_cancel_key_from_before_works(cistern, gate, client_tls, tls):
    pooler = cistern(**client_tls)
    client = pooler.client(tls=tls)
    client.begin(gate.sql)
    gate.wait_for()
    pooler.upgrade()
    client.cancel()
    assert client.reply().error.sqlstate == "57014"


def test_kill_reaches_a_client_that_has_yet_to_move(cistern, gate):
    pooler = cistern()
    client = pooler.client()
    client.begin(gate.sql)
    gate.wait_for()
    pooler.upgrade()
    pooler.admin("KILL app")
    assert client.last_words() and pooler.predecessors[0].wait(30) == 0


def test_pause_waits_for_a_query_that_has_yet_to_move(cistern, gate):
    pooler = cistern()
    client = pooler.client()
    client.begin(gate.sql)
    gate.wait_for()
    pooler.upgrade()
    pausing = pooler.console()
    pausing.begin("PAUSE app")
    pooler.wait_for("DATABASES", name="app", paused=1)
    assert len(pooler.show("SERVERS", database="app")) == 1
    gate.open()
    assert client.reply().kinds == "TDCZ" and not pausing.reply().error
    assert not pooler.show("SERVERS", database="app")


def test_learnt_scram_keys_open_new_servers(cistern, pg):
    secret = pg.value("select rolpassword from pg_authid where rolname = 'by_scram'")
    pooler = cistern(auth_type="scram-sha-256", passwords={"by_scram": secret})
    client = pooler.client(user="by_scram", password="sesame")
    before = client.backend_pid()
    pooler.upgrade()
    pooler.admin("RECONNECT")
    assert client.backend_pid() != before


def test_a_server_that_is_never_idle_gives_each_client_its_own_replies(cistern):
    """Such a server gets a multishot read, which a long reply or an upgrade takes back."""
    pooler = cistern(default_pool_size=1, workers=1)
    upgraded = threading.Event()

    def work(number):
        client, chance = pooler.client(), random.Random(number)
        for serial in itertools.takewhile(lambda n: n < 200 or not upgraded.is_set(), range(10**6)):
            size = chance.choice([1] * 60 + [chance.randrange(1930, 2060), 5000, 300_000])
            tag = f"{number}:{serial}:"
            assert client.value(f"select '{tag}' || repeat('x', {size})") == tag + "x" * size

    def queries():
        return sum(row["query_count"] for row in pooler.show("STATS_TOTALS", database="app"))

    with ThreadPoolExecutor(8) as threads:
        runs = [threads.submit(work, number) for number in range(8)]
        try:
            for _ in range(2):
                goal = queries() + 400
                wait_until(lambda: queries() >= goal)
                pooler.upgrade()
        finally:
            upgraded.set()
    for run in runs:
        run.result()


def test_an_unused_pool_of_the_fallback_entry_keeps_its_totals(cistern):
    pooler = cistern(databases={"*": {}}, server_idle_timeout=0.2, server_login_retry=1)
    with pooler.client("app") as client:
        client.query("select 1")
    pooler.wait_for("SERVERS", 0)

    pooler.upgrade()
    # A pool that has never had a server is dropped soon, and this one is younger.
    with pytest.raises(ServerError):
        pooler.client("missing")
    pooler.wait_for("DATABASES", 0, name="missing")
    assert pooler.show("STATS_TOTALS", database="app")[0]["query_count"] == 1


def test_the_operators_state_limits_and_statistics_stay(cistern):
    databases = {"app": {"max_db_client_connections": 1}, "paused": {}, "disabled": {}}
    pooler = cistern(databases=databases)
    client, held = pooler.client(), pooler.client("paused")
    client.query("select 1")
    pooler.admin("PAUSE paused")
    pooler.admin("DISABLE disabled")
    held.begin("select 2")
    totals = pooler.show("STATS_TOTALS", database="app")

    pooler.upgrade()
    assert pooler.show("STATS_TOTALS", database="app") == totals and totals[0]["query_count"] == 1
    with pytest.raises(ServerError, match="is disabled"):
        pooler.client("disabled")
    with pytest.raises(ServerError, match="max_db_client_connections"):
        pooler.client()
    assert held.silent()
    pooler.admin("RESUME paused")
    assert held.reply().rows == [("2",)]


def test_the_new_process_opens_no_server_of_its_own_for_the_minimum(cistern, backends):
    pooler = cistern(databases={"app": {"user": "alice", "min_pool_size": 2, "pool_size": 2}})
    pooler.wait_for("SERVERS", 2, state="idle")
    servers = backends()
    pooler.upgrade()
    assert {row["remote_pid"] for row in pooler.show("SERVERS")} == backends() == servers


def test_a_changed_configuration_acts_as_a_reload(cistern):
    pooler = cistern(databases={"app": {}, "gone": {}})
    client, orphan = pooler.client(), pooler.client("gone")
    client.query("begin")
    pooler.databases["app"]["dbname"] = "postgres"
    del pooler.databases["gone"]
    pooler.write_config()
    pooler.upgrade()
    assert client.value("select current_database()") == "app"
    client.query("commit")
    assert client.value("select current_database()") == "postgres"
    assert "database removed" in str(orphan.last_words().error)


def test_the_writer_is_known_at_once_and_an_old_one_stays_deposed(cistern, cleanup):
    old, new = cleanup.enter_context(replicated(1))
    pooler = cistern(databases={"app": host_list([old, new], "read-write")}, host_check_timeout=30)
    client = pooler.client()
    promote(new)
    wait_until(lambda: f"work goes to {new.host}:{new.port}" in pooler.log())
    server = client.backend_pid()
    client.query("begin")
    pooler.upgrade()
    client.query("commit")
    assert client.backend_pid() == server

    new.kill()
    pooler.wait_for_log("no host is read-write")
    pooler.reload(query_wait_timeout=1)
    pooler.upgrade()
    with pytest.raises(ServerError, match="query_wait_timeout"):
        client.query("select 1")


def test_a_load_balancers_header_is_read_once(cistern):
    pooler = cistern(proxy_protocol_networks="127.0.0.1", tcp_defer_accept=0)
    header = b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 6432\r\n"
    early, late = pooler.dial(), pooler.dial()
    early.send(header)
    pooler.wait_for("SOCKETS", state="login", addr="192.0.2.1")
    pooler.upgrade()
    late.send(header)
    for client in (early, late):
        client.login("alice", "app")
    assert len(pooler.show("CLIENTS", addr="192.0.2.1")) == 2


def test_connections_that_have_not_logged_in_yet_do_so_afterwards(cistern):
    pooler = cistern()
    startup = m.startup({"user": "alice", "database": "app"})
    silent, halfway = pooler.dial(pooler.socket_path), pooler.dial(pooler.socket_path)
    halfway.send(startup[:10])
    pooler.wait_for("SOCKETS", 2, state="login")
    pooler.upgrade()
    assert silent.login("alice", "app").value("select 1") == "1"
    assert halfway.ask(startup[10:]).checked().status == "I"


def test_the_old_process_relays_tls_until_its_last_connection_ends(
    cistern, tls_postgres, client_tls, authority
):
    pooler = cistern(server=tls_postgres, **client_tls)
    client = pooler.client(tls=authority.context())
    server = client.backend_pid()

    def connections():
        rows = pooler.show("CLIENTS", database="app") + pooler.show("SERVERS")
        return [(row["tls"][:3], row["port"], row["local_port"]) for row in rows]

    before = connections()
    pooler.upgrade()
    pooler.upgrade()
    first, second = pooler.predecessors
    assert second.wait(30) == 0
    assert connections() == before and [row[0] for row in before] == ["TLS", "TLS"]
    for number in (signal.SIGHUP, signal.SIGTERM):
        first.send_signal(number)
    assert client.backend_pid() == server
    client.close()
    pooler.wait_for("CLIENTS", 0, database="app")
    assert pooler.client().backend_pid() == server and first.poll() is None
    pooler.admin("RECONNECT")
    assert first.wait(30) == 0


@pytest.mark.threaded
@pytest.mark.parametrize("upgrades", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_upgrades_under_load_fail_no_client_and_exceed_no_limit(
    cistern, tls_postgres, client_tls, cleanup, upgrades
):
    pooler = cistern(server=tls_postgres, default_pool_size=4, shared_pipelines=1, **client_tls)
    watcher = cleanup.enter_context(tls_postgres.connect())
    watcher.execute("truncate pgbench_history")

    def pgbench(sslmode, *options):
        command = [pg_bin() / "pgbench", "-n", "-T600", "-Mprepared", *options]
        command.append(pooler.dsn(sslmode=sslmode))
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        cleanup.callback(process.kill)
        return process

    def commits():
        return watcher.execute("select count(*) from pgbench_history").fetchone()[0]

    environment = {**os.environ, "LC_ALL": "C"}
    writer = pgbench("require", "-c4")
    others = [pgbench("disable", "-S", "-c4"), pgbench("require", "-S", "-C")]
    servers = set()
    for _ in range(upgrades):
        before = commits()
        wait_until(lambda: commits() > before + 20, what="the load to go on")
        pooler.upgrade()
        servers |= {row["remote_pid"] for row in pooler.show("SERVERS")}
    for process in (writer, *others):
        process.send_signal(signal.SIGALRM)  # How -T ends a run.
    report = writer.communicate(timeout=60)[0]
    assert [process.wait(60) for process in (writer, *others)] == [0, 0, 0]
    assert commits() == int(re.search(r"actually processed: (\d+)", report)[1])
    assert 1 <= len(servers) <= 4 and "WARNING" not in pooler.log()
