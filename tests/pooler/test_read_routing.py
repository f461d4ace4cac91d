"""With read_from=standbys, reads go to standbys and an application cannot tell."""

from collections import Counter

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.monitoring import Scrape, metrics_address
from harness.reads import Router, pause_replay
from harness.replicas import catch_up, host_list, replicated
from harness.system import wait_until
from test_shared_pipelines import shared_reads

SCHEMA = """
drop schema public cascade; create schema public; grant all on schema public to public;
alter default privileges in schema public grant all on tables to public;
create table t (n int, version int); insert into t values (1, 1);
create unlogged table scratch as select 1 n;
create sequence counter; grant all on counter to public; select nextval('counter');
create view plain as select n from t;
create view recovering as select pg_is_in_recovery() r;
create view sessions as select count(*) > 0 n from pg_stat_activity;
create function total() returns bigint language sql as 'select sum(n) from t';
create function add() returns int language plpgsql as
  'begin insert into t values (0); return 0; end';
create function locks() returns bool language sql as 'select pg_try_advisory_xact_lock(1)';
create function indirect() returns bool language plpgsql stable as
  'begin return (select r from recovering); end';
create function echo(x int) returns int language plpgsql as
  'begin raise notice ''hello''; return x; end';
"""


@pytest.fixture(scope="module")
def shared_cluster():
    with replicated(2, {"max_standby_streaming_delay": 0}) as servers:
        servers[0].sql("create role alice login")
        yield servers


@pytest.fixture
def cluster(shared_cluster):
    primary, *standbys = shared_cluster
    for standby in standbys:
        standby.sql("select pg_wal_replay_resume()")
    primary.sql(SCHEMA)
    catch_up(primary, *standbys)
    return shared_cluster


@pytest.fixture
def router(cistern, cluster):
    def start(entry=None, **settings):
        databases = {"app": host_list(cluster, "read-write", read_from="standbys", **(entry or {}))}
        settings = {"max_standby_wait": 20, "host_check_timeout": 30, **settings}
        made = Router(cistern(databases=databases, **settings))
        client = made.client()
        made.pooler.wait_for("HOSTS", 2, state="reading")
        wait_until(lambda: made.ran(client, "select total()") == "standby")
        return made

    return start


def test_work_on_standbys_counts_for_its_application_and_has_sizes_of_its_own(router):
    routed = router(default_pool_size="auto")
    client = routed.client(application_name="reader")
    assert routed.ran(client, "select pg_sleep(0.05)") == "standby"
    [group] = routed.pooler.show("APPLICATIONS", application_name="reader")
    assert group["server_time_us"] >= 50_000
    wait_until(lambda: any(row["standby"] for row in routed.pooler.show("POOL_SIZES")))


def test_the_first_request_of_a_client_can_go_to_a_standby(router):
    routed = router()
    wait_until(lambda: routed.ran(routed.pooler.client(user="alice"), "table t") == "standby")


def test_each_statement_goes_where_it_gets_the_writers_answer(router, cluster):
    routed = router()
    client = routed.client()
    places = {
        "select n, t.version from t": "standby",
        "table plain; select total(), now() is null, pg_sleep(0)": "standby",
        "select echo(1)": "standby",
        "select current_setting('TimeZone')": "standby",
        "select 'update /* cistern.route=writer */'": "standby",
        "select n from t for update": "write",
        "with x as (delete from t where n < 0) select 1": "write",
        "select add()": "write",
        "select locks()": "write",
        "select nextval('counter') > 0": "write",
        "select pg_try_advisory_lock(2), pg_advisory_unlock(2)": "session_state",
        "select set_config('app.x', 'y', false)": "session_state",
        "show transaction_read_only": "session_state",
        "table scratch": "host_specific",
        "select last_value > 0 from counter": "host_specific",
        "select pg_is_in_recovery()": "host_specific",
        "table recovering": "host_specific",
        "select indirect()": "host_specific",
        "table sessions": "host_specific",
        "select count(*) > 0 from pg_catalog.pg_locks": "host_specific",
        "select current_setting('transaction_read_only'), inet_server_port()": "host_specific",
        "/* cistern.route=writer */ table plain": "chosen",
    }
    with cluster[0].connect(user="alice") as direct:
        for sql, place in places.items():
            replies = []
            assert routed.where(lambda: replies.append(client.query(sql))) == place, sql
            if place == "host_specific":
                expected = direct.pgconn.exec_(sql.encode()).get_value(0, 0).decode()
                assert replies[0].rows[0][0] == expected, sql
    assert client.parameters.get("in_hot_standby", "off") == "off"


@pytest.mark.threaded
@pytest.mark.parametrize("consistency", ["strong", "instance"])
@pytest.mark.parametrize("synchronous", ["on", "off"])
def test_a_read_sees_what_another_client_has_just_written(router, consistency, synchronous):
    routed = router(read_consistency=consistency, default_pool_size=1)
    writer, reader = routed.client(), routed.client()
    writer.query(f"set synchronous_commit = {synchronous}")
    reader.ask(m.parse("select max(n) from t", "latest"), m.SYNC).checked()
    for n in range(2, 50 if synchronous == "on" else 8):
        writer.query(f"insert into t values ({n})")
        replies = []
        place = routed.where(lambda: replies.append(reader.ask(m.call("latest"), m.SYNC)))
        assert (replies[0].rows, place) == ([(str(n),)], "standby")


def test_standbys_that_are_behind_cost_one_wait_and_are_taken_back(router, cluster):
    routed = router(max_standby_wait=0.5)
    client = routed.client()
    pause_replay(*cluster[1:])
    cluster[0].sql("insert into t values (10)")
    assert [routed.ran(client, "select 1") for _ in range(2)] == ["behind"] * 2
    routed.pooler.reload(max_standby_wait=600)
    assert client.silent(2.2)  # A lull does not make it forget.
    assert [client.value("select total()") for _ in range(20)] == ["11"] * 20

    client.query("set cistern.read_consistency = eventual")
    assert client.value("select total()") == "1"
    assert client.value("select total() /* cistern.read_consistency='strong' */") == "11"
    client.query("reset cistern.read_consistency")
    cluster[1].sql("select pg_wal_replay_resume()")
    wait_until(lambda: routed.ran(client, "select total()") == "standby")


def test_an_open_write_elsewhere_holds_no_read_up(router, cluster):
    # A new connection to the writer might follow a restart, and then all of the WAL is waited for.
    routed = router(workers=1, default_pool_size=1)
    client = routed.client()
    with cluster[0].connect() as other:
        other.execute("begin; insert into t values (5)")
        assert routed.ran(client, "select total()") == "standby"


def test_instance_asks_the_writer_only_after_a_write(router, cluster):
    routed = router(read_consistency="instance", workers=1)
    client = routed.client()
    pause_replay(*cluster[1:])
    client.query("select 1")  # After a lull in the reads, it would ask again.
    cluster[0].sql("insert into t values (10)")
    assert client.value("select total()") == "1"
    routed.pooler.reload(max_standby_wait=0.05)
    client.query("insert into t values (100)")
    assert client.value("select total()") == "111"
    routed.pooler.upgrade()
    assert client.value("select total()") == "111"


def test_a_client_chooses_and_is_told_of_a_wrong_value(router):
    routed = router()
    client = routed.client()
    client.query("set cistern.route = writer")
    assert routed.ran(client, "table t") == "chosen"
    client.query("set cistern.route = standby")
    assert client.value("select pg_is_in_recovery()") == "t"
    assert client.value("select add()") == "0"
    with pytest.raises(ServerError, match="available values: auto, writer, standby"):
        client.query("set cistern.route = 'primary'")
    assert client.value("show cistern.route") == "standby"


def test_settings_and_statements_follow_and_a_pinned_client_stays(router):
    routed = router()
    client = routed.client(TimeZone="Asia/Tokyo")
    client.query("set app.tenant = 'a'")
    sql = "select current_setting('app.tenant') || current_setting('timezone') || $1"
    replies = []
    batch = m.parse(sql, "s") + m.call("s", 1) + m.SYNC
    assert routed.where(lambda: replies.append(client.ask(batch))) == "standby"
    assert replies[0].rows == [("aAsia/Tokyo1",)]
    client.query("create temp table t as select 7 n")
    assert routed.where(lambda: replies.append(client.query("table t"))) == ""
    assert replies[1].rows == [("7",)]


def test_a_write_that_the_catalog_has_yet_to_show_runs_again_unseen(router, cluster):
    routed = router()
    client = routed.client()

    def define(body):
        cluster[0].sql(f"create or replace function total() returns int8 language sql as '{body}'")

    def call_changed():
        define("insert into t values (2); select sum(n) from t")
        batch = m.parse("select total()", "s"), m.call("s"), m.close_statement("s"), m.SYNC
        reply = client.ask(*batch)
        assert reply.kinds == "12DC3Z"
        assert reply.rows == [(str(cluster[0].value("select sum(n) from t")),)]

    def is_met():
        place = routed.where(call_changed)
        define("select 1")
        wait_until(lambda: routed.ran(client, "select total()") == "standby")
        return place == "standby_failed"

    wait_until(is_met)


def test_a_users_own_error_comes_from_the_standby(router):
    routed = router()
    client = routed.client()
    replies = []
    place = routed.where(lambda: replies.append(client.ask(m.query("select n / 0 from t"))))
    assert (place, replies[0].error.sqlstate) == ("standby", "22012")


def sleeper_on(cluster):
    sleeping = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
    return wait_until(lambda: [(each, pid) for each in cluster for (pid,) in each.sql(sleeping)])[0]


def test_a_recovery_conflict_runs_again_on_the_writer(router, cluster):
    client = router().client()
    client.begin("select n, pg_sleep(case n when 1 then 60 else 0 end) from t")
    assert sleeper_on(cluster)[0] is not cluster[0]
    cluster[0].sql("begin; lock table t; update t set n = 2; commit")
    assert client.reply().checked().rows == [("2", "")]


def test_a_read_on_a_standby_can_be_cancelled_and_terminated(router, cluster):
    client = router().client()
    client.begin("select pg_sleep(60)")
    sleeper_on(cluster)
    client.cancel()
    assert client.reply().error.sqlstate == "57014"
    client.begin("select pg_sleep(60)")
    standby, pid = sleeper_on(cluster)
    standby.sql("select pg_terminate_backend(%s::int)", [pid])
    assert client.last_words().error.sqlstate == "57P01"


@pytest.mark.threaded
def test_a_read_only_transaction_is_fresh_at_each_statement_and_can_move(router, cluster):
    routed = router()
    client = routed.client()
    client.query("begin read only; set local app.tenant = 'a'; savepoint s")
    for n in range(1, 6):
        assert client.value("select count(*) from t") == str(n)
        cluster[0].sql("insert into t values (0)")
    assert routed.ran(client, "select total()") == "standby"
    assert client.ask(m.query("select 1 / 0")).status == "E"
    routed.pooler.upgrade()
    assert client.ask(m.query("select 1")).error.sqlstate == "25P02"
    client.query("rollback to s")
    assert client.query("select current_setting('app.tenant'), locks()").rows == [("a", "t")]
    assert cluster[0].value("select locks()") is False
    assert client.ask(m.query("insert into t values (0)")).error.sqlstate == "25006"
    assert client.query("commit").status == "I"


def test_a_transaction_moves_for_a_lock_or_a_standby_that_falls_behind(router, cluster):
    routed = router(max_standby_wait=0.5)
    locker, reader = routed.client(), routed.client()
    batch = m.parse("begin read only") + m.call() + m.parse("table t") + m.call() + m.SYNC

    def begins_on_standby(client):
        client.query("rollback")
        return routed.where(lambda: client.ask(batch)) == "standby"

    wait_until(lambda: begins_on_standby(locker) and begins_on_standby(reader))
    assert routed.ran(locker, "select pg_advisory_xact_lock(1)") == "write"
    assert cluster[0].value("select locks()") is False
    pause_replay(*cluster[1:])
    cluster[0].sql("insert into t values (10)")
    reply = reader.query("select total()")
    assert (reply.rows, reply.status) == ([("11",)], "T")


def test_a_transaction_with_one_snapshot_stays_on_the_writer(router):
    routed = router()
    client = routed.client()
    assert routed.ran(client, "begin isolation level repeatable read, read only") == "transaction"
    client.query("commit; set default_transaction_isolation = serializable")
    assert routed.ran(client, "table t") == "transaction"


@pytest.mark.threaded
def test_reads_are_spread_shared_and_counted(router, cluster):
    routed = router(shared_pipelines="on", metrics_listen=metrics_address(), default_pool_size=2)
    script = routed.pooler.write_file("read.sql", "select n from t")

    def on_standbys():
        rows = routed.pooler.show("READS", target="standby")
        return Counter({row["host"]: row["requests"] for row in rows})

    def is_spread_and_shared():
        """A standby that the machine neglects during a run gets few of its reads."""
        before, dsn = on_standbys(), routed.pooler.dsn(user="alice")
        cluster[0].run("pgbench", "-n", "-c16", "-t50", "-f", script, dsn)
        shares = (on_standbys() - before).values()
        return len(shares) == 2 and min(shares) > 100 and shared_reads(routed.pooler) > 0

    wait_until(is_spread_and_shared, 60)
    routed.client().query("select add()")
    metrics = Scrape(routed.pooler)
    assert metrics("standby_reads_total", database="app") == on_standbys().total()
    assert metrics("writer_requests_total", reason="write") == 1
    assert len(routed.pooler.show("POOLS", database="app", user="alice")) == 1


def test_a_standby_with_other_defaults_gets_no_reads(cistern, cleanup):
    primary, standby = cleanup.enter_context(replicated(1))
    standby.configure({"bytea_output": "escape"})
    standby.restart()
    entry = host_list([primary, standby], "read-write", read_from="standbys")
    pooler = cistern(databases={"app": entry}, host_check_timeout=30)
    client = pooler.client()

    def is_noticed():
        assert client.value("select 'a'::bytea") == "\\x61"
        return "default settings differ from the writer's" in pooler.log()

    wait_until(is_noticed)


def test_a_standby_that_dies_under_a_read_or_a_transaction_is_not_missed(cistern, cleanup):
    primary, standby = cleanup.enter_context(replicated(1))
    entry = host_list([primary, standby], "read-write", read_from="standbys")
    routed = Router(cistern(databases={"app": entry}, max_standby_wait=20, host_check_timeout=30))
    running, waiting = routed.pooler.client(), routed.pooler.client()
    for client in (running, waiting):
        wait_until(lambda: routed.ran(client, "select 1") == "standby")
    assert routed.ran(waiting, "begin read only; select 1") == "standby"
    running.query("set cistern.route = standby")
    running.begin("select pg_sleep(60 * pg_is_in_recovery()::int), 7")
    sleeper_on([standby])
    standby.stop()
    assert running.reply().checked().rows == [("", "7")]
    assert waiting.query("select 2").status == "T"


def test_it_needs_a_writer_to_be_named(new_pooler):
    status, output = new_pooler(databases={"app": {"read_from": "standbys"}}).run("pgbouncer.ini")
    assert status == 1 and "needs target_session_attrs=read-write" in output
