"""What `serve` learns from Cistern alone: statements as the pooler sees them, and routed reads."""

import json

import psycopg
import pytest
from harness.pooler import Pooler, pooler_binary
from harness.replicas import catch_up, host_list, replicated
from harness.system import wait_until
from insights_tools import Serve, finding, pooler_for, start_query, top, watch

SLEEP = "select pg_sleep(600)"


def loads(view, dimension):
    return {name: row["load"] for name, row in top(view, dimension).items()}


def full_pool(serve):
    return finding(serve.wait_for(lambda view: finding(view, "pool_too_small")), "pool_too_small")


def counted(serve, sql, calls):
    """The pooler's figures for a statement, once they have that many calls."""
    view = serve.wait_for(
        lambda view: (view["statement"]["pooler"] or {}).get("calls") == calls,
        f"last=3m&sql={sql.replace(' ', '+')}",
    )
    pooler = view["statement"]["pooler"]
    return pooler | {name: metric["value"] for name, metric in pooler["metrics"].items()}


def test_percentiles_errors_and_waits_are_those_of_the_console(server, history):
    name = "select pg_sleep(?), ? / ?"
    with pooler_for(server, pooler_binary()) as pooler:
        client, holder = pooler.connect(), pooler.connect()
        client.execute("select 'before the dashboard' as early")
        with watch(server, history, poolers=[pooler]) as serve:
            serve.wait_for(lambda view: view["status"]["pooler"]["has_queries"])
            for seconds in [0] * 90 + [0.05] * 6 + [0.4] * 2:
                client.execute("select pg_sleep(%s), 1 / %s", [seconds, 1])
            with pytest.raises(psycopg.errors.DivisionByZero):
                client.execute("SELECT PG_SLEEP(0), 4111111111 / 0")
            holder.execute("begin; select 1")
            start_query(client, "select pg_sleep(2), 1 / 1")  # It spans a reading.
            serve.wait_for_samples(2)
            holder.execute("commit")

            page = counted(serve, name, 100)
            [console] = pooler.show("QUERIES", calls=100)
            for share in "p50", "p95", "p99":
                assert page[f"{share}_ms"] == pytest.approx(console[f"{share}_us"] / 1000, 0.02)
            assert page["p50_ms"] < page["p95_ms"] >= 50 and page["p99_ms"] >= 400
            assert (page["errors"], page["error_codes"]) == (1, {"22012": 1})
            assert page["mean_wait_ms"] == pytest.approx(console["total_wait_us"] / 100e3, 0.01)
            assert page["mean_wait_ms"] > 5
            assert serve.overview("sql=select+?+as+early")["statement"]["pooler"] is None
            stored = b"".join(path.read_bytes() for path in history.parent.glob("history.db*"))
            assert b"4111111111" not in stored


def test_calls_count_once_over_poolers_restarts_and_upgrades(server, history):
    def run(*poolers):
        serve.wait_for_samples(3)
        # Calls count from the first reading on each new connection to a console.
        serve.wait_for(lambda view: all(each["up"] for each in view["status"]["poolers"]))
        for pooler in poolers:
            with pooler.connect() as client:
                for _ in range(10):
                    client.execute("select 1 as n")

    with pooler_for(server, pooler_binary()) as one, pooler_for(server, pooler_binary()) as other:
        with watch(server, history, poolers=[one, other]) as serve:
            run(one, other)
            counted(serve, "select ? as n", 20)
            one.upgrade()
            other.process.kill()
            other.wait()
            other.start()
            run(one, other)
            serve.wait_for_samples(2)
            counted(serve, "select ? as n", 40)


def test_waiting_clients_count_under_their_own_statements(server, history):
    with pooler_for(server, pooler_binary()) as pooler:
        late = pooler.connect()
        late.pgconn.prepare(b"ready", b"select $1::int as prepared")
        start_query(pooler.connect(), SLEEP)
        pooler.wait_for("ACTIVITY", state="active", database="app")
        late.pgconn.send_query_prepared(b"ready", [b"1"])
        for sql in "SELECT pg_sleep(1)", "select 'never run' as new", "select 2 as new":
            start_query(pooler.connect(), sql)
        with watch(server, history, poolers=[pooler]) as serve:
            view = serve.wait_for(lambda view: view["load"]["average"] == 5, "last=2s")
            assert {name.lower(): load for name, load in loads(view, "sql").items()} == {
                "select pg_sleep(?)": 2,
                "select ? as new": 2,
                "select ?::int as prepared": 1,
            }


def test_short_transactions_count_under_their_clients_hosts(server, history, background, tmp_path):
    def sleeps(view):
        return [name for name in top(view, "sql") if "pg_sleep" in name]

    with pooler_for(server, pooler_binary(), default_pool_size=4) as pooler:
        for kind, host in ("int", pooler.host), ("text", str(pooler.dir)):
            script = tmp_path / f"{kind}.sql"
            script.write_text(f"select pg_sleep(0.002), 1::{kind}")
            background("pgbench", "-n", "-c2", "-T100", "-f", script, pooler.dsn(host=host))
        # A host or a server is known from the first reading that finds it.
        wait_until(lambda: len(pooler.show("ACTIVITY", application_name="pgbench")) == 4)
        wait_until(lambda: len(pooler.show("SERVERS", application_name="pgbench")) == 4)
        with watch(server, history, poolers=[pooler]) as serve:
            serve.wait_for_samples(5)
            for kind, host in ("int", "127.0.0.1"), ("text", "[local]"):
                view = serve.wait_for(sleeps, f"last=3m&host={host}&wait=Timeout:PgSleep")
                assert sleeps(view) == [f"select pg_sleep(?), ?::{kind}"]


def test_a_pool_that_sizes_itself_is_advised_no_size(server, history):
    with pooler_for(server, pooler_binary(), default_pool_size="auto") as pooler:
        for client in [pooler.connect() for _ in range(40)]:
            start_query(client, SLEEP)
        with watch(server, history, poolers=[pooler]) as serve:
            found = full_pool(serve)
            assert found["title"] == "Clients queue for the pool postgres@app"
            assert "pool_size = auto" in found["evidence"][-1] and "Try" not in found["advice"]


def test_a_queue_that_a_class_makes_is_not_blamed_on_the_pool(server, history):
    with pooler_for(server, pooler_binary(), default_pool_size=9) as pooler:
        pooler.classes["reports"] = {"application": "report", "max_servers": 1}
        pooler.reload()
        for client in [pooler.connect(application_name="report") for _ in range(3)]:
            start_query(client, SLEEP)
        with watch(server, history, poolers=[pooler]) as serve:
            found = full_pool(serve)
            assert found["severity"] == "notice" and "the class reports" in found["evidence"][-1]


def test_a_pool_is_full_though_it_keeps_a_server_for_short_work(
    server, history, background, tmp_path
):
    with pooler_for(server, pooler_binary(), default_pool_size=3) as pooler:
        for name, seconds, flags in ("batch", 0.5, ["-c6"]), ("web", 0, ["--rate=5"]):
            script = tmp_path / f"{name}.sql"
            script.write_text(f"select pg_sleep({seconds})")
            dsn = pooler.dsn(application_name=name)
            background("pgbench", "-n", "-T100", *flags, "-f", script, dsn)
        wait_until(lambda: pooler.show("POOLS", database="app", cl_waiting=4, sv_idle=1))
        with watch(server, history, poolers=[pooler]) as serve:
            assert full_pool(serve)["evidence"][-1] == "It had reached pool_size = 3"


@pytest.fixture
def routed(history):
    """A pooler that sends reads to a standby, and a dashboard that watches all three."""
    with replicated(1) as (primary, standby):
        primary.sql("create role monitor login in role pg_monitor; create table t (n int)")
        catch_up(primary, standby)
        databases = {"app": host_list([primary, standby], "read-write", read_from="standbys")}
        settings = {"pool_mode": "transaction", "default_pool_size": 2, "max_standby_wait": 20}
        settings |= {"stats_users": "monitor", "host_check_timeout": 30}
        with Pooler(settings, databases, passwords={"monitor": ""}) as pooler:
            client = pooler.client()
            wait_until(lambda: client.query("table t") and pooler.show("READS", target="standby"))
            flags = "--pooler", pooler.dsn("pgbouncer", "monitor"), "--db", standby.dsn()
            with Serve(history, primary.dsn(user="monitor"), *flags) as serve:
                serve.wait_for(lambda view: view["status"]["pooler"]["has_queries"])
                yield pooler, serve


def test_the_writers_pool_is_full_though_a_standbys_is_idle(routed):
    pooler, serve = routed
    for client in [pooler.connect() for _ in range(4)]:
        start_query(client, "insert into t select 1 from pg_sleep(600)")
    assert full_pool(serve)["evidence"][-1] == "It had reached pool_size = 2"


def test_the_share_of_reads_is_what_the_pooler_routed(routed):
    def shares():
        return [each["read_share"] for each in json.loads(serve.get("api/servers")[1])["servers"]]

    def requests(**where):
        return sum(row["requests"] for row in pooler.show("READS", **where))

    pooler, serve = routed
    client = pooler.client()
    # On a busy machine the pooler keeps a few more reads on the writer.
    reasons = "chosen", "behind", "no_standby", "no_position", "standby_failed"
    kinds = [{"target": "standby"}, *({"reason": reason} for reason in reasons)]
    before = [requests(**kind) for kind in kinds]
    for sql, times in [
        ("select n from t", 150),
        ("select n from t /* cistern.route=writer */", 50),
        ("insert into t values (1)", 100),
    ]:
        for _ in range(times):
            client.query(sql)
    reads = [requests(**kind) - count for kind, count in zip(kinds, before)]
    on_standby = reads[0] / sum(reads)
    assert 0 < on_standby < 1
    wait_until(lambda: shares() == pytest.approx([1 - on_standby, on_standby], abs=1e-3))
