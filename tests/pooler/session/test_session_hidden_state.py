"""State that code in the database makes follows its client, and reaches no other."""

import pytest

from harness import messages as m
from harness.messages import SYNC
from harness.system import wait_until

WHO = "select coalesce(current_setting('app.who', true), '')"
MARK = """create function mark(who text) returns bool language plpgsql
    as $$ begin perform set_config('app.who', who, false); return true; end $$;
    create function marker() returns trigger language plpgsql
    as $$ begin perform mark('mine'); return coalesce(new, old); end $$;
    create table t (n int primary key);"""
ON_T = """create trigger m before insert or update or delete on {}
    for each row execute function marker();"""
DOMAIN = "create domain d as int check (value <> 7 or mark('mine'));"
# What is created, and the statement that reaches mark('mine') through it.
ROADS = {
    "function": ("", "select mark('mine')"),
    "procedure": ("create procedure p() language sql as $$ select mark('mine') $$", "call p()"),
    "standard body": ("create function f() returns bool return mark('mine')", "select f()"),
    "stable claim": (
        "create function f() returns text stable language sql"
        " as $$ select set_config('app.who', 'mine', false) $$",
        "select f()",
    ),
    "dynamic sql": (
        "create function run(q text) returns void language plpgsql as 'begin execute q; end'",
        "select run('select ma' || 'rk(''mine'')')",
    ),
    "row call": (
        "insert into t values (1); create function tag(t) returns bool return mark('mine')",
        "select t.tag from t",
    ),
    "argument default": (
        "create function f(b bool default mark('mine')) returns bool language sql as 'select b'",
        "select f()",
    ),
    "aggregate": (
        "create function step(int, int) returns int return mark('mine')::int;"
        " create aggregate total(int) (sfunc = step, stype = int)",
        "select total(1)",
    ),
    "view": ("create view v as select mark('mine')", "select * from (select 1) a, v"),
    "view of a built-in": (
        "create view v as select set_config('app.who', 'mine', false)",
        "table v",
    ),
    "write through a view": (
        ON_T.format("t") + "create view v as table t",
        "insert into v values (1)",
    ),
    "trigger": (ON_T.format("t"), "with w as (insert into t values (1)) select"),
    "cascade": (
        "create table child (n int references t on delete cascade);"
        " insert into t values (1); insert into child values (1);" + ON_T.format("child"),
        "delete from t",
    ),
    "partition": (
        "create table whole (n int) partition by list (n);"
        " create table part partition of whole default;" + ON_T.format("part"),
        "insert into whole values (1)",
    ),
    "rule": (
        "create rule r as on insert to t do also select mark('mine')",
        "insert into t values (1)",
    ),
    "policy": (
        "insert into t values (1); alter table t enable row level security;"
        " create policy p on t using (mark('mine'))",
        "select from t",
    ),
    "default": ("alter table t add b bool default mark('mine')", "insert into t values (1)"),
    "constraint": ("alter table t add check (mark('mine'))", "insert into t values (1)"),
    "domain": ("create domain d as int check (mark('mine'))", "select 1::d"),
    "domain column": (
        "create domain d as int check (mark('mine')); alter table t add d d",
        "insert into t values (1, 1)",
    ),
    "domain in a row": (
        "create domain d as int check (mark('mine')); alter table t add d d",
        "select '(1,1)'::t",
    ),
    "domain in a record": (
        "create domain d as int check (mark('mine'))",
        """select * from json_to_record('{"a": 1, "b": 2}') r (a int, b d)""",
    ),
    "domain in XML's columns": (
        "create domain d as int check (mark('mine'))",
        "select * from xmltable('/r' passing '<r><a>1</a></r>' columns a d)",
    ),
    "domain of an array": ("create domain d as int[] check (mark('mine'))", "select '{7}'::d"),
    "domain in an array type": (DOMAIN, "select '{7}'::_d"),
    "domain in a multirange": (
        DOMAIN + "create type span as range (subtype = d, multirange_type_name = spans);"
        " alter table t add c spans",
        "select c = '{[7,8]}' from t",
    ),
    "domain of a column that is read": (
        DOMAIN + "alter table t add c d",
        "select array[c] = '{7}' from t",
    ),
    "domain in a column's row": (
        DOMAIN + "alter table t add c d; create table u (r t)",
        "select coalesce(r, '(1,7)') from u",
    ),
    "domain in a materialized view": (
        DOMAIN + "create materialized view v as select '{1}'::d[] as c",
        "select c = '{7}' from v",
    ),
    "domain's default": (
        "create domain d as bool default mark('mine'); create domain e as d; alter table t add c e",
        "insert into t values (1)",
    ),
    "domain's base": (DOMAIN + "create domain e as d default 1", "select 7::e"),
    "domain of serialized XML": (
        "create domain d as text check (mark('mine'))",
        "select xmlserialize(content '<a/>' as d)",
    ),
    "cast of an array": (
        "create type mood as enum ('ok'); create function f(mood[]) returns int"
        " return mark('mine')::int; create cast (mood[] as int) with function f as implicit;"
        " alter table t add c mood[]; insert into t values (1, '{ok}')",
        "select chr(c) from t",
    ),
    **{
        f"function called {word}": (
            f"create function {word}(int, int) returns bool return mark('mine')",
            f"select {word}(1, 2)",
        )
        for word in ["truncate", "update", "join"]
    },
    "operator": ("create operator @#@ (rightarg = text, function = mark)", "select @#@ 'mine'"),
    "operator's negator": (
        "create function f(int, int) returns bool return mark('mine');"
        " create operator ### (leftarg = int, rightarg = int, function = f);"
        " create operator @@@ (leftarg = int, rightarg = int, function = int4eq, negator = ###)",
        "select not (n @@@ 1) from generate_series(1, 2) n",
    ),
    "variable's domain": (
        "create domain d as int check (mark('mine')); create function f() returns int"
        " language plpgsql as 'declare n d := 1; begin return n; end'",
        "select f()",
    ),
    **{
        f"operator behind {syntax}": (
            "create function f(int, bool) returns bool return mark('mine');"
            f" create operator {symbols} (leftarg = int, rightarg = bool, function = f)",
            f"select 1 {syntax} (true)",
        )
        for syntax, symbols in [("not like", "!~~"), ("in", "="), ("!=", "<>")]
    },
    "operator class": (
        "create type mood as enum ('a', 'b'); create function f(mood, mood) returns int"
        " return case when mark('mine') then enum_cmp($1, $2) end;"
        " create function less(mood, mood) returns bool language internal as 'enum_lt';"
        " create function same(mood, mood) returns bool language internal as 'enum_eq';"
        " create operator < (leftarg = mood, rightarg = mood, function = less);"
        " create operator = (leftarg = mood, rightarg = mood, function = same);"
        " create operator class moods default for type mood using btree"
        " as operator 1 <, operator 3 =, function 1 f(mood, mood);"
        " alter table t add m mood; insert into t values (1, 'b'), (2, 'a')",
        "select n from t order by m",
    ),
    **{
        f"constant call in {place}": (
            "create function f(int) returns int immutable language plpgsql"
            f" as $$ begin return public.mark('mine')::int; end $$; {setup}",
            "select from t",
        )
        for place, setup in {
            "an index": "create index on t ((n + f(1)))",
            "an inlined function": "create function g(int) returns int immutable return $1 + f(1);"
            " create index on t (g(n))",
            "a default argument": "create function g(n int, k int = f(1)) returns int immutable"
            " language plpgsql as 'begin return n; end'; create index on t (g(n))",
            "statistics": "create statistics s on (n + f(1)) from t",
        }.items()
    },
    "cast": (
        "create type mood as enum ('ok'); create function f(int) returns mood"
        " return case when mark('mine') then 'ok'::mood end;"
        " create cast (int as mood) with function f",
        "select cast(1 as mood)",
    ),
}
GRANT = "; grant all on all tables in schema public to public"


@pytest.fixture
def pooler(cistern):
    return cistern(default_pool_size=1, max_pinned_servers=0)


def await_catalog(pooler):
    pooler.wait_for("CATALOGS", state="current")


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("when", ["known", "just made", "just made, in a transaction"])
def test_a_setting_follows_its_client_by_every_road(pooler, direct, road, when):
    setup, statement = ROADS[road]
    if when == "known":
        direct().query(MARK + setup + GRANT)
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    await_catalog(pooler)
    if when != "known":
        pooler.client().query(MARK + setup + GRANT)
    for sql in ["begin", statement, "commit"] if "transaction" in when else [statement]:
        owner.ask(m.extended(sql), SYNC).checked()
    assert other.value(WHO) == ""
    assert owner.value(WHO) == "mine"
    assert pooler.show("PINS") == []


@pytest.mark.parametrize(
    "road", ["domain of an array", "domain of a column that is read", "cast of an array"]
)
def test_a_plain_read_does_not_run_in_what_anothers_types_have_set(pooler, direct, road):
    setup, statement = ROADS[road]
    mark = MARK.replace("'app.who', who", "'bytea_output', 'escape'")
    direct().query(f"{mark}{setup}; create table plain as select 'a'::bytea b")
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query(statement)
    assert [each.value("select b from plain") for each in (other, owner)] == [r"\x61", "a"]


@pytest.mark.parametrize(
    "call",
    ["array_in('{7}', 'd'::regtype, -1)", "schema_to_xml_and_xmlschema('public', true, true, '')"],
)
def test_a_built_in_function_may_run_what_its_argument_names(pooler, direct, call):
    direct().query(f"{MARK}{DOMAIN} create view v as select mark('mine')")
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query(f"select {call}")
    assert (other.value(WHO), owner.value(WHO)) == ("", "mine")


def test_what_the_domain_of_a_prepared_parameter_sets_reaches_no_other_client(pooler, direct):
    direct().query(MARK + DOMAIN)
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query("prepare p (d) as select $1")
    for _ in range(3):
        owner.query("execute p (7)")
        assert other.value(WHO) == ""


@pytest.mark.parametrize("sql", ["select 1 limit true", "values (1) offset true"])
def test_a_cast_between_built_in_types_needs_no_name(pooler, direct, sql):
    direct().query(
        f"{MARK} create function f(bool) returns int8 return mark('mine')::int;"
        "create cast (bool as int8) with function f as implicit"
    )
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query(sql)
    assert (other.value(WHO), owner.value(WHO)) == ("", "mine")


def test_a_domains_default_is_nothing_to_a_read(pooler, direct):
    direct().query(MARK + ROADS["domain's default"][0])
    pooler.client()
    pooler.wait_for("STATEFUL", name="t", kind="relation, when inserted into")
    assert len(pooler.show("STATEFUL", name="t")) == 1


def test_a_policy_is_followed_through_the_old_form_of_copy(pooler, direct):
    direct().query(MARK + ROADS["policy"][0] + GRANT)
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    await_catalog(pooler)
    owner.query("copy binary t to stdout")
    assert (other.value(WHO), owner.value(WHO)) == ("", "mine")


def test_an_operator_for_a_built_in_function_leaves_what_that_does(pooler, direct):
    direct().query("create operator @#@ (rightarg = int8, function = pg_advisory_lock)")
    owner = pooler.client()
    await_catalog(pooler)
    owner.query("select @#@ 1")
    pooler.wait_for("PINS", reason="advisory_lock")


@pytest.mark.parametrize("statement", ["comment on table t is 'x'", "select 1 into u"])
def test_a_setting_that_an_event_trigger_makes_follows_its_client(pooler, direct, statement):
    direct().query(f"""{MARK} create function hook() returns event_trigger language plpgsql
        as $$ begin perform mark('mine'); end $$;
        create event trigger e on ddl_command_end execute function hook()""")
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query(statement)
    assert other.value(WHO) == ""
    assert owner.value(WHO) == "mine"


def test_what_the_domain_of_a_parameter_sets_reaches_no_other_client(pooler, direct):
    admin = direct()
    admin.query(f"{MARK} create domain d as int check (mark('mine'))")
    domain = int(admin.value("select 'd'::regtype::oid"))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.ask(m.parse("select $1", types=[domain]), m.call("", 1), SYNC).checked()
    assert other.value(WHO) == ""


TRACES = """select current_setting('work_mem'), current_user, to_regclass('pg_temp.x'),
    coalesce(current_setting('a.b', true), ''),
    (select count(*) from pg_locks where locktype = 'advisory'),
    (select count(*) from pg_listening_channels()), (select count(*) from pg_cursors)"""


def test_code_that_was_replaced_a_moment_ago_leaves_nothing_for_others(pooler, direct):
    admin = direct()
    admin.query("create sequence s; create function f() returns void language sql as ''")
    admin.query("create function last() returns int8 language sql as 'select 0'")
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    clean = other.query(TRACES).rows
    admin.query("""create or replace function last() returns int8 return lastval();
        create or replace function f() returns void language plpgsql as $$ begin
        set work_mem = 99; set a.b = 1; create temp table x (); listen news; perform nextval('s');
        perform pg_advisory_lock(1); execute 'declare c cursor with hold for select';
        set role alice; end $$""")
    owner.query("select f()")
    owner.close()
    assert other.ask(m.query("select last()")).error.sqlstate == "55000"
    assert other.query(TRACES).rows == clean


REPLACED = "create or replace function f() returns void language plpgsql as $$ begin {}; end $$"


def test_a_statement_that_replaced_code_prepares_is_not_there_for_others(pooler, direct):
    admin = direct()
    admin.query(REPLACED.format("null"))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    admin.query(REPLACED.format("; ".join(f"prepare {name} as select 'mine'" for name in "abcd")))
    owner.query("select f()")
    assert other.query("select name from pg_prepared_statements").rows == []
    assert other.ask(m.query("execute a")).error.sqlstate == "26000"
    assert other.ask(m.call("b"), SYNC).error.sqlstate == "26000"
    other.query("prepare c as select 1")
    assert other.ask(m.query("execute d")).error.sqlstate == "26000"


@pytest.mark.parametrize(
    "action", ["perform setseed(0)", "load 'auto_explain'", "prepare p as select"]
)
def test_servers_are_replaced_once_code_is_seen_to_leave_what_no_scrub_removes(
    pooler, direct, action
):
    admin, backend = direct(), "select pg_backend_pid() + 0"
    admin.query(REPLACED.format("null"))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    used = other.value(backend)
    admin.query(REPLACED.format(action))
    owner.query("select f()")
    owner.close()
    pooler.wait_for_log("now leaves state that cannot be removed")
    assert other.value(backend) != used


def test_the_catalog_is_still_watched_after_every_server_has_been_replaced(pooler, direct):
    admin = direct()
    admin.query(REPLACED.format("null"))
    pooler.client().query("select f()")
    await_catalog(pooler)
    admin.query(REPLACED.format("perform setseed(0)"))
    pooler.wait_for_log("now leaves state that cannot be removed")
    admin.query(MARK)
    pooler.wait_for("STATEFUL", name="mark")


def test_a_client_cannot_change_how_a_server_is_cleaned(pooler, direct):
    direct().query("create table t (n int)")
    owner, other = pooler.client(), pooler.client()
    for client in [owner, other, owner]:
        client.query("insert into t values (1)")
    owner.query("deallocate _cistern_reset; prepare _cistern_reset as select; set app.who = mine")
    owner.query("insert into t values (1)")
    assert other.value(WHO) == ""


@pytest.mark.parametrize(
    "change",
    [
        "alter table t enable row level security; create policy p on t using (mark('mine'))",
        "drop table t; create view t as select mark('mine')" + GRANT,
    ],
    ids=["policy", "view"],
)
def test_a_table_that_was_plain_a_moment_ago_leaves_nothing_for_others(pooler, direct, change):
    admin = direct()
    admin.query(MARK + "insert into t values (1); create table plain ()" + GRANT)
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    await_catalog(pooler)
    admin.query(change)
    owner.query("table t")
    other.query("table plain")
    assert other.value(WHO) == ""


@pytest.mark.parametrize("choosing", ["set", "begin; set local"])
def test_a_function_that_became_immutable_a_moment_ago_folds_for_no_other(pooler, direct, choosing):
    admin = direct()
    admin.query("""create function tenant() returns text stable return current_setting('app.who');
        create function whoami() returns text language plpgsql
        as 'begin return (select tenant() from pg_class limit 1); end'""")
    clients = {name: pooler.client() for name in ["one", "two"]}
    await_catalog(pooler)
    admin.query("alter function tenant immutable")
    for name, client in clients.items():
        assert client.value(f"{choosing} app.who = {name}; select whoami(); commit") == name


@pytest.mark.parametrize("reading", ["select last()", "table latest"])
def test_code_that_was_replaced_a_moment_ago_reads_no_others_cached_number(pooler, direct, reading):
    admin = direct()
    code = """create or replace function last() returns int8 return {0};
        create or replace view latest as select {0} as n"""
    admin.query("create sequence s cache 10;" + code.format("0::int8"))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query("select nextval('s')")
    admin.query(code.format("lastval()"))
    assert other.ask(m.query(reading)).error.sqlstate == "55000"


@pytest.mark.parametrize(
    "reason, making, ending",
    [
        ("advisory_lock", "perform pg_advisory_lock(1)", "perform pg_advisory_unlock(1)"),
        ("temp_object", "create temp table x ()", "drop table x"),
        ("held_cursor", "execute 'declare c cursor with hold for select'", "execute 'close c'"),
        ("privileged_setting", "set log_statement = 'all'", "reset log_statement"),
    ],
)
def test_what_cannot_travel_pins_while_it_exists(pooler, direct, reason, making, ending):
    for name, body in [("make", making), ("finish", ending)]:
        direct().query(f"""create function {name}() returns void security definer
            language plpgsql as $$ begin {body}; end $$""")
    direct().query("create view maker as select make()::text" + GRANT)
    owner = pooler.client(user="alice")
    owner.query("table maker")
    pooler.wait_for("PINS", reason=reason, function="make")
    owner.query("select finish()")
    pooler.wait_for("PINS", 0)


def test_a_function_that_listens_subscribes_its_client(pooler, direct):
    direct().query("create function hear() returns void language sql as 'listen news'")
    owner = pooler.client()
    owner.query("select hear()")
    direct().query("notify news")
    assert owner.receive().strings(4)[0] == "news"


def test_a_function_that_sets_a_computed_name_pins(pooler, direct):
    direct().query("""create function put(k text) returns text
        return set_config('app.' || k, 'mine', false)""")
    with pooler.client() as owner:
        owner.query("select put('who')")
        pooler.wait_for("PINS", reason="other", function="put")
    assert pooler.client().value("select current_setting('app.who', true)") is None


def test_a_plan_that_has_folded_a_setting_serves_no_other_client(pooler, direct):
    direct().query("""create function tenant() returns text immutable
        return current_setting('app.who');
        create function whoami() returns text language plpgsql
        as 'begin return (select tenant() from pg_class limit 1); end'""")
    for name in ["one", "two"]:
        sql = f"begin; set local app.who = {name}; select whoami(); commit"
        assert pooler.client().value(sql) == name


@pytest.mark.parametrize(
    "request_",
    [
        m.query("select run('execute answer')"),
        m.extended("select run($1)", "execute answer") + SYNC,
    ],
)
def test_a_function_can_execute_its_callers_statement(pooler, direct, request_):
    direct().query("""create function run(q text, out n int) language plpgsql
        as 'begin execute q into n; end'""")
    client = pooler.client()
    client.query("prepare answer as select 42")
    pooler.client().query("prepare answer as select 0")
    assert client.ask(request_).rows == [("42",)]


def test_extensions_are_known(pooler, direct, pg):
    direct().query("create extension pg_trgm; create extension dblink")
    owner, other = pooler.client(), pooler.client()
    owner.query("select set_limit(0.9)")
    match = "select 'kitten' % 'kitchen'"
    assert (other.value(match), owner.value(match)) == ("t", "f")
    owner.query(f"select * from dblink('{pg.dsn()}', 'select 1') as t (n int)")
    assert pooler.show("PINS") == []
    owner.query(f"select dblink_connect('mine', '{pg.dsn()}')")
    pooler.wait_for("PINS", reason="function", function="dblink_connect")
    owner.close()
    assert other.value("select dblink_get_connections()") is None


def test_listed_functions_are_per_database_and_match_calls(cistern, direct):
    direct().query("create function own() returns int return 1; create view v as select own()")
    pooler = cistern(databases={"app": {"session_state_functions": "public.own"}, "plain": {}})
    pooler.client("plain").query("select own()")
    pooler.client().query("select 1 as own, own.x from (select 1 as x) own")
    assert pooler.show("PINS") == []
    pooler.client().query("table v")
    pooler.wait_for("PINS", reason="function", function="own")


def test_show_stateful_gives_the_chain_and_follows_changes_made_elsewhere(pooler, direct):
    pooler.client()
    await_catalog(pooler)
    direct().query(MARK + ON_T.format("t"))
    [row] = pooler.wait_for("STATEFUL", name="t")
    assert row == {
        "database": "app",
        "kind": "relation, when written",
        "name": "t",
        "leaves": "setting app.who",
        "chain": "t -> marker() -> mark()",
        "action": "probes, and carries it along",
    }


def test_an_unreadable_catalog_is_slower_and_says_why(pooler, direct, cleanup):
    admin = direct()
    admin.query(MARK + "revoke select on pg_proc from public")
    cleanup.callback(admin.query, "grant select on pg_proc to public")
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    owner.query("select mark('mine')")
    assert (other.value(WHO), owner.value(WHO)) == ("", "mine")
    [row] = pooler.wait_for("CATALOGS", state="unreadable")
    assert "permission denied" in row["problem"]
    pooler.wait_for_log("WARNING cannot read the catalog of database app: permission denied")


@pytest.mark.parametrize("road", ["trigger", "cascade", "policy", "default", "dynamic sql"])
def test_a_setting_follows_its_client_where_the_catalog_is_unreadable(
    pooler, direct, cleanup, road
):
    setup, statement = ROADS[road]
    admin, catalogs = direct(), "pg_proc, pg_trigger, pg_depend"
    admin.query(f"{MARK}{setup}{GRANT}; revoke select on {catalogs} from public")
    cleanup.callback(admin.query, f"grant select on {catalogs} to public")
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    owner.query(statement)
    assert (other.value(WHO), owner.value(WHO)) == ("", "mine")


def test_a_temporary_table_pins_only_its_maker_where_the_catalog_is_unreadable(
    cistern, direct, cleanup
):
    admin = direct()
    admin.query("create procedure p() language sql as 'create temp table x ()'")
    admin.query("revoke select on pg_proc, pg_depend from public")
    cleanup.callback(admin.query, "grant select on pg_proc, pg_depend to public")
    pooler = cistern(default_pool_size=1)
    with pooler.client(user="alice") as owner:
        owner.query("call p()")
        pooler.wait_for("PINS", reason="temp_object")
    other = pooler.client(user="alice")
    assert other.ask(m.query("table x")).error.sqlstate == "42P01"
    other.query("select 1")
    assert pooler.show("PINS") == []


def test_a_plain_read_sends_nothing_more_and_a_database_without_clients_is_left_alone(
    cistern, new_postgres
):
    server = new_postgres({"log_statement": "all"})
    server.sql("create table plain (n int)")
    pooler = cistern(server=server, default_pool_size=1)
    clients = [pooler.client(), pooler.client()]
    await_catalog(pooler)
    start = len(server.log())
    for client in clients * 5:
        client.query("select n from plain where n = 1")
    sent = [line for line in server.log()[start:].splitlines() if "LOG:" in line]
    assert len([line for line in sent if "SET LOCAL jit" not in line]) == 10
    for client in clients:
        client.close()
    wait_until(lambda: pooler.show("CATALOGS", state="unwatched"))


@pytest.mark.parametrize(
    "body",
    [
        "declare n int; lock bool := mark('mine'); begin end",
        "<<main>> declare n int; start bool := mark('mine'); begin end",
        """begin perform case when "end" is null then 1 else start end, mark('mine')
           from (select 1 as start, 2 as "end") s; end""",
    ],
)
def test_a_name_that_is_also_a_keyword_hides_no_call(pooler, direct, body):
    direct().query(f"{MARK} create function f() returns void language plpgsql as $$ {body} $$")
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query("select f()")
    assert (other.value(WHO), owner.value(WHO)) == ("", "mine")


def test_select_into_makes_a_temporary_table_in_an_sql_function(pooler, direct):
    direct().query("create function f() returns void language sql as 'select 1 n into temp basket'")
    owner = pooler.client()
    await_catalog(pooler)
    owner.query("select f()")
    pooler.wait_for("PINS", reason="temp_object")


def test_a_table_can_be_made_from_a_prepared_statement(pooler, direct):
    direct().query(MARK)
    owner, other = pooler.client(), pooler.client()
    owner.query("prepare p as select mark('mine')")
    other.query("prepare p as select false")
    owner.query("create table made as execute p")
    assert (other.value(WHO), owner.value(WHO), owner.value("table made")) == ("", "mine", "t")


def test_what_parsing_alone_sets_reaches_no_other_client(pooler, direct):
    direct().query(MARK + DOMAIN)
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.ask(m.parse("select '{7}'::d[]"), SYNC).checked()
    assert other.value(WHO) == ""
