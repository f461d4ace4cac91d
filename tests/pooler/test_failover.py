"""Clients outlive the loss of the writer, and only the true writer gets their writes."""

import os
import signal

import pytest

from harness import messages as m
from harness.client import ServerError, scram_secret
from harness.partition import private_network, why_no_partitions
from harness.postgres import TRUST_ALL
from harness.replicas import catch_up, host_list, promote, replicated, start_as_standby
from harness.system import wait_until

PORT = "current_setting('port')"
SCRAM_HBA = f"host all carol 127.0.0.1/32 scram-sha-256\n{TRUST_ALL}"


def insert(n):
    return f"insert into t values ({n}) returning {PORT}"


def stored(server):
    return [n for (n,) in server.sql("select n from t order by n")]


@pytest.fixture
def new_pair(cleanup):
    """Starts a primary and a standby, with a table `t`."""

    def start(**options):
        primary, standby = cleanup.enter_context(replicated(1, **options))
        primary.sql("create table t (n int); grant all on t to public")
        catch_up(primary, standby)
        return primary, standby

    return start


@pytest.fixture
def follower(cistern):
    """Starts a pooler whose database `app` follows the writer among the servers."""

    def start(*servers, **settings):
        databases = {"app": host_list(servers, "read-write")}
        return cistern(databases=databases, **{"host_check_timeout": 30, **settings})

    return start


def wait_for_waiter(pooler):
    pooler.wait_for("CLIENTS", state="waiting")


@pytest.mark.threaded
def test_a_killed_writer_takes_only_the_clients_that_cannot_go_on(new_pair, follower):
    old, new = new_pair()
    pooler = follower(new, old)
    idle, in_transaction, running, pinned = (pooler.client() for _ in range(4))
    idle.query("set work_mem = '77MB'")
    pooler.wait_for("CATALOGS", state="current")
    idle.ask(m.parse(insert("$1"), "add"), m.SYNC).checked()
    assert idle.value(insert(1)) == str(old.port)
    in_transaction.query("begin; insert into t values (-1)")
    pinned.query("create temp table scratch ()")
    running.begin("insert into t select -2 from pg_sleep(60)")
    wait_until(lambda: old.sql("select 1 from pg_stat_activity where wait_event = 'PgSleep'"))
    catch_up(old, new)

    old.kill()
    for client in (running, pinned):
        assert client.last_words().error.sqlstate == "08006"
    assert in_transaction.ask(m.query("select 1")).error.sqlstate == "40001"
    idle.send(m.call("add", 2), m.SYNC)
    wait_for_waiter(pooler)
    newcomer = pooler.client()
    promote(new)

    assert idle.reply().checked().rows == [(str(new.port),)]
    assert idle.value("show work_mem") == "77MB"
    assert newcomer.value(insert(3)) == str(new.port)
    assert stored(new) == [1, 2, 3]
    refused = "connect failed: Connection refused"
    pooler.wait_for("HOSTS", port=old.port, role="down", timeline=1, last_error=refused)
    assert pooler.show("HOSTS", port=new.port, role="primary", timeline=2, state="active")


def test_a_planned_switchover_and_back(new_pair, follower):
    old, new = new_pair()
    pooler = follower(old, new)
    client = pooler.client()
    for n in (1, 2):
        assert client.value(insert(n)) == str(old.port)
        old.stop()
        client.begin(insert(10 * n))
        wait_for_waiter(pooler)
        promote(new)
        assert client.reply().checked().rows == [(str(new.port),)]
        start_as_standby(old, new)
        catch_up(new, old)
        pooler.wait_for("HOSTS", port=old.port, role="standby", state="unused")
        old, new = new, old
    assert stored(old) == [1, 2, 10, 20]


def test_a_switchover_that_begins_by_making_the_writer_read_only(new_pair, follower):
    old, new = new_pair()
    pooler = follower(old, new, host_check_interval=600)
    first, second = pooler.client(), pooler.client()
    old.configure({"default_transaction_read_only": True})
    old.reload()
    wait_until(lambda: first.value("show default_transaction_read_only") == "on")
    old.sql("select pg_terminate_backend(%s::int)", [first.backend_pid()])
    pooler.wait_for("SERVERS", 0)
    first.begin(insert(1))
    pooler.wait_for_log("the session is read-only")
    assert first.silent()
    second.begin(insert(2))
    pooler.wait_for("CLIENTS", 2, state="waiting")
    pooler.reload(host_check_interval=0.2)
    promote(new)
    for client in (first, second):
        assert client.reply().checked().rows == [(str(new.port),)]


def test_a_user_who_may_only_read_is_told_that_there_is_no_writer(new_postgres, follower):
    server = new_postgres()
    server.sql("create role alice login; alter role alice set default_transaction_read_only = on")
    pooler = follower(server, query_wait_timeout=0.3)

    def refusal():
        with pytest.raises(ServerError) as error:
            pooler.client(user="alice")
        return "the session is read-only" in str(error.value)

    wait_until(refusal)


def test_an_old_writer_that_returns_gets_no_writes(new_pair, follower):
    old, new = new_pair()
    pooler = follower(old, new)
    client = pooler.client()
    old.stop()
    promote(new)
    assert client.value(insert(1)) == str(new.port)
    old.start()
    pooler.wait_for("HOSTS", port=old.port, role="primary", state="fenced")
    assert client.value(insert(2)) == str(new.port)
    assert follower(old, new).client().value(insert(3)) == str(new.port)

    new.stop()
    pooler.reload(query_wait_timeout=1)
    with pytest.raises(ServerError, match="query_wait_timeout"):
        client.query(insert(4))
    assert stored(old) == []

    # The operator's way back.
    pooler.databases["app"] = host_list([old], "read-write")
    pooler.reload(query_wait_timeout=30)
    assert pooler.client().value(insert(5)) == str(old.port)


def test_an_address_that_goes_back_to_the_old_writer_gets_no_writes(new_pair, follower):
    old, new = new_pair()
    old.stop()
    promote(new)
    pooler = follower(new)
    client = pooler.client()
    new.stop()
    pooler.wait_for("HOSTS", role="down")
    old.configure({"port": new.port})
    old.start()
    client.begin(insert(1))
    pooler.wait_for("HOSTS", state="fenced", timeline=1)
    pooler.upgrade()
    assert client.silent(0.5)

    # The operator's way back.
    pooler.databases["app"]["target_session_attrs"] = "any"
    pooler.reload()
    client.reply().checked()
    pooler.databases["app"]["target_session_attrs"] = "read-write"
    pooler.reload()
    assert client.value("table t") == "1"


def test_of_two_writers_the_higher_timeline_wins_even_in_a_transaction(new_pair, follower):
    old, new = new_pair()
    pooler = follower(old, new)
    idle, busy = pooler.client(), pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    busy.query("begin; insert into t values (-1)")
    promote(new)
    pooler.wait_for_log("outlives its server: the server is no longer the writer")
    assert busy.ask(m.query("commit")).error.sqlstate == "40001"
    assert idle.value(insert(1)) == str(new.port)
    assert (stored(old), stored(new)) == ([], [1])


@pytest.fixture
def network(pg, cleanup):
    """Depends on `pg` so that the shared server does not start in here."""
    if reason := why_no_partitions():
        pytest.skip(reason)
    return cleanup.enter_context(private_network())


@pytest.mark.parametrize("relayed", [False, True])
def test_a_promotion_ends_the_wait_for_a_partitioned_writer(
    network, new_pair, follower, authority, relayed
):
    identity = authority.issue()
    files = {"ssl_cert_file": identity.cert, "ssl_key_file": identity.key}
    old, new = new_pair(settings={"ssl": relayed, **files})
    patient = {"host_check_timeout": 600, "server_connect_timeout": 600}
    pooler = follower(old, new, default_pool_size=2, **patient)
    busy, dialing = pooler.client(), pooler.client()
    busy.query("begin")
    if relayed:
        pooler.upgrade()
    network.silence(old.port)
    busy.begin("insert into t values (-1); commit")
    dialing.begin(insert(1))
    pooler.wait_for("POOLS", database="app", sv_login=1)
    promote(new)
    assert dialing.reply().checked().rows == [(str(new.port),)]
    assert "no longer the writer" in str(busy.last_words().error)

    # What was sent into the partition does not arrive when it heals.
    dialing.query("select pg_sleep(0.3)")
    network.heal()
    pooler.wait_for("HOSTS", port=old.port, servers=0)
    pooler.client().query("select pg_sleep(1)")
    assert (stored(old), stored(new)) == ([], [1])


def test_a_promotion_cuts_off_a_login_to_the_old_writer(new_pair, follower):
    old, new = new_pair()
    pooler = follower(old, new, default_pool_size=2, server_connect_timeout=600)
    busy, dialing = pooler.client(), pooler.client()
    busy.query("begin")
    os.kill(old.pid, signal.SIGSTOP)
    try:
        dialing.begin(insert(1))
        pooler.wait_for("POOLS", database="app", sv_login=1)
        promote(new)
        assert dialing.reply().checked().rows == [(str(new.port),)]
        pooler.wait_for_log("its host was found unfit during the login")
    finally:
        os.kill(old.pid, signal.SIGCONT)


def test_a_silent_writer_is_noticed_and_taken_back(network, new_postgres, follower):
    server = new_postgres()
    pooler = follower(server, host_check_timeout=1)
    idle, busy = pooler.client(), pooler.client()
    busy.query("begin")
    network.silence(server.port)
    pooler.wait_for("HOSTS", role="down")
    idle.begin("select 1")
    assert busy.ask(m.query("select 1")).error.sqlstate == "40001"
    pooler.wait_for_log("outlives its server: the server has stopped answering")
    network.heal()
    assert idle.reply().checked().rows == [("1",)]


def test_checks_work_with_scram_secrets_alone_and_no_privilege(new_pair, follower):
    old, new = new_pair(hba=SCRAM_HBA)
    secret = scram_secret("sesame")
    old.sql(f"create role carol login password '{secret}'")
    catch_up(old, new)
    pooler = follower(
        old, new, auth_type="scram-sha-256", passwords={"carol": secret}, host_check_user="carol"
    )
    pooler.wait_for_log('host_check_user "carol" has only a SCRAM secret')
    pooler.wait_for_log("host checks start with the first client")
    client = pooler.client(user="carol", password="sesame")
    assert client.value(insert(1)) == str(old.port)
    old.kill()
    promote(new)
    assert client.value(insert(2)) == str(new.port)
    assert pooler.show("HOSTS", port=new.port, timeline=2)


def test_clients_are_told_when_no_check_can_log_in(follower, pg):
    pooler = follower(pg, passwords={"by_scram": "wrong"})
    with pytest.raises(ServerError, match="check the role.*password authentication failed"):
        pooler.client(user="by_scram")
    assert pooler.client().value("select 1") == "1"


def test_a_lost_check_connection_disturbs_nobody(follower, pg, backends):
    checks = "application_name = 'cistern host check' and query like 'select%'"
    client = follower(pg).client()
    pid = client.backend_pid()
    [check] = backends(checks)
    pg.sql("select pg_terminate_backend(%s)", [check])
    wait_until(lambda: backends(checks) - {check})
    assert client.backend_pid() == pid


def test_a_host_that_hides_its_wal_is_followed_by_its_role(new_postgres, follower):
    server = new_postgres()
    server.sql("create role alice login; revoke all on function pg_control_system from public")
    pooler = follower(server)
    assert pooler.client(user="alice").value("select 1") == "1"
    pooler.wait_for_log("does not show its timeline")
    assert pooler.show("HOSTS", role="primary", timeline=None)


def test_a_check_that_a_promotion_interrupts_still_learns_the_timeline(new_postgres, follower):
    server = new_postgres()
    server.sql("""create sequence public.checks;
        alter function pg_catalog.pg_current_wal_flush_lsn rename to flushed;
        create function pg_catalog.pg_current_wal_flush_lsn() returns pg_lsn language plpgsql as $$
        begin
            if nextval('public.checks') = 1 then
                raise 'recovery is not in progress' using errcode = '55000';
            end if;
            return flushed();
        end $$""")
    pooler = follower(server)
    assert pooler.client().value("select 1") == "1"
    assert "on timeline 1" in pooler.wait_for_log("is a primary.*\n")[0]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_of_a_single_server_is_ridden_out(cistern, new_postgres, mode):
    server = new_postgres()
    pooler = cistern(server=server, server_login_retry=600)
    first, second = pooler.client(), pooler.client()
    first.query("set work_mem = '77MB'")
    pooler.wait_for("SERVERS", state="idle")
    server.stop(mode)
    first.begin("show work_mem")
    pooler.wait_for_log("connect failed")
    second.begin("select 2")
    pooler.wait_for("CLIENTS", 2, state="waiting")
    server.start()
    assert first.reply().checked().rows == [("77MB",)]
    assert second.reply().checked().rows == [("2",)]


@pytest.mark.parametrize("wait", [0, 0.3])
def test_server_login_retry_applies_after_server_restart_wait(cistern, new_postgres, wait):
    server = new_postgres()
    pooler = cistern(server=server, server_login_retry=600, server_restart_wait=wait)
    first = pooler.client()
    server.stop()
    first.begin("select 1")

    def refusal():
        try:
            client = pooler.client()
        except ServerError as error:
            return error
        client.begin("select 1")
        return None if client.silent() else client.last_words().error

    assert "cached error: connect failed (server_login_retry)" in str(wait_until(refusal))
