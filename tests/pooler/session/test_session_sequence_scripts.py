"""currval and lastval stay right among triggers, functions, roles and schemas."""

import pytest

from harness.messages import SYNC, bind, execute, extended, parse, query
from harness.system import wait_until
from scripted import SCHEMAS, by, compare

TABLES = """
create table orders (id serial, n int); create table lines (of int);
create table items (id serial, of int); create table audit (id serial);
select setval('orders_id_seq', 500);
"""
CACHE = "alter sequence orders_id_seq cache 20;"
TENANTS = "".join(f"create schema {s}; create table {s}.t (id serial, n int);" for s in SCHEMAS)
ORDER = "insert into orders (n) values (1)"
CURRVAL = "currval('orders_id_seq')"


def trigger(body, when="after insert on lines"):
    return f"""
        create function fire() returns trigger language plpgsql as $$
            begin {body}; return new; end $$;
        create {"constraint" if "deferred" in when else ""} trigger fire {when}
            for each row execute function fire();"""


def function(body, more=""):
    return f"create function run(p int8 default 0) returns int8 language sql {more} as $${body}$$;"


AUDIT = "insert into audit default values"
DYNAMIC = "execute format('select count(*) from %I', tg_table_name)"
DYNAMIC_DRAW = "execute format('select nextval(%L)', 'orders_' || 'id_seq')"
TWO_LINES = "insert into lines select {} from generate_series(1, 2) returning of"
LINE = "insert into lines values ({}) returning of"


@pytest.mark.parametrize(
    "setup, asking",
    [
        (trigger(AUDIT), LINE.format("lastval()")),
        (trigger(AUDIT, "before insert on lines"), TWO_LINES.format("lastval()")),
        (trigger(DYNAMIC), TWO_LINES.format(CURRVAL)),
        (trigger(DYNAMIC_DRAW, "before insert on lines"), TWO_LINES.format(CURRVAL)),
        (function("insert into items (of) values (p) returning of"), "select run(lastval())"),
        (function(LINE.format("lastval()")), "select run()"),
        (function(LINE.format(CURRVAL)), "select run()"),
        ("", f"select setval('orders_id_seq', {CURRVAL} + 10)"),
        ("", f"insert into orders values (-1, {CURRVAL}) returning n"),
        ("", f"insert into orders (n) values ({CURRVAL}) returning n"),
        ("", "insert into items (of) values (lastval()) returning of"),
        ("", f"select {CURRVAL}, nextval('orders_id_seq') from generate_series(1, 2)"),
        ("", "discard sequences; select lastval()"),
        ("", "do $$ begin discard sequences; end $$; select lastval()"),
    ],
)
@pytest.mark.parametrize("protocol", ["simple", "extended"])
def test_a_call_beside_a_possible_draw_gets_the_right_value(
    cistern, direct, setup, asking, protocol
):
    request = asking if protocol == "simple" or ";" in asking else extended(asking) + SYNC
    steps = by("a", ORDER, request, ORDER, "begin", request, request, "commit")
    # Stored code gets an earlier transaction's currval only while the server is held.
    compare(cistern, direct, TABLES + setup, steps, busy=CURRVAL not in setup)


@pytest.mark.parametrize(
    "asking",
    [
        "select run({}); commit; select lastval()",
        "select run({}); rollback; select lastval(), lastval(); select lastval()",
        "do $$ begin end $$; select run({}); commit; select lastval(); do $$ begin end $$",
        "select run({}); reset work_mem; commit; select lastval(); reset all",
        "select run({}); commit; select 1 / 0; select lastval()",
        "create temp table scratch (n int); select run({}); drop table scratch; select lastval()",
    ],
)
@pytest.mark.parametrize("draws", [0, 1])
def test_lastval_late_in_a_query_string_gets_the_right_value(cistern, direct, asking, draws):
    setup = function("select case when p = 1 then nextval('items_id_seq') end")
    steps = by("a", ORDER, "begin", asking.format(draws), "commit", "select lastval()")
    compare(cistern, direct, TABLES + setup, steps)


@pytest.mark.parametrize(
    "setup, asking",
    [
        (function(f"insert into lines values ({CURRVAL}) returning 0"), "select run()"),
        (trigger(DYNAMIC), f"insert into lines values ({CURRVAL})"),
        (trigger(AUDIT), "insert into lines values (lastval())"),
    ],
)
def test_a_transaction_keeps_its_number_beside_a_cache(cistern, direct, setup, asking):
    check = "select of = (select id from orders where n = 2) from lines"
    own = by("a", "begin", "insert into orders (n) values (2)", asking, check, "commit")
    compare(cistern, direct, TABLES + CACHE + setup, by("b", ORDER) + own, busy=False)


@pytest.mark.parametrize(
    "steps",
    [
        ["set local role alice", "insert into i values (-1)"],
        ["insert into i values (-1)", "set local role alice"],
        ["insert into s2.t (n) values (1)", "set search_path = s1, public"],
        ["select setval('i_id_seq', 900)"],
    ],
)
def test_a_cache_gives_away_no_other_clients_number(cistern, direct, steps):
    setup = f"""{TENANTS} alter sequence s1.t_id_seq restart 50 cache 20;
        create table i (id int generated by default as identity (cache 20));
        grant all on i to alice;"""
    drawing = by("b", "insert into i default values", "insert into s1.t (n) values (1)")
    asking = ["select currval('i_id_seq')", "select currval('s1.t_id_seq')", "select lastval()"]
    compare(
        cistern, direct, setup, drawing + by("a", "begin", *steps, "commit", *asking), busy=False
    )


@pytest.mark.parametrize("move", ["set local search_path = public", "set local role postgres"])
def test_a_number_from_a_cache_outlasts_a_change_of_path_or_role(cistern, direct, move):
    own = ["begin", "insert into orders (n) values (2)", move, "insert into items default values"]
    check = f"select {CURRVAL} = id from orders where n = 2"
    steps = by("a", ORDER) + by("b", ORDER) + by("a", *own, check, "commit")
    compare(cistern, direct, TABLES + CACHE, steps, busy=False)


def test_a_role_that_may_not_read_a_sequence_does_not_lose_its_value(cistern, direct):
    setup = TABLES + "create procedure dynamic() language plpgsql as $$begin execute ''; end$$"
    steps = [ORDER, "set role alice", "call dynamic()", "reset role", f"select {CURRVAL}"]
    compare(cistern, direct, setup, by("a", *steps))


def test_a_number_that_the_server_still_has_needs_no_look_at_the_locks(cistern, direct, cleanup):
    cleanup.callback(direct().query, "grant select on pg_locks to public")
    setup = f"""{TABLES} {trigger(DYNAMIC)} revoke select on pg_locks from public;
        grant all on orders, orders_id_seq, lines to alice"""
    steps = by("a", ORDER, LINE.format(CURRVAL), "begin", ORDER, LINE.format("lastval()"), "commit")
    compare(cistern, direct, setup, steps, user="alice", busy=False)


IN_TENANT = ["begin", "set local search_path = s1", "insert into t (n) values (2)", "commit"]
FETCHING = ["begin", "declare c cursor for select nextval('items_id_seq') from orders, orders o"]
DEFERRED = trigger(AUDIT, "after insert on lines initially deferred")


@pytest.mark.parametrize(
    "setup, steps",
    [
        (TENANTS, ["insert into s1.t (n) values (1)", *IN_TENANT, "select currval('s1.t_id_seq')"]),
        (TENANTS, [*IN_TENANT, "select currval('s1.t_id_seq')"]),
        (
            TENANTS + function("select nextval('t_id_seq')", "set search_path = s1"),
            ["select run()", "select run()", "select currval('s1.t_id_seq')"],
        ),
        (
            "",
            [
                AUDIT,
                "select nextval(pg_get_serial_sequence('items', 'id'))",
                "select currval('items_id_seq')",
            ],
        ),
        ("", [ORDER, ORDER, *FETCHING, "fetch c", "select lastval()", "fetch c"]),
        (
            DEFERRED,
            [ORDER, "begin", LINE.format(1), "select lastval()", "commit and chain"],
        ),
        ("", [ORDER, "create temp table lines (id serial, of int)", LINE.format(1)]),
    ],
    ids=[
        "local path, again",
        "local path",
        "function's path",
        "computed name, same number",
        "fetch",
        "deferred trigger",
        "temporary namesake",
    ],
)
def test_the_newest_number_is_the_one_that_counts(cistern, direct, setup, steps):
    compare(cistern, direct, TABLES + setup, by("a", *steps, "select lastval()", "rollback"))


def test_a_pipeline_has_the_number_that_it_draws_just_after_ddl(cistern, direct):
    batch = extended("select run()") + extended(f"select {CURRVAL}") + SYNC
    steps = by("a", "select 1") + by("b", function("select nextval('orders_id_seq')"))
    compare(cistern, direct, TABLES, steps + by("a", batch, f"select {CURRVAL}"))


IN_S6 = "insert into s6.t (n) values (1)"
IN_S1 = "insert into t (n) values (1)"
OF_S6 = "currval('s6.t_id_seq')"
NAMESAKES = {
    "function": (function(f"{IN_S6} returning 0"), "select run()"),
    "after its namesake": (
        "alter sequence s1.t_id_seq restart 70;" + function(f"{IN_S1}; {IN_S6} returning 0"),
        "select run()",
    ),
    "then another": (function(f"{IN_S6}; {ORDER} returning 0"), "select run()"),
    "view": ("create view v as table s6.t", "insert into v (n) values (1)"),
    "default": ("alter table s1.t alter id set default nextval('s6.t_id_seq')", IN_S1),
}


@pytest.mark.parametrize("way", NAMESAKES)
def test_a_sequence_that_many_schemas_have_is_found_off_the_path(cistern, direct, way):
    setup, draw = NAMESAKES[way]
    ask = f"select {OF_S6}"
    steps = ["set search_path = s1, public", draw, ask, draw, ask, "begin", draw, ask, "commit"]
    steps += [ask, f"{draw}; {ask}", "select lastval()"]
    tables = f"set check_function_bodies = off; {TABLES} {TENANTS}"
    compare(cistern, direct, tables + setup, by("a", *steps))


def test_a_known_sequence_is_read_again_though_its_namesake_drew_last(cistern, direct):
    setup = TENANTS + function(f"{IN_S6}; insert into s1.t (n) values (1) returning 0")
    steps = by("a", "set search_path = s1, public", IN_S6, "select run()", f"select {OF_S6}")
    compare(cistern, direct, setup, steps)


def test_a_namesakes_number_outlasts_another_clients_cache(cistern, direct):
    setup = TENANTS + "".join(f"alter sequence {s}.t_id_seq cache 20;" for s in SCHEMAS)
    own = by("a", "insert into s1.t (n) values (1)", f"select {OF_S6}")
    compare(cistern, direct, setup, by("a", IN_S6) + by("b", IN_S6) + own, busy=False)


def test_among_very_many_namesakes_no_number_is_an_older_one(cistern, direct, cleanup):
    schemas = [f"many{number}" for number in range(40)]
    admin = direct()
    admin.query("".join(f"create schema {s}; create table {s}.t (id serial);" for s in schemas))
    cleanup.callback(admin.query, f"drop schema {', '.join(schemas)} cascade")
    admin.query(TABLES + function("insert into many39.t default values returning 0"))
    pooler = cistern(default_pool_size=1)
    client, other = pooler.client(), pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    for schema in schemas:
        client.query(f"insert into {schema}.t default values")
    client.query("select run()")
    other.query(ORDER)
    reply = client.ask(query("select currval('many39.t_id_seq')"))
    assert reply.error.sqlstate == "55000" if reply.error else reply.rows[0][0] == "2"


@pytest.mark.parametrize(
    "setting",
    [
        "select setval(pg_get_serial_sequence('orders', 'id'), 50)",
        extended("select setval($1, 50)", "orders_id_seq") + SYNC,
    ],
    ids=["computed", "bound"],
)
def test_setval_of_a_computed_name_gives_a_currval(cistern, direct, setting):
    compare(cistern, direct, TABLES, by("a", setting, f"select {CURRVAL}", "select lastval()"))


@pytest.mark.parametrize(
    "asking",
    [
        "do 'begin create table kept as select currval(''orders_id_seq''); end'",
        "do language 'plpgsql' 'begin create table kept as select lastval() as currval; end'",
        f"create table kept as select {CURRVAL}, lastval()",
        f"create unlogged table kept (currval) with (fillfactor = 70) as select {CURRVAL}",
    ],
)
def test_a_call_in_a_quoted_block_or_a_new_tables_query_is_answered(cistern, direct, asking):
    steps = by("a", ORDER, asking, "select currval from kept", "drop table kept")
    compare(cistern, direct, TABLES, steps)


def test_the_holds_end_after_a_statement_that_only_might_have_read_a_number(cistern, direct):
    direct().query(TABLES + trigger(f"perform {CURRVAL}"))
    pooler = cistern(default_pool_size=20)
    clients = [pooler.client() for _ in range(20)]
    pooler.wait_for("CATALOGS", state="current")
    clients[0].query(ORDER)
    clients[0].query("update lines set of = 2")

    def inserts_hold_nothing():
        pooler.wait_for("PINS", 0)
        for client in clients:
            client.query(ORDER)
            client.query("select")
        return pooler.show("PINS") == []

    wait_until(inserts_hold_nothing, timeout=60)


def test_a_lock_on_the_sequence_does_not_bring_back_an_older_number(cistern, direct, backends):
    admin = direct()
    admin.query(TABLES)
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    client.query(ORDER)
    client.query(f"begin; {ORDER}")
    admin.begin("begin; alter sequence orders_id_seq maxvalue 1000; select pg_sleep(0.3); commit")
    wait_until(lambda: backends("wait_event_type = 'Lock'"))
    client.query("commit")
    admin.reply().checked()
    assert client.value("select lastval()") == "502"


STORED = {
    "atomic": f"create function f() returns int8 begin atomic {ORDER}; select {CURRVAL}; end",
    "atomic with a case": """create function f() returns int8
        begin atomic select case when true then 1 end; select lastval(); end""",
    "rule": f"""create rule r as on insert to audit
        do ({ORDER}; insert into lines values ({CURRVAL}))""",
    "materialized": "create materialized view v as select lastval() with no data",
    "default": "drop table lines; create table lines (of int8 default lastval())",
    "in a quoted block": "do 'begin create view v as select lastval(); end'",
    "in a block": "do $$ begin create view v as select lastval(); end $$",
    "altered in a block": "do $$ begin alter table lines alter of set default lastval(); end $$",
    "explained": """explain (analyze, costs off, timing off, summary off)
        create materialized view v as select lastval() with no data""",
    "statements": """create function f() returns int8
        begin atomic select 1; select count(*) from pg_prepared_statements; end""",
}
DEFINITIONS = """select pg_get_functiondef(to_regproc('f')), pg_get_viewdef(to_regclass('v')),
    (select definition from pg_rules where rulename = 'r'),
    (select pg_get_expr(adbin, adrelid) from pg_attrdef where adrelid = 'lines'::regclass)"""


@pytest.mark.parametrize("kind", STORED)
def test_no_value_of_a_clients_is_written_into_stored_code(cistern, direct, kind):
    steps = by("a", "prepare mine as select", ORDER, STORED[kind], DEFINITIONS)
    compare(cistern, direct, TABLES, steps)


def test_a_call_after_stored_code_is_still_answered(cistern, direct):
    create = "create function f() returns int begin atomic select 1; end"
    compare(cistern, direct, TABLES, by("a", ORDER, f"{create}; select lastval()"))


@pytest.mark.parametrize(
    "steps",
    [
        ["do $$ begin prepare p as select lastval(); end $$", ORDER, "execute p"],
        [
            f"""do $$ begin for i in 1..3 loop
                insert into lines values ({CURRVAL}); {ORDER}; end loop; end $$"""
        ],
        ["begin", "declare c cursor for select lastval()", ORDER, "fetch c", "commit"],
    ],
    ids=["prepared", "loop", "cursor"],
)
def test_a_call_that_runs_later_than_it_stands_gets_the_later_number(cistern, direct, steps):
    compare(cistern, direct, TABLES, by("a", ORDER, *steps, "table lines"), busy=False)


LATE_ORDER = trigger(ORDER, "after insert on lines initially deferred")
OPEN_LINE = ["begin", "insert into lines values (1)", "select lastval()"]
DRAWS = "select nextval('orders_id_seq') from generate_series(1, 3)"
KEEP = "insert into items (id, of) values (0, {})"


@pytest.mark.parametrize(
    "steps",
    [
        [*OPEN_LINE, "commit; " + KEEP.format("lastval()")],
        [*OPEN_LINE, "set constraints all immediate; " + KEEP.format(CURRVAL), "commit"],
        ["begin", f"declare c cursor for {DRAWS}", f"fetch c; {KEEP.format(CURRVAL)}", "commit"],
        [
            *("begin", parse(DRAWS) + bind(portal="c") + execute("c", 1) + SYNC),
            *(KEEP.format(CURRVAL), execute("c", 1) + SYNC, KEEP.format(CURRVAL), "commit"),
        ],
        [f"do $$ begin insert into items select 0, {CURRVAL} from ({DRAWS}) d; end $$"],
        ["select setval('orders_id_seq', 900)", KEEP.format("lastval()")],
    ],
    ids=["commit", "set constraints", "fetch", "portal", "later in a block", "setval"],
)
def test_a_number_that_is_drawn_out_of_sight_counts(cistern, direct, steps):
    compare(cistern, direct, TABLES + LATE_ORDER, by("a", ORDER, *steps, "table items"))


def test_no_new_client_gets_a_number_that_was_cached_before_a_setval(cistern, direct):
    direct().query(TABLES + CACHE)
    pooler = cistern(default_pool_size=2)
    old, new = ([pooler.client() for _ in range(2)] for _ in range(2))
    pooler.wait_for("CATALOGS", state="current")

    def draw_on_each_server(clients):
        for client in clients:
            client.query("begin")
        numbers = [int(client.value(ORDER + " returning id")) for client in clients]
        for client in clients:
            client.query("commit")
        return numbers

    draw_on_each_server(old)
    old[0].query("select setval('orders_id_seq', 1000)")
    assert min(draw_on_each_server(new)) > 1000


ONE_SERVER = {"busy": False, "max_pinned_servers": 0}  # Or a hold gets it a replacement.


@pytest.mark.parametrize("call", [CURRVAL, "lastval()"])
@pytest.mark.parametrize("protocol", [str, lambda sql: extended(sql) + SYNC], ids=["query", "bind"])
@pytest.mark.parametrize("first", ["select", f"begin; {ORDER}"])
def test_a_statement_of_prepare_gets_its_clients_value(cistern, direct, call, protocol, first):
    asking = [protocol("execute line(1)"), protocol(f"execute line ({call});")]
    steps = by("a", "prepare line(int) as " + LINE.format(f"{call} + $1"), ORDER) + by("b", ORDER)
    steps += by("a", first, *asking, ORDER, *asking, "execute line(1, 2)", "commit")
    compare(cistern, direct, TABLES, steps + by("b", ORDER) + by("a", *asking), **ONE_SERVER)


def test_it_is_not_prepared_again_on_a_server_that_has_the_value(cistern, direct):
    prepare = "prepare p as select lastval(), extract(epoch from '2020-01-01'::timestamptz)"
    steps = by("a", "begin", ORDER, prepare, "set timezone = 'Asia/Tokyo'", "execute p", "commit")
    compare(cistern, direct, TABLES, steps, **ONE_SERVER)


@pytest.mark.parametrize(
    "requests",
    [
        ["select run()", "rollback", "select run()"],
        [f"select {CURRVAL}", "insert into orders select limit 0", "select run()"],
        ["select setval('items_id_seq', 5)", "select run()", "select item()"],
    ],
    ids=["rollback", "no draw", "other value"],
)
def test_a_function_gets_lastval_on_a_server_that_lacks_only_that(cistern, direct, requests):
    setup = TABLES + function("select lastval()")
    setup += "create function item() returns int8 return currval('items_id_seq');"
    steps = by("a", ORDER) + by("b", ORDER) + by("a", "begin", *requests, "commit")
    compare(cistern, direct, setup, steps, **ONE_SERVER)


@pytest.mark.parametrize(
    "asking",
    [
        f"select run(); {ORDER}; select run()",
        f"{ORDER}; select run()",
        f"select run(); select {CURRVAL}",
        "select run(); commit",
        f"select run(), {CURRVAL}, nextval('items_id_seq'), run()",
        "insert into items (of) select run() returning of",
    ],
)
def test_a_functions_lastval_is_right_in_a_request_that_does_more(cistern, direct, asking):
    setup = TABLES + function("select lastval()")
    steps = by("a", ORDER, asking, "select lastval()", "begin", asking, "commit")
    compare(cistern, direct, setup, steps, max_pinned_servers=0)
