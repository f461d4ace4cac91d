"""The console's commands that steer the pooler, and who may give them."""

import os
import signal

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.system import as_server, wait_until

TWO = {"app": {}, "other": {}}

ADMIN_COMMANDS = [
    *("PAUSE", "PAUSE app", "RESUME", "RESUME app", "SUSPEND", "DISABLE app", "ENABLE app"),
    *("RECONNECT", "KILL", "KILL app", "KILL_CLIENT 1", "RELOAD", "WAIT_CLOSE", "SHOW FDS"),
    *("SHUTDOWN", "SHUTDOWN WAIT_FOR_CLIENTS", "SHUTDOWN WAIT_FOR_SERVERS"),
    "SET admin_users = 'alice'",
]


def state(pooler):
    return {row["key"] for row in pooler.show("STATE", value="yes")}


@pytest.mark.threaded
@pytest.mark.parametrize("target", ["", "app"])
def test_pause_waits_for_transactions_and_holds_queries_until_resume(cistern, backends, target):
    pooler = cistern()
    busy, idle, console = pooler.client(), pooler.client(), pooler.console()
    busy.query("begin")
    idle.query("select 1")
    console.begin(f"PAUSE {target}")
    pooler.wait_for("SERVERS", 0, state="idle")
    idle.begin("select 'held'")
    assert console.silent()
    busy.query("select 1")
    busy.query("commit")
    console.reply().checked()
    wait_until(lambda: not backends())
    assert idle.silent()
    assert pooler.show("DATABASES", name="app", paused=1) if target else state(pooler) == {"paused"}
    console.query(f"RESUME {target}")
    assert idle.reply().rows == [("held",)]
    assert state(pooler) == {"active"}


def test_pausing_one_database_leaves_the_others(cistern):
    pooler = cistern(databases=TWO)
    pooler.admin("PAUSE app")
    assert pooler.client("other").value("select 1") == "1"


def test_pause_hides_a_restart_of_the_server(cistern, new_postgres):
    server = new_postgres()
    pooler = cistern(server=server)
    client = pooler.client()
    pooler.admin("PAUSE")
    client.begin("select 1")
    server.restart("smart")
    pooler.admin("RESUME")
    assert client.reply().rows == [("1",)]


def test_sigusr1_pauses_and_sigusr2_resumes(cistern):
    pooler = cistern()
    client = pooler.client()
    pooler.signal(signal.SIGUSR1)
    pooler.wait_for("SERVERS", 0)
    client.begin("select 1")
    assert client.silent()
    pooler.signal(signal.SIGUSR2)
    assert client.reply().rows == [("1",)]


@pytest.mark.threaded
def test_suspend_holds_all_traffic_until_resume(cistern):
    pooler = cistern()
    client, console = pooler.client(), pooler.console()
    client.query("begin")
    console.query("SUSPEND")
    client.begin("select 1")
    assert client.silent()
    assert ("suspended", "yes") in console.query("SHOW STATE").rows
    console.query("RESUME")
    assert client.reply().rows == [("1",)]


def test_suspend_timeout_drops_a_client_whose_replies_cannot_be_flushed(cistern, backends):
    pooler = cistern(suspend_timeout=0.3)
    deaf, other = pooler.client(), pooler.client()
    deaf.begin("select repeat('x', 8000), generate_series(1, 1000000)")
    wait_until(lambda: backends("wait_event = 'ClientWrite'"))

    def is_dropped():
        """The kernel's buffers grow for a while, and until then a backlog may yet be flushed."""
        if any(row["send_remain"] > 90_000 for row in pooler.show("SOCKETS", type="C")):
            pooler.admin("SUSPEND")
            pooler.admin("RESUME")
        return "closing because: suspend_timeout" in pooler.log()

    wait_until(is_dropped)
    assert other.value("select 1") == "1"


def test_disable_refuses_new_clients_until_enable(cistern):
    pooler = cistern(databases=TWO)
    old = pooler.client()
    pooler.admin("DISABLE app")
    with pytest.raises(ServerError, match='database "app" is disabled'):
        pooler.client()
    assert pooler.show("DATABASES", name="app", disabled=1)
    assert old.value("select 1") == pooler.client("other").value("select 1") == "1"
    pooler.admin("ENABLE app")
    assert pooler.client().value("select 1") == "1"


@pytest.mark.threaded
def test_reconnect_replaces_servers_as_they_are_released(cistern):
    pooler = cistern(databases=TWO)
    busy, other, console = pooler.client(), pooler.client("other"), pooler.console()
    busy.query("begin")
    old, untouched = busy.backend_pid(), other.backend_pid()
    console.query("RECONNECT app")
    pooler.wait_for("SERVERS", remote_pid=old, close_needed=1)
    console.begin("WAIT_CLOSE app")
    assert console.silent()
    assert busy.backend_pid() == old
    busy.query("commit")
    console.reply().checked()
    assert busy.backend_pid() != old
    assert other.backend_pid() == untouched


@pytest.mark.parametrize("fast", [0, 1])
def test_server_fast_close_ends_a_session_after_its_transaction(cistern, fast):
    pooler = cistern(pool_mode="session", server_fast_close=fast)
    client = pooler.client()
    client.query("begin")
    pooler.admin("RECONNECT")
    client.query("commit")
    if fast:
        client.last_words()
        pooler.wait_for("SERVERS", 0)
    else:
        assert client.silent() and client.value("select 1") == "1"


@pytest.mark.threaded
def test_kill_drops_the_connections_of_a_database_and_holds_new_ones(cistern, backends):
    pooler = cistern(databases=TWO)
    busy, idle = pooler.client("app", "alice"), pooler.client("app", "alice")
    other = pooler.client("other")
    busy.query("begin")
    pooler.admin("KILL app")
    for client in (busy, idle):
        client.last_words()
    wait_until(lambda: not backends("usename = 'alice'"))
    assert other.value("select 1") == "1"

    newcomer = pooler.dial()
    newcomer.send(m.startup({"user": "alice", "database": "app"}), m.query("select 1"))
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    pooler.admin("RESUME app")
    newcomer.reply()
    assert newcomer.reply().rows == [("1",)]


@pytest.mark.threaded
def test_kill_client_ends_one_client_and_its_transaction(cistern, backends):
    pooler = cistern()
    victim, bystander = pooler.client("app", "alice"), pooler.client("app", "bob")
    victim.query("begin")
    [row] = pooler.show("CLIENTS", user="alice")
    pooler.admin(f"KILL_CLIENT {row['id']}")
    victim.last_words()
    wait_until(lambda: not backends("state = 'idle in transaction'"))
    assert bystander.value("select 1") == "1"


def test_set_changes_a_setting(cistern):
    pooler = cistern()
    pooler.admin("SET server_check_query = 'select ''two'''")
    pooler.admin("set Pool_Mode=statement;")
    assert pooler.show("CONFIG", key="server_check_query", value="select 'two'")
    client = pooler.client()
    client.begin("begin")
    assert "statement pooling" in str(client.last_words().error)


@pytest.mark.parametrize(
    "command, complaint",
    [
        ("DANCE", "invalid command"),
        ("SHOW NOTHING", "invalid command"),
        ("SET no_such_setting = 1", "SET failed|no_such_setting"),
        ("SET default_pool_size = many", "SET failed|default_pool_size"),
        ("SET listen_port = 1", "SET failed|listen_port"),
        ("PAUSE missing", "no such database: missing"),
        ("PAUSE pgbouncer", "admin (db|database)"),
        ("RESUME", "not paused"),
        ("DISABLE", "invalid command|a database is required"),
        ("KILL_CLIENT 999999", "client not found"),
        ("SHUTDOWN SOMETIME", "SHUTDOWN"),
    ],
)
def test_a_bad_command_gets_an_error_and_changes_nothing(cistern, command, complaint):
    pooler = cistern()
    config = pooler.show("CONFIG")
    with pytest.raises(ServerError, match=complaint):
        pooler.admin(command)
    assert (pooler.show("CONFIG"), state(pooler)) == (config, {"active"})


def test_commands_may_be_written_as_people_write_them(cistern):
    pooler = cistern(databases={'my "app"': {}})
    for spelling in ("show version;", "  Show\tVersion ; ", "SELECT VERSION", "SHOW VERSION\n"):
        assert pooler.admin(spelling) == pooler.show("VERSION")
    pooler.admin('disable "my ""app""";')
    assert pooler.show("DATABASES", name='my "app"', disabled=1)


def test_the_console_refuses_the_extended_protocol(cistern):
    console = cistern().console()
    console.send(m.extended("SHOW VERSION"), m.SYNC)
    assert "extended query protocol not supported" in str(console.reply("E").error)


def test_a_stats_user_may_look_but_give_no_command(cistern):
    pooler = cistern(stats_users="bob, alice")
    client, viewer = pooler.client(), pooler.client("pgbouncer", "alice")
    for table in ("POOLS", "STATS", "CLIENTS", "CONFIG"):
        assert viewer.query(f"SHOW {table}").rows
    for command in ADMIN_COMMANDS:
        assert str(viewer.ask(m.query(command)).error) == "admin access needed", command
    assert client.value("select 1") == "1"


def test_under_auth_type_any_everyone_is_an_admin(cistern):
    pooler = cistern(auth_type="any", databases={"app": {"user": "bob"}})
    assert pooler.client("pgbouncer", "whoever").query("RELOAD").kinds == "CZ"


def test_other_users_may_not_enter_the_console(cistern):
    pooler = cistern(auth_type="md5", passwords={"alice": "sesame"})
    with pytest.raises(ServerError, match="not allowed"):
        pooler.client("pgbouncer", "alice", "sesame")
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("pgbouncer", "postgres", "sesame")


def test_user_pgbouncer_needs_no_password_from_the_account_of_the_process(cistern, pg):
    pooler = cistern(auth_type="md5")
    psql = ["-w", "-X", "-p", pooler.port, "-U", "pgbouncer", "-c", "RELOAD", "pgbouncer"]
    assert pg.run("psql", "-h", pooler.dir, *psql, **as_server()).strip() == "RELOAD"
    with pytest.raises(RuntimeError, match="password"):
        pg.run("psql", "-h", pooler.host, *psql, **as_server())
    if os.geteuid() == 0:  # Then we are another account.
        with pytest.raises(RuntimeError, match="password"):
            pg.run("psql", "-h", pooler.dir, *psql)


def test_a_cancel_ends_the_wait_for_a_pause_but_not_the_pause(cistern):
    pooler = cistern()
    pooler.hold_servers(1)
    console = pooler.console()
    console.begin("PAUSE app")
    pooler.wait_for("DATABASES", name="app", paused=1)
    console.cancel()
    assert console.reply().error.fields["C"] == "57014"
    assert pooler.show("DATABASES", name="app", paused=1)
