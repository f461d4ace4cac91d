"""metrics_listen: the numbers, the health checks, and the files that are shipped for them."""

import json
import re
import signal
import socket

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.monitoring import Scrape, fetch, metrics_address
from harness.replicas import host_list, promote, replicated
from harness.system import ROOT, free_port, run, wait_until

MONITORING = ROOT / "packaging/monitoring"


@pytest.fixture
def metered(cistern):
    def start(**options):
        pooler = cistern(**{"metrics_listen": metrics_address(), **options})
        pooler.wait_for_log("process up")
        return pooler

    return start


def status(pooler, path, method="GET"):
    return fetch(pooler.settings["metrics_listen"], path, method)[0]


@pytest.mark.threaded
def test_counters_and_histograms_agree_with_the_console(metered, client_tls, authority):
    pooler = metered(**client_tls)
    plain, secure = pooler.client(), pooler.client(tls=authority.context())
    for sql in ["begin", "select pg_sleep(0.07)", "commit"]:
        plain.query(sql)
    secure.query("select 1")
    metric = Scrape(pooler)
    [stats] = pooler.show("STATS", database="app")

    assert (metric("queries_total"), metric("tls_queries_total")) == (4, 1)
    assert (metric("transactions_total"), metric("client_logins_total")) == (2, 2)
    assert [metric("client_connections", tls=tls) for tls in ("true", "false")] == [1, 1]
    assert metric("server_logins_total") == metric("server_connections", tls="false") >= 1
    assert metric("received_bytes_total") == stats["total_received"]
    assert metric("sent_bytes_total") == stats["total_sent"]
    for name, time, count in [
        ("query", "query_time", "query_count"),
        ("transaction", "xact_time", "xact_count"),
        ("wait", "wait_time", "server_assignment_count"),
    ]:
        assert round(metric(f"{name}_duration_seconds_sum") * 1e6) == stats[f"total_{time}"]
        assert metric(f"{name}_duration_seconds_count") == stats[f"total_{count}"]
        assert metric(f"{name}_duration_seconds_bucket", le="+Inf") == stats[f"total_{count}"]
    assert metric("query_duration_seconds_bucket", le="0.065536") < 4
    assert metric("query_duration_seconds_bucket", le="67.108864") == 4


def test_clients_are_counted_as_they_come_and_go_and_through_an_upgrade(
    metered, client_tls, authority
):
    pooler = metered(**client_tls)

    def counts():
        metric = Scrape(pooler)
        by_tls = [metric("client_connections", tls=tls) for tls in ("true", "false")]
        return [*by_tls, metric("clients_logging_in")]

    plain, secure = pooler.client(), pooler.client(tls=authority.context())
    with pytest.raises(ServerError, match="no such database"):
        pooler.client("missing", tls=authority.context())
    with socket.socket(socket.AF_UNIX) as silent:
        silent.connect(f"{pooler.dir}/.s.PGSQL.{pooler.port}")
        wait_until(lambda: counts() == [1, 1, 1])
        pooler.upgrade()
        wait_until(lambda: counts() == [1, 1, 1])
    secure.close()
    wait_until(lambda: counts() == [0, 1, 0])
    plain.close()
    wait_until(lambda: counts() == [0, 0, 0])


def test_reads_in_shared_pipelines_are_counted_too(metered, client_tls, authority):
    pooler = metered(shared_pipelines=1, **client_tls)
    client = pooler.client(tls=authority.context())
    for _ in range(50):
        client.query("select 1")
    metric = Scrape(pooler)
    assert metric("tls_queries_total") == metric("query_duration_seconds_count") == 50
    assert metric("wait_duration_seconds_count") == metric("server_assignments_total") == 50


def test_gauges_follow_transactions_pins_and_waiters(metered):
    pooler = metered(default_pool_size=2, max_pinned_servers=0)
    pinned, busy, waiter = pooler.client(), pooler.client(), pooler.client()
    pinned.query("create temp table kept ()")
    busy.query("begin")
    waiter.begin("select 1")
    wait_until(lambda: Scrape(pooler)("pinned_servers") == Scrape(pooler)("waiting_clients") == 1)
    wait_until(lambda: Scrape(pooler)("servers_in_transaction") == 1)
    metric = Scrape(pooler)
    assert metric("borrowed_servers") == metric("max_server_connections") == 2
    assert metric("held_pins") == metric("held_pins", reason="temp_object") == 1
    assert metric("longest_wait_seconds") > 0

    pinned.query("drop table kept")
    waiter.reply().checked()
    busy.query("commit")
    wait_until(lambda: Scrape(pooler)("borrowed_servers") == 0)
    after = Scrape(pooler)
    assert after("pinned_servers") == after("waiting_clients") == 0
    assert after("pins_total", reason="temp_object") == 1
    assert after("wait_duration_seconds_sum") >= metric("longest_wait_seconds") - 0.001


def test_a_wait_that_times_out_is_counted(metered):
    pooler = metered(default_pool_size=1)
    holder, waiter = pooler.client(), pooler.client()
    holder.query("begin")
    pooler.reload(query_wait_timeout=0.05)
    with pytest.raises(ServerError, match="query_wait_timeout"):
        waiter.query("select 1")
    metric = Scrape(pooler)
    assert metric("wait_failures_total") == metric("client_errors_total") == 1


def test_refused_logins_are_counted_by_step(metered):
    pooler = metered(auth_type="plain", databases={"app": {}, "lost": {"dbname": "missing"}})
    garbage = pooler.dial()
    garbage.send(m.int32(3))
    garbage.last_words()
    refusals = {
        "authentication": ("app", "wrong"),
        "admission": ("unknown", "admin-secret"),
        "server": ("lost", "admin-secret"),
    }
    for step, (database, password) in refusals.items():
        assert Scrape(pooler)("client_login_failures_total", step=step) == 0
        with pytest.raises(ServerError):
            pooler.client(database, password=password)
        assert Scrape(pooler)("client_login_failures_total", step=step) == 1
    pooler.client(password="admin-secret")
    wait_until(lambda: Scrape(pooler)("closed_connections_total") == 4)
    metric = Scrape(pooler)
    assert metric("client_login_failures_total", step="protocol") == 1
    assert metric("accepted_connections_total") == 5
    assert metric("server_login_failures_total", database="lost") >= 1
    assert [metric("pool_available", database=name) for name in ("app", "lost")] == [1, 0]


def test_hosts_are_followed_through_a_failover(metered):
    def hosts(name):
        metric = Scrape(pooler)
        return [metric(f"host_{name}", port=str(server.port)) for server in servers]

    with replicated(1) as servers:
        databases = {"app": host_list(servers, "read-write")}
        pooler = metered(databases=databases, host_check_user="postgres", host_check_timeout=30)
        pooler.wait_for("HOSTS", role="standby")
        client = pooler.client()
        assert hosts("up") == [1, 1]
        assert hosts("primary") == hosts("active") == hosts("server_connections") == [1, 0]
        servers[0].stop()
        wait_until(lambda: hosts("up") == [0, 1] and Scrape(pooler)("pool_available") == 0)
        promote(servers[1])
        client.query("select 1")
        assert hosts("primary") == hosts("active") == [0, 1]
        assert (hosts("timeline"), Scrape(pooler)("pool_available")) == ([1, 2], 1)


def test_any_name_is_a_valid_label(metered):
    pooler = metered(databases={"*": {"dbname": "app"}})
    names = {
        b'a"b\\c\nd': 'a"b\\c\nd',
        "é€😀".encode(): "é€😀",
        b"\xff\xc0\x80\xed\xa0\x80\xe2\x82": r"\xff\xc0\x80\xed\xa0\x80\xe2\x82",
    }
    for name in names:
        body = m.int32(m.PROTOCOL_3_0) + b"user\0postgres\0database\0" + name + b"\0\0"
        pooler.dial().ask(m.int32(len(body) + 4) + body).checked()
    metric = Scrape(pooler)
    assert [metric("client_connections", database=name) for name in names.values()] == [1] * 3
    run(["promtool", "check", "metrics"], input=metric.text)


def test_readiness_ends_with_a_shutdown_but_not_with_a_pause(metered):
    pooler = metered()
    client = pooler.client()
    pooler.admin("PAUSE")
    assert status(pooler, "/readyz") == 200
    assert (Scrape(pooler)("database_paused"), Scrape(pooler)("pool_available")) == (1, 0)
    pooler.admin("RESUME")
    pooler.admin("SUSPEND")
    assert fetch(pooler.settings["metrics_listen"], "/readyz") == (503, "suspended\n")
    pooler.admin("RESUME")
    assert (status(pooler, "/readyz"), Scrape(pooler)("ready")) == (200, 1)
    pooler.signal(signal.SIGTERM)
    wait_until(lambda: status(pooler, "/readyz") == 503)
    assert (status(pooler, "/healthz"), Scrape(pooler)("ready")) == (200, 0)
    assert client.value("select 1") == "1"


def test_bad_and_silent_requests_harm_no_one(metered):
    pooler = metered()
    host, port = pooler.settings["metrics_listen"].split(":")
    pooler.dial((host, int(port))).send(b"GET /met")
    assert [status(pooler, path) for path in ("/", "/metrics/x", "/healthz?a=b")] == [404, 404, 200]
    assert [status(pooler, "/metrics", method) for method in ("HEAD", "POST")] == [200, 405]
    assert status(pooler, "/healthz?" + "x" * 20000) in (0, 414)
    assert status(pooler, "/healthz") == 200


def test_a_second_process_can_take_over_the_port(metered):
    old = metered()
    new = metered(metrics_listen=old.settings["metrics_listen"], workers=3)
    old.signal(signal.SIGQUIT)
    old.wait()
    assert Scrape(new)("workers") == 3


def test_a_port_that_another_program_has_stops_the_start(new_pooler):
    with socket.create_server(("127.0.0.1", port := free_port())):
        code, output = new_pooler(metrics_listen=f"127.0.0.1:{port}").run("pgbouncer.ini")
    assert code == 1
    assert f"metrics_listen: cannot listen on 127.0.0.1:{port}: Address already in use" in output


def test_the_manual_rules_and_dashboard_name_real_metrics(metered, client_tls):
    pooler = metered(
        **client_tls,
        databases={"app": {"target_session_attrs": "read-write"}},
        max_db_connections=5,
        max_connections_percent=50,
    )
    pooler.client().query("select 1")
    served = set(re.findall(r"^# TYPE (\w+)", Scrape(pooler).text, re.M))
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    assert set(re.findall(r"^\| `((?:cistern|process)_\w+)`", manual, re.M)) == served
    json.loads((MONITORING / "dashboard.json").read_text())
    for name in ("alerts.yml", "dashboard.json"):
        used = re.findall(r"\b(?:cistern|process)_\w+", (MONITORING / name).read_text())
        assert {each.removesuffix("_bucket") for each in used} <= served


def test_the_alert_rules_pass_their_tests():
    run(["promtool", "check", "rules", "alerts.yml"], cwd=MONITORING)
    assert "SUCCESS" in run(["promtool", "test", "rules", "alerts_test.yml"], cwd=MONITORING)
    alerts = re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text())
    tested = re.findall(r"alertname: (\w+)", (MONITORING / "alerts_test.yml").read_text())
    assert set(alerts) == set(tested)
