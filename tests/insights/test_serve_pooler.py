"""`serve` with Cistern and PgBouncer in front of the server."""

from pathlib import Path

import psycopg
import pytest
from harness.pooler import pooler_binary
from harness.system import wait_until
from insights_tools import PGBOUNCER, Serve, finding, pooler_for, start_query, top, watch

SLEEP = "select pg_sleep(600)"
POOLERS = [Path(PGBOUNCER), pooler_binary()]
each_pooler = pytest.mark.parametrize("binary", POOLERS, ids=lambda path: path.name)


@each_pooler
def test_waiting_clients_are_load_and_show_a_pool_too_small(server, history, binary):
    with pooler_for(server, binary) as pooler:
        for client in [pooler.connect() for _ in range(3)]:
            start_query(client, SLEEP)
        console = f"host={pooler.host} port={pooler.port} user=monitor"
        with Serve(history, server.dsn(user="monitor"), "--pooler", console) as serve:
            view = serve.wait_for(lambda view: finding(view, "pool_too_small"))
            assert "postgres@app" in finding(view, "pool_too_small")["title"]
            assert top(view, "wait")["Pooler:WaitingForServer"]["load"] == pytest.approx(2, 0.3)
            assert view["metrics"]["pooler_longest_wait_ms"]["value"] > 3000
            [pool] = view["status"]["pooler"]["pools"]
            assert (pool["database"], pool["dbname"], pool["waiting"]) == ("app", "postgres", 2)
            assert list(top(view, "database")) == ["postgres"]


def test_pins_that_starve_a_pool(server, history):
    with pooler_for(server, pooler_binary()) as pooler:
        pooler.reload(max_pinned_servers=0)
        pinned, starved = pooler.connect(application_name="etl"), pooler.connect()
        pinned.execute("create temp table scratch (n int)")
        start_query(starved, "select 1")
        console = pooler.dsn("pgbouncer", "monitor")
        with Serve(history, server.dsn(user="monitor"), "--pooler", console) as serve:
            view = serve.wait_for(lambda view: finding(view, "pins"))
            assert "temp_object" in finding(view, "pins")["evidence"][-1]
            [pin] = view["status"]["pooler"]["pins"]
            assert (pin["application"], pin["reason"]) == ("etl", "temp_object")


@each_pooler
def test_the_limit_that_binds_is_named_until_it_is_raised(server, history, binary):
    def advice(view):
        return finding(view, "pool_too_small").get("advice", "")

    with pooler_for(server, binary, default_pool_size=9, max_db_connections=1) as pooler:
        for client in [pooler.connect() for _ in range(2)]:
            start_query(client, SLEEP)
        with watch(server, history, poolers=[pooler]) as serve:
            assert advice(serve.wait_for(advice)).startswith("Try max_db_connections = 2,")
            with pooler.connect("pgbouncer") as console:
                console.execute("set max_db_connections = 5")
                start_query(pooler.connect(), SLEEP)
            serve.wait_for(lambda view: finding(view, "pool_too_small")["severity"] == "resolved")


@each_pooler
def test_a_blocker_behind_the_pooler_is_blamed_and_not_the_pool(server, history, binary):
    server.sql("create table t as select 1 as n")
    with pooler_for(server, binary, default_pool_size=2) as pooler:
        blocker = pooler.connect(host=str(pooler.dir), application_name="shell")
        victims = [pooler.connect(application_name="web") for _ in range(3)]
        blocker.execute("begin; update t set n = 2")
        for victim in victims:
            start_query(victim, "update t set n = 3")
        with watch(server, history, poolers=[pooler]) as serve:
            view = serve.wait_for(lambda view: finding(view, "pool_blocked"))
            assert not finding(view, "pool_too_small")
            assert "application shell, from [local]" in view["findings"][0]["evidence"][0]


@pytest.mark.slow
def test_a_failed_transaction_that_fills_the_pool_is_blamed(server, history):
    with pooler_for(server, pooler_binary()) as pooler:
        idler, waiter = pooler.connect(), pooler.connect()
        idler.execute("begin")
        with pytest.raises(psycopg.errors.DivisionByZero):
            idler.execute("select 1 / 0")
        start_query(waiter, "select 1")
        with watch(server, history, poolers=[pooler]) as serve:
            view = serve.wait_for(lambda view: finding(view, "idle_transaction"))
            assert finding(view, "pool_blocked") and not finding(view, "pool_too_small")
            command = finding(view, "idle_transaction")["command"]
            assert server.sql(command.replace("pg_terminate_backend", "abs"))
            idler.execute("rollback")
            assert server.sql(command) == []


@each_pooler
def test_load_by_host_is_that_of_the_poolers_clients(server, history, binary):
    with pooler_for(server, binary, default_pool_size=2) as pooler:
        local = {"host": str(pooler.dir)}
        clients = [pooler.connect(**local), pooler.connect(), pooler.connect(**local)]
        for count, client in enumerate(clients, 1):
            start_query(client, SLEEP)
            wait_until(lambda: sleeping(server) == min(count, 2))
        with watch(server, history, poolers=[pooler]) as serve:
            serve.wait_for(lambda view: hosts(view) == {"[local]": 2, "127.0.0.1": 1}, "last=2s")
            waiting = "last=2s&wait=Pooler:WaitingForServer"
            assert hosts(serve.wait_for(hosts, waiting)) == {"[local]": 1}


@each_pooler
@pytest.mark.parametrize("mode, seconds", [("transaction", 0.1), ("session", 0.002)])
def test_hosts_of_one_application_are_told_apart(
    server, history, background, tmp_path, binary, mode, seconds
):
    def named_both(view):
        return set(hosts(view)) == {"[local]", "127.0.0.1"}

    script = tmp_path / "script.sql"
    script.write_text(f"select pg_sleep({seconds})")
    with pooler_for(server, binary, default_pool_size=4, pool_mode=mode) as pooler:
        for host in pooler.host, str(pooler.dir):
            background("pgbench", "-n", "-c2", "-T100", "-f", script, pooler.dsn(host=host))
        with watch(server, history, poolers=[pooler]) as serve:
            serve.wait_for_samples(2)
            serve.wait_for(named_both, "last=2s")


def sleeping(server):
    return server.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'")


def hosts(view):
    return {name: row["load"] for name, row in top(view, "host").items()}


def test_several_poolers_add_up(server, history):
    with pooler_for(server, POOLERS[0]) as one, pooler_for(server, POOLERS[1]) as other:
        for client in [pooler.connect() for pooler in (one, one, other, other, other)]:
            start_query(client, SLEEP)
        with watch(server, history, poolers=[one, other]) as serve:
            view = serve.wait_for(lambda view: len(view["findings"]) == 2)
            assert f"on {other.host}:{other.port}" in " ".join(f["title"] for f in view["findings"])
            assert [each["pools"][0]["waiting"] for each in view["status"]["poolers"]] == [1, 2]
            serve.wait_for(lambda view: view["load"]["average"] == 5, "last=2s")
