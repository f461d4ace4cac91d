"""Fairness between groups, [classes], shedding, blocks and the memory budget."""

import contextlib

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.monitoring import Scrape, metrics_address
from harness.replicas import host_list, promote, replicated
from harness.system import wait_until

SHED = "53000"
BLOCKED = "42501"


def start(pooler, count, sql, **parameters):
    clients = [pooler.client(**parameters) for _ in range(count)]
    for client in clients:
        client.begin(sql)
    return clients


def fingerprint_of(pooler, query):
    return pooler.console().query("SHOW QUERIES").rows[
        [row["query"] for row in pooler.show("QUERIES")].index(query)
    ][1]


# Fairness


@pytest.mark.threaded
def test_a_group_that_is_alone_gets_the_whole_pool(cistern, gate):
    start(cistern(default_pool_size=4), 6, gate.sql, application_name="batch")
    gate.wait_for(4)


@pytest.mark.threaded
def test_long_work_leaves_room_for_short_work(cistern, gate):
    pooler = cistern(default_pool_size=4)
    web = pooler.client(application_name="web")
    batch = [pooler.client(application_name="batch") for _ in range(6)]
    web.query("select 1")
    for client in batch[:3]:
        client.begin(gate.sql)
    gate.wait_for(3)
    # However slow the machine, work that outlasts all of these is long beside each.
    for _ in range(40):
        web.query("select 1")
    assert batch[0].silent(0.02)
    for client in batch[3:]:
        client.begin(gate.sql)
    pooler.wait_for("ACTIVITY", 3, application_name="batch", state="waiting")
    for _ in range(20):
        web.query("select 1")
    assert pooler.show("APPLICATIONS", application_name="batch", servers=3, waiting=3)

    # And takes it when that has gone quiet.
    gate.wait_for(4)
    gate.open()
    assert all(client.reply().checked() for client in batch)


def test_an_application_that_needs_the_whole_pool_gets_it_beside_short_work(cistern):
    pooler = cistern(default_pool_size=3)
    web = pooler.client(application_name="web")
    web.query("select 1")
    start(pooler, 3, "begin", application_name="dump")

    def has_all():
        if not web.silent(0.05):
            web.reply()
            web.begin("select 1")
        return pooler.show("APPLICATIONS", application_name="dump", servers=3)

    web.begin("select 1")
    wait_until(has_all)


def keep_busy(pooler):
    """Gives the last free server to a group that always has a waiter. The result takes a turn."""
    clients = [pooler.client(application_name="busy") for _ in range(2)]
    clients[0].query("begin")

    def take_turn():
        holder, waiter = clients
        waiter.begin("begin")
        pooler.wait_for("APPLICATIONS", application_name="busy", waiting=1)
        holder.query("commit")
        clients.reverse()
        return waiter

    return take_turn


def test_an_application_that_needs_more_than_its_share_at_once_gets_it(cistern):
    pooler = cistern(default_pool_size=3)
    *holders, last = [pooler.client(application_name="dump") for _ in range(3)]
    take_turn = keep_busy(pooler)
    for client in holders:
        client.query("begin")
    last.begin("select 1")

    def is_served():
        take_turn().reply()
        return not last.silent(0.05)

    wait_until(is_served)


@pytest.mark.parametrize("fair, place", [("on", "1"), ("off", "4")])
def test_a_group_that_has_had_less_goes_first(cistern, fair, place):
    pooler = cistern(default_pool_size=1, fair_queueing=fair, workers=1)
    holder = pooler.client(application_name="batch")
    holder.query("create sequence turn")
    web = pooler.client(application_name="web")
    holder.query("begin; select pg_sleep(0.05)")
    start(pooler, 3, "select nextval('turn')", application_name="batch")
    pooler.wait_for("ACTIVITY", 3, state="waiting")
    web.begin("select nextval('turn')")
    pooler.wait_for("ACTIVITY", 4, state="waiting")
    holder.query("commit")
    assert int(web.reply().rows[0][0]) in ((1, 2) if place == "1" else (4,))


# Classes


@pytest.mark.threaded
@pytest.mark.parametrize(
    "match, login, comment",
    [
        ({"user": "bob,alice"}, {"user": "alice"}, ""),
        ({"database": "other"}, {"database": "other"}, ""),
        ({"application": "report*"}, {"application_name": "reports 2"}, ""),
        ({"tag": "route=/big/*"}, {}, " /*action='x',route='%2Fbig%2Fexport'*/;"),
    ],
)
def test_a_class_is_held_to_its_max_servers(cistern, gate, backends, match, login, comment):
    pooler = cistern(
        databases={"app": {}, "other": {}}, classes={"slow": {**match, "max_servers": 2}}
    )
    limited = start(pooler, 5, gate.sql + comment, **login)
    pooler.wait_for("APPLICATIONS", **{"class": "slow"}, servers=2, waiting=3)
    start(pooler, 3, gate.sql)
    gate.wait_for(5)
    assert len(backends()) <= 1 + 5 + 2  # None is opened for those that the class holds back.
    gate.open()
    assert all(client.reply().checked() for client in limited)


def test_a_class_matches_a_fingerprint_behind_a_begin_and_follows_a_reload(cistern, gate):
    pooler = cistern()
    pooler.client().query("select pg_advisory_xact_lock_shared(8)")
    fingerprint = fingerprint_of(pooler, "select pg_advisory_xact_lock_shared(?)")
    pooler.classes["one"] = {"fingerprint": fingerprint, "max_servers": 1}
    pooler.reload()
    for _ in range(3):
        pooler.client().send(m.extended("BEGIN"), m.extended(gate.sql), m.SYNC)
    pooler.wait_for("ACTIVITY", 2, **{"class": "one"}, state="waiting")
    gate.wait_for(1)


def test_a_class_that_warns_changes_nothing(cistern, gate):
    limits = {"max_servers": 1, "max_wait": "10ms", "mode": "warn"}
    pooler = cistern(default_pool_size=2, classes={"trial": limits})
    clients = start(pooler, 3, gate.sql)
    gate.wait_for(2)
    assert all(client.silent(0.05) for client in clients)
    gate.open()
    assert all(client.reply().checked() for client in clients)
    pooler.wait_for_log('class "trial" would have')
    assert pooler.show("APPLICATIONS", shed=0)[0]["warnings"] >= 2


def test_a_bad_class_is_reported_with_its_line(new_pooler):
    pooler = new_pooler(classes={"bad": {"weight": 0, "max_wiat": 1, "fingerprint": "abc"}})
    status, output = pooler.run("--check", pooler.ini_path.name)
    assert status != 0 and 'class "bad"' in output
    assert "did you mean max_wait?" in output and "16 hexadecimal digits" in output


# Shedding


@pytest.mark.threaded
def test_a_request_that_waits_past_max_wait_fails_and_its_client_stays(cistern):
    pooler = cistern(default_pool_size=1, metrics_listen=metrics_address())
    web = pooler.client(application_name="web")
    web.query("create table t (n int); set work_mem = '7MB'")
    web.ask(m.parse("insert into t values (1)"), m.SYNC).checked()
    patient = pooler.client()
    [holder] = pooler.hold_servers(1)
    patient.begin("select 1")
    pooler.classes["web"] = {"application": "web", "max_wait": "50ms"}
    pooler.reload()

    reply = web.ask(m.query("insert into t values (2)"))
    assert (reply.kinds, reply.status, reply.error.sqlstate) == ("EZ", "I", SHED)
    assert 'max_wait of class "web"' in str(reply.error)
    assert web.ask(m.extended("insert into t values (3)"), m.SYNC).kinds == "EZ"
    # What was sent behind a BEGIN must not run without it.
    web.send(m.query("begin"), m.extended("insert into t values (4)"), m.SYNC)
    assert [web.reply().error.sqlstate for _ in range(2)] == [SHED, SHED]

    pooler.classes.clear()
    pooler.reload()
    holder.query("commit")
    assert patient.reply().checked()
    assert web.ask(m.call(), m.SYNC).error.sqlstate == "26000"
    assert web.query("select count(*), current_setting('work_mem') from t").rows == [("0", "7MB")]
    assert pooler.show("QUERIES", query="insert into t values (?)", calls=0, error_codes="53000:3")
    assert Scrape(pooler)("group_shed_total", application="web", **{"class": "web"}) == 3
    assert pooler.log().count("is shedding") == 1


def test_query_wait_timeout_still_disconnects(cistern):
    pooler = cistern(default_pool_size=1, classes={"all": {"max_wait": 60}})
    client = pooler.client()
    pooler.hold_servers(1)
    pooler.reload(query_wait_timeout=0.1)
    client.begin("select 1")
    assert "query_wait_timeout" in str(client.last_words().error)


def test_nothing_is_shed_during_a_pause(cistern):
    pooler = cistern(classes={"all": {"max_wait": "300ms"}})
    client = pooler.client()
    pooler.admin("PAUSE")
    client.begin("select 1")
    assert client.silent(0.8)
    pooler.admin("RESUME")
    assert client.reply().checked()


def test_nothing_is_shed_during_a_failover(cistern):
    with replicated(1) as (old, new):
        databases = {"app": host_list([old, new], "read-write")}
        classes = {"all": {"max_wait": "300ms"}}
        pooler = cistern(server=old, databases=databases, classes=classes, host_check_timeout=30)
        client = pooler.client()
        old.kill()
        pooler.wait_for("HOSTS", role="down")
        client.begin("select 1")
        assert client.silent(0.8)
        promote(new)
        assert client.reply().checked()


# Blocks


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_blocked_statement_fails_as_any_other_error_would(cistern, mode):
    pooler = cistern(pool_mode=mode)
    client = pooler.client()
    client.query("create table t (n int)")
    client.query("insert into t values (0)")
    client.ask(m.parse("INSERT INTO t VALUES ($1)", "early"), m.SYNC).checked()
    fingerprint = fingerprint_of(pooler, "insert into t values (?)")
    pooler.admin(f"BLOCK QUERY {fingerprint}")

    reply = client.ask(m.query("insert into t values (1), (2)"))
    assert (reply.kinds, reply.error.sqlstate) == ("EZ", BLOCKED)
    assert fingerprint in str(reply.error)
    client.ask(m.parse("insert into t values ($1)", "late"), m.SYNC).checked()
    for request in (m.call("early", 3), m.call("late", 4), m.extended("insert into t values (5)")):
        assert client.ask(request, m.SYNC).error.sqlstate == BLOCKED
        reply = client.ask(m.extended("delete from t"), request, m.extended("table t"), m.SYNC)
        assert (reply.error.sqlstate, reply.status, reply.rows) == (BLOCKED, "I", [])
    client.query("begin; delete from t")
    reply = client.ask(m.query("insert into t values (6)"))
    assert (reply.error.sqlstate, reply.status) == (BLOCKED, "E")
    client.query("commit")
    assert client.query("table t").rows == [("0",)]
    assert pooler.show("QUERIES", calls=1, error_codes="42501:8")

    pooler.admin(f"UNBLOCK QUERY {fingerprint}")
    client.ask(m.call("early", 7), m.call("late", 8), m.SYNC).checked()
    assert client.value("select sum(n) from t") == "15"


@pytest.mark.threaded
def test_a_block_stops_what_is_running_and_waiting(cistern, gate):
    pooler = cistern(default_pool_size=2)
    clients = start(pooler, 4, gate.sql)
    gate.wait_for(2)
    pooler.wait_for("ACTIVITY", 2, state="waiting")
    pooler.admin(f"BLOCK QUERY {pooler.console().query('SHOW ACTIVITY').rows[0][-2]}")
    codes = sorted(client.reply().error.sqlstate for client in clients)
    assert codes == [BLOCKED, BLOCKED, "57014", "57014"]
    assert all(client.value("select 1") for client in clients)


def test_blocks_outlive_a_reload_and_an_upgrade(cistern):
    pooler = cistern()
    client = pooler.client()
    client.query("select 1")
    pooler.admin(f"BLOCK QUERY {fingerprint_of(pooler, 'select ?')}")
    for change in (lambda: pooler.reload(max_query_stats=0), pooler.upgrade):
        change()
        assert client.ask(m.query("select 2")).error.sqlstate == BLOCKED
        assert len(pooler.show("BLOCKS")) == 1


def test_bad_block_commands_are_refused(cistern):
    pooler = cistern(stats_users="alice")
    for command, error in [
        ("BLOCK QUERY", "BLOCK QUERY <fingerprint>"),
        ("BLOCK QUERY 'select 1'", "16 hexadecimal digits"),
        ("UNBLOCK QUERY 0123456789abcdef", "is not blocked"),
    ]:
        with pytest.raises(ServerError, match=error):
            pooler.admin(command)
    with pytest.raises(ServerError, match="admin access needed"):
        pooler.client("pgbouncer", "alice").query("BLOCK QUERY 0123456789abcdef")


# Memory


def hoard(client, statements):
    for number in range(statements):
        sql = f"select {number} -- {id(client)} " + "x" * 100_000
        client.ask(m.parse(sql, f"s{number}"), m.SYNC).checked()


@pytest.mark.threaded
def test_past_the_memory_budget_the_largest_holder_is_told(cistern):
    pooler = cistern(max_client_memory="8MB")
    largest, smaller, idle = pooler.client(), pooler.client(), pooler.client()
    hoard(largest, 60)
    hoard(smaller, 40)
    error = largest.last_words().error
    assert error.sqlstate == "53200" and "max_client_memory" in str(error)
    assert smaller.ask(m.call("s39"), m.SYNC).rows == [("39",)]
    assert idle.value("select 1") == "1"
    [row] = pooler.show("CLIENT_MEMORY", max=8 << 20, dropped_clients=1)
    assert 3_000_000 < row["used"] < 5_000_000


def test_unfinished_requests_count_against_the_budget(cistern):
    pooler = cistern(max_client_memory="16MB")
    bystander = pooler.client()
    for _ in range(12):
        with contextlib.suppress(ConnectionError):
            pooler.client().send(m.query("-" * (8 << 20))[:-1])
    wait_until(lambda: pooler.show("CLIENT_MEMORY")[0]["dropped_clients"] >= 10)
    assert bystander.value("select 1") == "1"


def test_a_statement_that_clients_share_is_not_charged_to_each(cistern):
    pooler = cistern(max_client_memory="8MB")
    clients = [pooler.client() for _ in range(40)]
    for client in clients:
        client.ask(m.parse("select 1 --" + "x" * 300_000, "s"), m.SYNC).checked()
    assert all(client.ask(m.call("s"), m.SYNC).rows for client in clients)


def test_the_default_budget_follows_the_limit_on_the_process(new_pooler):
    pooler = new_pooler()
    if b"san_init" in pooler.binary.read_bytes():
        pytest.skip("a sanitizer maps more than any limit")
    pooler.start(launcher=["prlimit", f"--data={600 << 20}"])
    assert pooler.show("CLIENT_MEMORY")[0]["max"] <= 200 << 20
