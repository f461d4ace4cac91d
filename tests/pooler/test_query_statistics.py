"""SHOW QUERIES, SHOW ACTIVITY and SHOW APPLICATIONS."""

import time

import pytest

from harness import messages as m
from harness.system import wait_until

MODES = [
    {"pool_mode": "transaction"},
    {"pool_mode": "session"},
    {"session_tracking": "off", "max_prepared_statements": 0},
]


def row_of(pooler, query, **where):
    [row] = pooler.show("QUERIES", query=query, **where)
    return row


@pytest.mark.threaded
def test_statements_are_counted_by_their_text_without_literals(cistern, pg):
    pooler = cistern(databases={"app": {}, "other": {}})
    clients = [pooler.client(), pooler.client()]
    for number, client in enumerate(clients * 2):
        client.query(f"select 'secret' from generate_series(1, {number + 1}) /* private */;")
    pooler.client("other").query("SELECT 'x' FROM generate_series(1, 1)")

    row = row_of(pooler, "select ? from generate_series(?, ?)", database="app")
    assert (row["calls"], row["rows"], row["errors"]) == (4, 10, 0)
    assert row["bytes"] == 10 * (11 + len("secret"))
    assert row["hosts"] == f"{pg.host}:{pg.port}:4"
    assert sum(int(bucket.split(":")[1]) for bucket in row["histogram"].split()) == 4
    assert abs(row["since_us"] / 1e6 - time.time()) < 600
    assert row_of(pooler, row["query"], database="app") == row
    [elsewhere] = pooler.show("QUERIES", database="other")
    assert (elsewhere["fingerprint"], elsewhere["calls"]) == (row["fingerprint"], 1)
    assert "secret" not in str(pooler.show("QUERIES")) and "private" not in str(row)


@pytest.mark.parametrize("settings", MODES)
def test_prepared_statements_and_portals_are_followed(cistern, settings):
    pooler = cistern(default_pool_size=1, **settings)
    client = pooler.client()
    client.ask(m.parse("select $1::int + 1", "a"), m.SYNC).checked()
    for value in range(3):
        client.ask(m.extended("select $1::text", value), m.SYNC).checked()
    client.query("begin")
    client.ask(m.parse("select generate_series(1, 5)", "b"), m.bind("b", portal="p"), m.SYNC)
    for _ in range(3):
        client.ask(m.execute("p", 2), m.extended("select 7"), m.SYNC).checked()
    client.query("commit")
    if settings.get("max_prepared_statements") != 0:
        client.ask(m.call("a", 1), m.call("a", 2), m.SYNC).checked()
        assert row_of(pooler, "select ?::int + ?")["calls"] == 2
    assert row_of(pooler, "select ?::text")["calls"] == 3
    assert row_of(pooler, "select ?")["calls"] == 3
    assert row_of(pooler, "select generate_series(?, ?)")["rows"] == 5


def test_errors_go_to_the_statement_that_caused_them(cistern):
    pooler = cistern()
    client = pooler.client()
    client.query("create table t (n int unique deferrable initially deferred)")
    client.ask(m.query("select 1 / 0"))
    client.ask(m.query("select 1 / 'x'"))
    client.ask(*map(m.extended, ["select now()", "select nothing", "table t"]), m.SYNC)
    client.ask(m.extended("insert into t values (1), (1)"), m.SYNC)

    row = row_of(pooler, "select ? / ?")
    assert (row["calls"], row["errors"], row["error_codes"]) == (2, 2, "22012:1 22P02:1")
    assert row_of(pooler, "select now()")["errors"] == 0
    assert row_of(pooler, "select nothing")["error_codes"] == "42703:1"
    assert row_of(pooler, "insert into t values (?)")["error_codes"] == "23505:1"
    assert not pooler.show("QUERIES", query="table t")
    assert pooler.show("APPLICATIONS")[0]["errors"] == 4


def test_time_is_the_statements_and_not_that_of_the_begin_sent_with_it(cistern):
    pooler = cistern()
    client = pooler.client()
    client.ask(m.extended("begin"), m.extended("select pg_sleep(0.1)"), m.SYNC).checked()
    row = row_of(pooler, "select pg_sleep(?)")
    assert 100_000 <= row["total_time_us"] <= row["p50_us"] <= 1.2 * row["total_time_us"]
    assert row_of(pooler, "begin")["total_time_us"] == 0


def test_a_statement_that_is_cut_off_is_counted(cistern, gate):
    pooler = cistern()
    client = pooler.client()
    client.begin(gate.sql)
    gate.wait_for()
    client.vanish()
    pooler.wait_for("QUERIES", calls=1, error_codes="08006:1")


def test_pins_are_counted_under_the_fingerprint_that_show_pins_gives(cistern):
    pooler = cistern()
    client = pooler.client()
    client.query("begin; select 1")
    client.query("select pg_advisory_lock(1)")
    client.query("commit")
    [pin] = pooler.wait_for("PINS")
    [row] = pooler.show("QUERIES", pins=1)
    assert (row["fingerprint"], row["query"]) == (pin["fingerprint"], "select pg_advisory_lock(?)")


def test_reads_in_shared_pipelines_are_counted(cistern):
    pooler = cistern(shared_pipelines="on", workers=1)
    client = pooler.client(application_name="web")
    sent = []

    def read():
        sent.append(client.query("select 1"))
        return pooler.show("WORKERS")[0]["total_shared_reads"] > 3

    wait_until(read)
    assert row_of(pooler, "select ?")["calls"] >= len(sent)
    assert [row["application_name"] for row in pooler.show("APPLICATIONS")] == ["web"]


def test_the_table_is_bounded_and_keeps_what_matters(cistern):
    pooler = cistern(max_query_stats=10)
    client = pooler.client()
    client.query("select pg_sleep(0.01)")
    for number in range(600):
        client.query(f"select 1 as column_{number}")
        client.query("select 1")
    assert len(pooler.show("QUERIES")) == 10
    assert row_of(pooler, "select ?")["calls"] == 600

    pooler.admin("SET max_query_stats = 0")
    client.query("select 1")
    assert pooler.show("QUERIES") == []


@pytest.mark.parametrize("settings", MODES)
def test_long_and_foreign_text_is_cut_and_valid(cistern, settings):
    pooler = cistern(**settings)
    client = pooler.client(client_encoding="LATIN1")
    client.ask(m.message("Q", b'select 1 as "caf\xe9"\0')).checked()
    for padding in (300_000, 400_000):
        client.query("select " + "1 as a, " * 1500 + f"length('{'x' * padding}')")
    assert row_of(pooler, 'select ? as "caf\\xe9"')
    [long] = pooler.show("QUERIES", calls=2)
    assert len(long["query"]) == 4096


def test_a_long_list_has_one_fingerprint_wherever_it_is_cut(cistern):
    pooler = cistern()
    client = pooler.client()
    for start, item, end in [("values ", "(-100)", ""), ("select 1 in (", "-10000", ")")]:
        for shift in range(8):
            client.query(start + " " * shift + ", ".join([item] * 9000) + end)
    assert [row["calls"] for row in pooler.show("QUERIES")] == [8, 8]


def test_the_value_of_a_custom_setting_is_data_however_it_is_quoted(cistern):
    pooler = cistern()
    client = pooler.client()
    for value in ("'secret'", '"secret"', "secret"):
        client.query(f"begin; set local app.tenant to {value}; commit")
    assert row_of(pooler, "begin; set local app.tenant to ?; commit")["calls"] == 3


def test_a_character_that_ends_like_a_backslash_lays_no_literal_open(cistern):
    pooler = cistern()
    sql = "select length(E'\u8868'), 'secret'\0".encode("shift_jis")
    pooler.client(client_encoding="SJIS").ask(m.message("Q", sql)).checked()
    assert [row["query"] for row in pooler.show("QUERIES")] == ["select length(? ..."]


@pytest.mark.threaded
def test_activity_says_what_each_client_is_doing(cistern, gate, direct):
    pooler = cistern(default_pool_size=2, stats_users="alice", fair_queueing="off")
    names = ["idle", "open", "running", "waiting"]
    _, opened, running, waiting = (pooler.client(application_name=name) for name in names)
    waiting.ask(m.parse("select $1::int as later", "s"), m.SYNC).checked()
    opened.query("begin")
    running.begin(gate.sql)
    gate.wait_for()
    waiting.send(m.call("s", 1), m.SYNC)
    pooler.wait_for("ACTIVITY", state="waiting")

    rows = {row["application_name"]: row for row in pooler.show("ACTIVITY")}
    assert [(rows[name]["state"], rows[name]["query"]) for name in names] == [
        ("idle", None),
        ("idle in transaction", None),
        ("active", "select pg_advisory_xact_lock_shared(?)"),
        ("waiting", "select ?::int as later"),
    ]
    ages = ["transaction_us", "idle_us", "wait_us"]
    assert [[age for age in ages if rows[name][age] is not None] for name in names] == [
        ["idle_us"],
        ["transaction_us", "idle_us"],
        ["transaction_us"],
        ["wait_us"],
    ]
    assert rows["idle"]["server_pid"] is None and rows["idle"]["addr"] == pooler.host
    backend = "select pid, client_port from pg_stat_activity where wait_event = 'advisory'"
    assert direct().query(backend).rows == [
        (str(rows["running"]["server_pid"]), str(rows["running"]["server_port"]))
    ]
    assert len(pooler.show("ACTIVITY BUSY")) == 3
    for table in ("ACTIVITY", "QUERIES", "APPLICATIONS"):
        assert pooler.client("pgbouncer", "alice").query(f"SHOW {table}").rows

    gate.open()
    waiting.reply().checked()
    row = row_of(pooler, "select ?::int as later")
    assert row["fingerprint"] == rows["waiting"]["fingerprint"]
    assert row["total_wait_us"] >= rows["waiting"]["wait_us"]


def test_applications_have_their_server_time_and_waits(cistern):
    pooler = cistern(default_pool_size=1, application_name_add_host="on")
    batch, web, more_web = (pooler.client(application_name=n) for n in ("batch", "web", "web"))
    batch.query("begin; select pg_sleep(0.05)")
    web.begin("select 1")
    pooler.wait_for("APPLICATIONS", application_name="web", waiting=1)
    batch.query("select pg_sleep(0.05); commit")
    web.reply()
    more_web.query("select 1")

    of_batch, of_web = pooler.wait_for("APPLICATIONS", 2, servers=0, waiting=0)
    assert (of_batch["requests"], of_web["requests"]) == (1, 2)
    assert of_batch["server_time_us"] >= 100_000 and of_web["wait_time_us"] >= 50_000


def test_the_groups_of_a_pool_are_bounded(cistern):
    pooler = cistern()
    client = pooler.client()
    for number in range(100):
        client.query(f"set application_name = 'job {number}'")
    assert len(pooler.show("APPLICATIONS")) <= 33
