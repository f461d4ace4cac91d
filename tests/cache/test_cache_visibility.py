"""EXPLAIN, the wait event, the views and who may use them."""

import threading

import psycopg
import pytest

from harness.system import wait_until

PARALLEL = (
    "-c max_parallel_workers_per_gather=2 -c parallel_setup_cost=0 -c parallel_tuple_cost=0"
    " -c min_parallel_table_scan_size=0 -c min_parallel_index_scan_size=0"
)
HITS, READS = "Tier Hit Blocks", "Storage Read Blocks"
VIEWS = ["stats", "databases", "relations", "queries", "standby", "sizing", "more_stats()"]


def explain(server, query, options="", flags=""):
    command = f"explain (analyze, buffers, format json{flags}) {query}"
    [plan] = server.value(command, options=options)
    return plan


def nodes(plan):
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)


def totals(server, plan):
    counted = plan["Plan"] if server.version >= 18 else plan
    return counted[HITS], counted[READS]


def assert_adds_up(server, plan):
    """Each block that PostgreSQL counts as read came from the tier or from storage."""
    assert sum(totals(server, plan)) == plan["Plan"]["Shared Read Blocks"] > 0
    if server.version >= 18:
        for node in nodes(plan["Plan"]):
            assert node[HITS] + node[READS] == node["Shared Read Blocks"], node["Node Type"]


def test_explain_tells_hits_from_storage_reads(warm_server):
    warm = explain(warm_server, "select count(*) from t")
    assert_adds_up(warm_server, warm)
    assert totals(warm_server, warm)[0] > 0.9 * warm_server.pages("t")

    warm_server.sql("select cistern_cache_reset()")
    cold = explain(warm_server, "select count(*) from t")
    assert_adds_up(warm_server, cold)
    assert totals(warm_server, cold)[0] == 0


@pytest.mark.parametrize("options", ["", PARALLEL], ids=["serial", "parallel"])
def test_explain_adds_up_for_every_kind_of_node(start_server, options):
    server = start_server({"shared_buffers": "2MB"})
    server.make_table(rows=60_000)
    server.make_table("u", rows=60_000)
    server.script("create index on t (id)", "checkpoint", "select cistern_cache_reset()")
    server.warm()
    for settings, query in [
        ("-c enable_mergejoin=off", "select count(*) from t join u using (id)"),
        ("-c enable_seqscan=off", "select sum(value) from t where id < 20000 or id > 40000"),
        ("", "select (select sum(value) from t), sum(value) from u"),
        ("", "create table copied as select * from t"),
    ]:
        assert_adds_up(server, explain(server, query, f"{options} {settings}", ", timing off"))


def test_explain_includes_parallel_workers(warm_server):
    options = f"{PARALLEL} -c parallel_leader_participation=off"
    plan = explain(warm_server, "select count(*) from t", options)
    assert any(node.get("Workers Launched") for node in nodes(plan["Plan"]))
    assert totals(warm_server, plan)[0] > 0.9 * warm_server.pages("t")


def test_explain_as_text(warm_server):
    def text(flags):
        return str(warm_server.sql(f"explain ({flags}) select count(*) from t"))

    assert "Tiered Cache: tier hit=" in text("analyze, buffers")
    assert "Tier" not in text("analyze, buffers off") + text("buffers")


def test_explain_survives_an_error(warm_server):
    with warm_server.connect() as connection:
        with pytest.raises(psycopg.errors.DivisionByZero):
            connection.execute("explain (analyze, buffers) select 1 / (id - 9000) from t")
        plan = connection.execute("explain (analyze, buffers) table t").fetchall()
        assert "tier hit" in str(plan)


def test_the_wait_event_has_a_name(warm_server):
    done = threading.Event()

    def read():
        with warm_server.connect() as connection:
            while not done.is_set():
                connection.execute("select pg_prewarm('t', 'read') from generate_series(1, 20)")

    reader = threading.Thread(target=read)
    reader.start()
    try:
        waiting = "select count(*) from pg_stat_activity where wait_event = 'CisternCacheRead'"
        wait_until(lambda: warm_server.value(waiting), what="the wait event")
    finally:
        done.set()
        reader.join()


def test_views_count_by_database_relation_and_query(start_server):
    server = start_server({"shared_preload_libraries": "pg_stat_statements, cistern_cache"})
    server.sql("create extension pg_stat_statements")
    server.make_table()
    server.warm()
    server.sql("select cistern_cache_reset_stats()")
    server.total(options=PARALLEL)

    relation = server.row("select * from cistern_cache_relations where relid = 't'::regclass")
    assert relation.tier_hits > 0.9 * server.pages("t")
    assert (relation.storage_reads, relation.hit_ratio) == (0, 1)
    assert relation.tier_read_time > 0 and relation.used >= server.pages("t") * 8192

    query = server.row(
        """select c.* from cistern_cache_queries c join pg_stat_statements s
           using (userid, dbid, queryid) where s.query = 'select sum(value) from t'"""
    )
    database = server.row("select * from cistern_cache_databases where datname = 'postgres'")
    stats = server.stats()
    assert relation.tier_hits <= query.tier_hits <= database.tier_hits <= stats.tier_hits
    assert relation.used <= database.used <= stats.used <= stats.size

    server.sql("select cistern_cache_reset_stats()")
    assert server.value("select tier_hits from cistern_cache_relations where relname = 't'") == 0
    assert server.stats().stats_reset > stats.stats_reset


def test_prewarm_loads_one_fork(warm_server):
    warm_server.sql("select cistern_cache_reset()")
    assert warm_server.value("select cistern_cache_prewarm('t')") == warm_server.pages("t")
    assert warm_server.value("select cistern_cache_prewarm('t', 'vm')") == 1
    assert warm_server.value("select cistern_cache_prewarm('t', 'init')") == 0
    assert warm_server.cached_pages("t") == warm_server.pages("t") + 1
    with pytest.raises(psycopg.errors.WrongObjectType):
        warm_server.sql("select cistern_cache_prewarm('pg_stat_activity')")
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        warm_server.sql("select cistern_cache_prewarm('t', 'spoon')")


def test_privileges(server):
    server.script("create role plain login", "create role monitor login in role pg_monitor")
    commands = ["prewarm('pg_class')", "reset()", "reset_stats()"]
    for view in VIEWS:
        server.sql(f"select * from cistern_cache_{view}", user="monitor")
    for user, names in (("plain", VIEWS + commands), ("monitor", commands)):
        for name in names:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                server.sql(f"select * from cistern_cache_{name}", user=user)
