"""RELOAD applies a new configuration whole, or not at all."""

import os
import signal
import threading

import pytest

from harness.client import ServerError
from harness.messages import SSL_REQUEST
from harness.replicas import host_list, replicated
from harness.stand_in import read_opening, relay
from harness.system import free_port, wait_until


def test_sighup_reloads_settings_databases_and_passwords(cistern):
    pooler = cistern(auth_type="md5", passwords={"alice": "old"})
    before = pooler.client("app", "alice", "old")
    pooler.settings["default_pool_size"] = 7
    pooler.databases["new"] = pooler.databases["app"]
    pooler.passwords["alice"] = "new"
    pooler.write_config()
    pooler.signal(signal.SIGHUP)
    pooler.wait_for("CONFIG", key="default_pool_size", value=7)
    assert pooler.client("new", "alice", "new").value("select 1") == "1"
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("app", "alice", "old")
    assert before.value("select 1") == "1"


def test_a_changed_user_list_is_read_without_a_reload(cistern):
    pooler = cistern(auth_type="md5")
    pooler.passwords["alice"] = "a new password"
    pooler.write_config()

    def admitted():
        try:
            return pooler.client("app", "alice", "a new password")
        except ServerError:
            return None

    assert wait_until(admitted).value("select 1") == "1"


def test_an_unchanged_file_keeps_servers_and_statistics(cistern):
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    pid = client.backend_pid()
    pooler.reload()
    assert client.backend_pid() == pid
    pooler.wait_for("STATS", database="app", total_query_count=2)


@pytest.mark.threaded
def test_a_new_destination_takes_over_after_the_transaction(cistern):
    pooler = cistern()
    busy, idle = pooler.client(), pooler.client()
    busy.query("begin")
    idle.query("select 1")
    pooler.databases["app"]["dbname"] = "postgres"
    pooler.reload()
    assert idle.value("select current_database()") == "postgres"
    assert busy.value("select current_database()") == "app"
    busy.query("commit")
    assert busy.value("select current_database()") == "postgres"


@pytest.mark.threaded
@pytest.mark.parametrize("how", ["reload", "upgrade"])
def test_connected_clients_follow_a_new_forced_user(cistern, how):
    databases = {"app": {"user": "by_scram", "password": "sesame"}}
    pooler = cistern(databases=databases, default_pool_size=1)
    idle, busy, waiting = [pooler.client(user="alice") for _ in range(3)]
    busy.query("begin")
    waiting.begin("select current_user")
    pooler.wait_for("CLIENTS", state="waiting")
    pooler.databases["app"]["user"] = "by_md5"
    pooler.write_config()
    pooler.reload() if how == "reload" else pooler.upgrade()
    assert waiting.reply().checked().rows == [("by_md5",)]
    assert busy.value("select current_user") == "by_scram"
    busy.query("commit")
    assert [each.value("select current_user") for each in (idle, busy)] == ["by_md5"] * 2


def test_a_client_does_not_keep_a_forced_user_that_is_removed(cistern):
    pooler = cistern(databases={"app": {"user": "postgres"}})
    client = pooler.client(user="alice")
    del pooler.databases["app"]["user"]
    pooler.reload()
    assert "the database's user has been changed" in str(client.reply("E").error)


def test_a_connection_from_before_a_reload_logs_in_by_the_new_files(cistern):
    pooler = cistern(auth_type="scram-sha-256", passwords={"alice": "old"})
    early = pooler.dial()
    early.send(SSL_REQUEST)
    assert early.socket.recv(1) == b"N"
    del pooler.passwords["alice"]
    pooler.reload()
    with pytest.raises(ServerError):
        early.login("alice", "app", "old")


def test_a_database_that_is_removed_loses_its_connections(cistern):
    pooler = cistern(databases={"app": {}, "other": {}})
    client = pooler.client("other")
    del pooler.databases["other"]
    pooler.reload()
    client.last_words()
    pooler.wait_for("SERVERS", 0)
    with pytest.raises(ServerError, match="no such database"):
        pooler.client("other")


def test_a_user_that_is_removed_cannot_log_in(cistern):
    pooler = cistern(auth_type="md5", passwords={"alice": "sesame"})
    pooler.client("app", "alice", "sesame")
    del pooler.passwords["alice"]
    pooler.reload()
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("app", "alice", "sesame")


@pytest.mark.parametrize(
    "fault, logged",
    [
        ({"pool_mode": "sometimes"}, r"pgbouncer.ini:\d+.*sometimes"),
        ({"auth_type": "hba", "auth_hba_file": "missing.conf"}, "missing.conf"),
        (
            {
                "client_tls_sslmode": "require",
                "client_tls_cert_file": "userlist.txt",
                "client_tls_key_file": "userlist.txt",
            },
            "TLS",
        ),
    ],
    ids=["a value", "the HBA file", "a certificate"],
)
def test_a_failed_reload_keeps_the_old_configuration_whole(cistern, fault, logged):
    pooler = cistern()
    config, databases = pooler.show("CONFIG"), pooler.show("DATABASES")
    pooler.databases = {"new": pooler.databases["app"]}
    with pytest.raises(ServerError, match="RELOAD failed"):
        pooler.reload(default_pool_size=7, **fault)
    pooler.wait_for_log(logged)
    assert (pooler.show("CONFIG"), pooler.show("DATABASES")) == (config, databases)
    assert pooler.client("app", "alice").value("select 1") == "1"


def test_a_user_list_that_is_slow_to_read_delays_neither_service_nor_exit(cistern):
    pooler = cistern()
    user_list, slow = pooler.dir / "userlist.txt", pooler.dir / "slow.txt"
    os.mkfifo(slow)
    slow.replace(user_list)
    # This opens once the pooler is reading the list, where it is held until the block ends.
    with open(user_list, "w"):
        assert pooler.client("app", "alice").value("select 1") == "1"
        assert pooler.show("POOLS", user="alice")
        pooler.signal(signal.SIGQUIT)
        assert pooler.wait() == 0


def test_a_setting_that_needs_a_restart_keeps_its_value(cistern):
    pooler = cistern()
    port = pooler.port
    pooler.reload(listen_port=free_port(), default_pool_size=7)
    assert pooler.show("CONFIG", key="listen_port", value=port)
    assert pooler.show("CONFIG", key="default_pool_size", value=7)


def test_conffile_names_the_file_for_the_next_reload(cistern):
    pooler = cistern()
    pooler.write_file("next.ini", pooler.ini_path.read_text() + "default_pool_size = 7\n")
    pooler.admin("SET conffile = 'next.ini'")
    pooler.admin("RELOAD")
    assert pooler.show("CONFIG", key="default_pool_size", value=7)


def test_a_paused_database_stays_paused(cistern):
    pooler = cistern()
    pooler.admin("PAUSE app")
    pooler.reload()
    assert pooler.show("DATABASES", name="app", paused=1)


def test_an_admin_who_is_taken_off_the_list_cannot_come_back(cistern):
    pooler = cistern(admin_users="postgres, alice")
    pooler.client("pgbouncer", "alice").query("RELOAD")
    pooler.reload(admin_users="postgres")
    with pytest.raises(ServerError, match="not allowed"):
        pooler.client("pgbouncer", "alice")


def test_a_login_to_a_standby_may_outlast_its_database(new_pooler, stand_in, cleanup):
    primary, standby = cleanup.enter_context(replicated(1))
    stalled, go, ended = threading.Event(), threading.Event(), threading.Event()

    def stall_the_pools_login(connection):
        opening = read_opening(connection)
        if b"host check" in opening:
            return relay(connection, (standby.host, standby.port), opening)
        stalled.set()
        go.wait(60)
        try:
            relay(connection, (standby.host, standby.port), opening)
        finally:
            ended.set()

    hosts = [primary, stand_in(stall_the_pools_login)]
    pooler = new_pooler(
        databases={"app": host_list(hosts, "read-write", read_from="standbys"), "other": {}},
        server_tls_sslmode="disable",
        server_connect_timeout=60,
        host_check_timeout=30,
    )
    # Without a sanitizer, this makes glibc spoil what is freed.
    pooler.start(env={"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"})
    client, other = pooler.client(), pooler.client("other")
    wait_until(lambda: client.query("select 1") and stalled.is_set())
    client.close()
    del pooler.databases["app"]
    pooler.reload()
    pooler.wait_for_log("cleaning up idle pool app")
    go.set()
    assert ended.wait(30)
    assert other.value("select 1") == "1" and pooler.show("POOLS", database="app") == []
