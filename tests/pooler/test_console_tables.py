"""The console's SHOW commands: PgBouncer's columns, with values that are true."""

import http.client
import subprocess
from contextlib import closing, suppress

import pytest

from harness import messages as m
from harness.system import free_port, wait_until

COUNTS = "server_assignment_count xact_count query_count"
TIMES = "xact_time query_time wait_time"
LATEST = "client_parse_count server_parse_count bind_count client_login_count"
CONNECTION = (
    "type user database replication state addr port local_addr local_port connect_time "
    "request_time wait wait_us close_needed ptr link remote_pid tls application_name "
    "prepared_statements id"
)
SOCKET = f"{CONNECTION} recv_pos pkt_pos pkt_remain send_pos send_remain pkt_avail send_avail"


def prefixed(prefix, names):
    return " ".join(prefix + name for name in names.split())


COLUMNS = {
    "STATS": "database "
    + prefixed("total_", f"{COUNTS} received sent {TIMES} {LATEST}")
    + " "
    + prefixed("avg_", f"{COUNTS} recv sent {TIMES} {LATEST}"),
    "STATS_TOTALS": f"database {COUNTS} bytes_received bytes_sent {TIMES} {LATEST}",
    "STATS_AVERAGES": f"database {COUNTS} bytes_received bytes_sent {TIMES} "
    + prefixed("avg_", LATEST),
    "TOTALS": "name value",
    "CLIENTS": CONNECTION,
    "SERVERS": CONNECTION,
    "SOCKETS": SOCKET,
    "ACTIVE_SOCKETS": SOCKET,
    "POOLS": "database user cl_active cl_waiting cl_active_cancel_req cl_waiting_cancel_req "
    "sv_active sv_active_cancel sv_being_canceled sv_idle sv_used sv_tested sv_login maxwait "
    "maxwait_us pool_mode load_balance_hosts",
    "PEER_POOLS": "peer_id cl_active_cancel_req cl_waiting_cancel_req sv_active_cancel sv_login",
    "DATABASES": "name host port database force_user pool_size min_pool_size reserve_pool_size "
    "server_lifetime pool_mode load_balance_hosts max_connections current_connections "
    "max_client_connections current_client_connections paused disabled",
    "USERS": "name pool_size reserve_pool_size pool_mode max_user_connections current_connections "
    "max_user_client_connections current_client_connections",
    "PEERS": "peer_id host port pool_size",
    "LISTS": "list items",
    "CONFIG": "key value default changeable",
    "MEM": "name size used free memtotal",
    "DNS_HOSTS": "hostname ttl addrs",
    "DNS_ZONES": "zonename serial count",
    "STATE": "key value",
    "VERSION": "version",
    "FDS": "fd task user database addr port cancel link client_encoding std_strings datestyle "
    "timezone password scram_client_key scram_server_key",
}


@pytest.mark.threaded
def test_every_table_has_the_columns_of_pgbouncer_in_their_order(cistern):
    pooler = cistern()
    pooler.client().query("begin")
    console = pooler.console()
    for table, columns in COLUMNS.items():
        reply = console.query(f"SHOW {table}")
        assert (table, reply[0].columns()) == (table, columns.split())
        assert all(len(row) == len(columns.split()) for row in reply.rows)


def test_help_names_the_commands(cistern):
    reply = cistern().console().query("SHOW HELP")
    assert reply.kinds == "NCZ"
    for word in "POOLS PAUSE RESUME RELOAD RECONNECT KILL_CLIENT WAIT_CLOSE SHUTDOWN".split():
        assert word in reply[0].fields()["D"]


def test_drivers_get_numbers_as_numbers(cistern):
    pooler = cistern()
    pooler.client().query("select 1")
    console = pooler.connect("pgbouncer")
    for table, column in [("POOLS", "cl_active"), ("STATS", "total_sent"), ("LISTS", "items")]:
        cursor = console.execute(f"SHOW {table}")
        position = [each.name for each in cursor.description].index(column)
        assert cursor.fetchone()[position] >= 0


@pytest.mark.threaded
def test_pools_clients_and_servers_show_who_waits_and_who_is_linked(cistern, pg):
    pooler = cistern(default_pool_size=1, workers=4)
    holder = pooler.client("app", "alice", application_name="holder")
    waiter = pooler.client("app", "alice", application_name="waiter")
    pooler.client("app", "alice", application_name="idler")
    holder.query("begin")
    waiter.begin("select 1")

    [pool] = pooler.wait_for("POOLS", database="app", user="alice", cl_waiting=1)
    assert (pool["cl_active"], pool["sv_active"], pool["sv_idle"]) == (2, 1, 0)
    assert pool["maxwait"] + pool["maxwait_us"] > 0
    clients = {row["application_name"]: row for row in pooler.show("CLIENTS", database="app")}
    states = {name: row["state"] for name, row in clients.items()}
    assert states == {"holder": "active", "waiter": "waiting", "idler": "idle"}
    assert clients["holder"]["port"] == holder.socket.getsockname()[1]
    assert clients["holder"]["local_port"] == pooler.port
    assert len({row["id"] for row in clients.values()}) == 3

    [server] = pooler.show("SERVERS")
    assert (server["type"], server["state"], server["port"]) == ("S", "active", pg.port)
    assert (server["remote_pid"], server["application_name"]) == (holder.backend_pid(), "holder")
    assert (server["link"], server["ptr"]) == (clients["holder"]["ptr"], clients["holder"]["link"])
    assert len(pooler.show("SOCKETS", database="app")) == 4


@pytest.mark.threaded
def test_statistics_add_up_over_workers(cistern):
    pooler = cistern(workers=4)
    clients = [pooler.client() for _ in range(5)]
    for client in clients:
        for sql in ("begin", "select repeat('x', 1000), pg_sleep(0.01)", "commit", "select 1"):
            client.query(sql)
    [stats] = pooler.wait_for("STATS", database="app", total_xact_count=10, total_query_count=20)
    assert (stats["total_client_login_count"], stats["total_server_assignment_count"]) == (5, 10)
    assert 5000 < stats["total_sent"] < 12000 and 300 < stats["total_received"] < 2000
    assert stats["total_xact_time"] >= 50000 and stats["total_query_time"] >= 50000
    [totals] = pooler.show("STATS_TOTALS", database="app")
    assert (totals["query_count"], totals["bytes_sent"]) == (20, stats["total_sent"])
    assert pooler.show("TOTALS", name="total_client_bytes")[0]["value"] >= stats["total_received"]


def test_statistics_count_prepared_statements(cistern):
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    client.ask(m.parse("select 1", "s"), m.SYNC)
    client.ask(m.call("s"), m.call("s"), m.SYNC)
    pooler.admin("RECONNECT")
    client.ask(m.call("s"), m.SYNC)
    counts = {"total_client_parse_count": 1, "total_server_parse_count": 2, "total_bind_count": 3}
    pooler.wait_for("STATS", database="app", **counts)
    assert pooler.show("CLIENTS", database="app")[0]["prepared_statements"] == 1
    assert pooler.show("SERVERS")[0]["prepared_statements"] == 1


def test_averages_cover_the_last_stats_period(cistern):
    pooler = cistern(stats_period=1)
    client = pooler.client()

    def average_while_busy():
        for _ in range(10):
            client.query("select pg_sleep(0.005)")
        [row] = pooler.show("STATS_AVERAGES", database="app")
        return row["query_count"] and row

    assert 5000 <= wait_until(average_while_busy)["query_time"] < 1000000
    pooler.wait_for("STATS", database="app", avg_query_count=0)


def test_databases_and_users_show_their_settings_and_counts(cistern, pg):
    entry = {"user": "alice", "pool_size": 7, "pool_mode": "session", "max_db_connections": 9}
    pooler = cistern(databases={"shop": entry}, users={"alice": {"max_user_connections": 8}})
    pooler.client("shop", "alice").query("select 1")
    assert pooler.show(
        "DATABASES",
        name="shop",
        host=pg.host,
        port=pg.port,
        database="app",
        force_user="alice",
        pool_size=7,
        pool_mode="session",
        max_connections=9,
        current_connections=1,
        current_client_connections=1,
        paused=0,
    )
    assert pooler.show("DATABASES", name="pgbouncer")
    counts = {"current_connections": 1, "current_client_connections": 1}
    assert pooler.show("USERS", name="alice", pool_mode=None, max_user_connections=8, **counts)
    lists = {row["list"]: row["items"] for row in pooler.show("LISTS")}
    assert (lists["databases"], lists["used_servers"], lists["used_clients"]) == (2, 1, 2)


def test_config_gives_values_defaults_and_what_can_change(cistern):
    pooler = cistern(default_pool_size=7)
    config = {row.pop("key"): tuple(row.values()) for row in pooler.show("CONFIG")}
    assert config["default_pool_size"] == (7, 20, "yes")
    assert config["listen_port"] == (pooler.port, 6432, "no")
    assert config["server_reset_query"] == ("DISCARD ALL", "DISCARD ALL", "yes")
    assert config["pool_mode"] == ("transaction", "session", "yes")


def exporter_command(pooler, port):
    """Debian 12 and 13 have different programs under this name."""
    program = "prometheus-pgbouncer-exporter"
    usage = subprocess.run([program, "--help"], capture_output=True, text=True)
    if "--web.listen-address" in usage.stdout + usage.stderr:
        console = f"postgres://alice@{pooler.host}:{pooler.port}/pgbouncer?sslmode=disable"
        options = [f"--pgBouncer.connectionString={console}", "--pgBouncer.pid-file="]
        return [program, f"--web.listen-address={pooler.host}:{port}", *options]
    options = [f"--pgbouncer-host={pooler.host}", f"--pgbouncer-port={pooler.port}"]
    # For a database's own figures, Debian 12's wants columns that PgBouncer has dropped.
    options += ["--pgbouncer-user=alice", "--database=none"]
    return [program, f"--host={pooler.host}", f"--port={port}", *options]


def test_the_prometheus_exporter_scrapes_the_console(cistern, cleanup):
    pooler = cistern(stats_users="alice")
    for _ in range(3):
        pooler.client().query("begin")
    port = free_port()
    exporter = cleanup.enter_context(subprocess.Popen(exporter_command(pooler, port)))
    cleanup.callback(exporter.kill)

    def scrape():
        assert exporter.poll() is None
        with suppress(ConnectionRefusedError):
            with closing(http.client.HTTPConnection(pooler.host, port)) as web:
                web.request("GET", "/metrics")
                return web.getresponse().read().decode()

    metrics = {line.removesuffix(".0") for line in wait_until(scrape).splitlines()}
    assert {"pgbouncer_used_servers 3", "pgbouncer_used_clients 4"} <= metrics
