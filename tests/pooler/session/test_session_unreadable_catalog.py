"""Where a role may not read the catalog's tables, what else it can see tells what code does."""

import pytest

from scripted import by, compare, plpgsql

WHO = "select current_setting('app.who', true)"
BASE = """create schema s1; grant usage on schema s1 to public;
    create table t (n int); insert into t values (7); grant all on t to public;"""
DBLINK = """create extension dblink schema s1;
    grant execute on function s1.dblink_connect_u(text, text) to public;"""
CONNECT = "s1.dblink_connect_u('mine', 'DSN')"
USE = "select * from s1.dblink('mine', 'select 1') as t (n int)"
INSERT = "insert into t values (1)"


def procedure(head, body, options=""):
    return plpgsql(f"{head} returns void {options}", f"begin {body}; end")


def trigger(body, arguments=""):
    function = plpgsql("s1.hook() returns trigger", f"begin {body}; return new; end")
    return f"{function} create trigger h before insert on t execute function s1.hook({arguments});"


@pytest.fixture
def revoke(direct, cleanup):
    def revoke(what):
        admin = direct()
        admin.query(f"revoke {what} from public")
        cleanup.callback(admin.query, f"grant {what} to public")

    return revoke


@pytest.fixture
def play(cistern, direct, pg, revoke):
    def play(setup, steps, table="pg_proc", busy=True):
        revoke(f"select on {table}")
        setup = (BASE + setup).replace("DSN", pg.dsn())
        steps = [(who, sql.replace("DSN", pg.dsn())) for who, sql in steps]
        return compare(cistern, direct, setup, steps, "alice", busy, catalog="unreadable")

    return play


OPEN = procedure("s1.open_link()", f"perform {CONNECT}")
LINKS = {
    "call": ("", f"select {CONNECT}"),
    "function": (OPEN, "select s1.open_link()"),
    "hidden function": (
        "revoke execute on function s1.dblink_connect_u(text, text) from public;"
        + procedure("f()", f"perform {CONNECT}", "security definer"),
        "select f()",
    ),
    "another name": (
        """create function link(text, text) returns text language c strict security definer
            as '$libdir/dblink', 'dblink_connect';""",
        "select link('mine', 'DSN')",
    ),
    "default": (procedure(f"f(x text default {CONNECT})", "null"), "select f()"),
    "view": (f"create view s1.v as select {CONNECT}; grant all on s1.v to public;", "table s1.v"),
    "rule": (f"create rule r as on insert to t do also select {CONNECT};", INSERT),
    "trigger": (trigger(f"perform {CONNECT}"), INSERT),
    "trigger's argument": (
        OPEN + trigger("execute format('select s1.%I()', tg_argv[0])", "'open_link'"),
        INSERT,
    ),
}


@pytest.mark.parametrize("road", LINKS)
def test_a_dblink_connection_stays_with_its_client(play, road):
    setup, sql = LINKS[road]
    play(DBLINK + setup, by("a", sql) + by("b", USE) + by("a", USE))


@pytest.mark.parametrize("table", ["pg_proc", "pg_trigger"])
def test_an_extensions_flag_stays_with_its_client(play, table):
    steps = by("a", "select isn_weak(true)") + by("b", "select isn_weak()")
    play("create extension isn;", steps, table, busy=False)


def test_it_does_so_without_the_views_too(play, revoke):
    revoke("usage on schema information_schema")
    revoke("select on pg_policies, pg_rules, pg_views")
    play(DBLINK, by("a", f"select {CONNECT}") + by("b", USE) + by("a", USE))


@pytest.mark.parametrize("name", ["put", "s1.put"])
def test_an_overloaded_function_is_read(play, name):
    setup = procedure(f"{name}(k text)", "perform set_config('app.' || k, 'a', false)")
    setup += procedure(f"{name}(k int)", "null") + "create aggregate total(int) "
    setup += "(sfunc = int4pl, stype = int);"
    play(setup, by("a", f"select {name}('who'), total(1)", WHO))


@pytest.mark.parametrize(
    "table", ["pg_rewrite", "pg_class", "pg_depend", "pg_policy", "pg_proc, pg_trigger, pg_rewrite"]
)
def test_a_function_that_reads_a_table_keeps_its_setting(play, table):
    setup = procedure("login()", "perform set_config('app.who', n::text, false) from t")
    play(setup, by("a", "select login()", WHO, "select login() from t", WHO), table)


def test_a_policy_finds_a_setting_undefined(play):
    setup = """alter table t enable row level security;
        create policy p on t using (n = current_setting('app.who', true)::int);"""
    play(setup, by("b", "begin; set local app.who = 7; commit") + by("a", "table t"))


def test_a_function_that_only_has_the_name_of_an_extensions_pins_nobody(play):
    setup = procedure("set_user(v text)", "perform set_config('app.who', v, false)")
    pooler = play(setup, by("a", "select set_user('a')", WHO))
    assert pooler.show("PIN_COUNTS", reason="function")[0]["total_count"] == 0


def test_nor_does_a_hidden_one_whose_name_begins_so(play):
    setup = procedure("s1.set_user_context()", "perform set_config('app.who', 'a', true)")
    setup += "revoke execute on function s1.set_user_context from public;"
    setup += procedure("login()", "perform s1.set_user_context()", "security definer")
    pooler = play(setup, by("a", "select login()"))
    assert pooler.show("PIN_COUNTS", reason="function")[0]["total_count"] == 0


def test_what_a_lock_has_hidden_is_looked_up_again(cistern, direct, revoke):
    revoke("select on pg_proc")
    admin = direct()
    admin.query(BASE + procedure("seed()", "perform setseed(0.5)"))
    admin.query("create rule r as on insert to t do also select seed()")
    admin.query("create table s1.t (n int); create policy p on s1.t using (n = 1)")
    pooler = cistern(default_pool_size=1)
    client = pooler.client(user="alice")
    pooler.wait_for("CATALOGS", state="unreadable")
    admin.query("begin; lock s1.t")
    client.query("select n from t")
    admin.query("rollback; drop schema s1 cascade")
    client.query("insert into t values (1)")
    pooler.wait_for("PINS", reason="other")


def test_a_lock_on_another_schemas_table_hides_no_function(cistern, direct, revoke):
    revoke("select on pg_proc")
    admin = direct()
    admin.query(BASE + procedure("put(k text)", "perform set_config('app.' || k, 'a', false)"))
    admin.query("create table s1.t (n int); create policy p on s1.t using (n = 1)")
    pooler = cistern(default_pool_size=1)
    client = pooler.client(user="alice")
    pooler.wait_for("CATALOGS", state="unreadable")
    admin.query("begin; lock s1.t")
    client.query("select put('who') from t")
    admin.query("rollback; drop schema s1 cascade")
    pooler.wait_for("PINS", reason="other")
