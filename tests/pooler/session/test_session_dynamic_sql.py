"""Dynamic SQL whose text, or a name in it, comes from another function or from an argument."""

import pytest

from harness.messages import SYNC, extended
from harness.system import wait_until
from scripted import by, compare, plpgsql

WHO = "select current_setting('app.who', true)"
TABLE = "create table t (n int); grant all on t to public;"


def procedure(head, body, variables=""):
    return plpgsql(f"{head} returns void", f"declare {variables} begin {body}; end")


EXEC = procedure("exec(q text)", "execute q")
JOB = procedure("job(f text)", "execute format('select %I()', f)")
RUN = plpgsql("run(s text, out n int)", "begin execute 'execute ' || s into n; end")
TEXT_OF = plpgsql("text_of(t text) returns text", "begin return format('set app.who = %L', t); end")
PUT = procedure("put(k text default 'who')", "perform set_config('app.' || k, 'a', false)")
IN_TRANSACTION = ["prepare MyPlan as select 1; prepare p(int) as select $1", "begin"]
SCRIPTS = {
    "setting by a helper": (
        procedure("login(t text)", "perform exec('set app.who = ' || quote_literal(t))"),
        ["select login('a')", WHO],
    ),
    "setting in a block": ("", ["do $$ begin perform exec('set app.who = a'); end $$", WHO]),
    "setting by a builder": (
        TEXT_OF + procedure("login(t text)", "execute text_of(t)"),
        ["select login('a')", WHO],
    ),
    "builder as an argument": (TEXT_OF, ["select exec(text_of('a'))", WHO]),
    "computed setting": (PUT, ["select job('put')", WHO]),
    "altered temporary table": (
        procedure(
            "f()",
            "create temp table w (a int) on commit delete rows;"
            " perform exec('alter table w add b int')",
        ),
        ["select f()", "select b from w"],
    ),
    "statement in mixed case": ("", [*IN_TRANSACTION, "select run('MyPlan')", "commit"]),
    "statement with arguments": ("", [*IN_TRANSACTION, "select run('p(4)')", "commit"]),
    "statement in quotes": (
        "",
        ['prepare "My Plan" as select 1', "begin", """select run('"My Plan"')""", "commit"],
    ),
    "bound statement in quotes": (
        "",
        ['prepare "MyPlan" as select 1', extended("select run($1)", '"MyPlan"') + SYNC],
    ),
    "statement that format quotes": (
        plpgsql("f(s text, out n int)", "begin execute format('execute %I', s) into n; end"),
        ['prepare "get-user" as select 1', "begin", "select f('get-user')", "commit"],
    ),
    "statement by concat": (
        plpgsql("g(s text, out n int)", "begin execute concat('execute ', s) into n; end")
        + plpgsql("f() returns int", "begin return g('myplan'); end"),
        [*IN_TRANSACTION, "select f()", "commit"],
    ),
    "statement among many strings": (
        procedure("f()", f"perform 'k' in {tuple(f'k{n}' for n in range(70))}, run('myplan')"),
        [*IN_TRANSACTION, "select f()", "commit"],
    ),
    "setting after a message": (
        procedure(
            "f(k text)",
            "raise debug '%: update it', k; q := format('SET %s = a', k); execute q",
            "q text;",
        ),
        ["select f('app' || '.who')", WHO],
    ),
    "setting by format": (
        procedure("f()", "execute format('select set_config(%L, %L, false)', 'app.who', user)"),
        ["select f()", WHO],
    ),
    "statement in a caller": (
        plpgsql("f() returns int", "begin return run('myplan'); end"),
        [*IN_TRANSACTION, "select f()", "commit"],
    ),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_its_client_keeps_what_it_made(cistern, direct, script):
    setup, requests = SCRIPTS[script]
    compare(cistern, direct, EXEC + JOB + RUN + setup, by("a", *requests), user="alice")


def open_link(pg, name):
    body = f"begin perform dblink_connect({name}'{pg.dsn()}'); end"
    return "create extension dblink;" + plpgsql("open_link() returns void security definer", body)


@pytest.mark.parametrize("name", ["'mine', ", ""], ids=["named", "unnamed"])
@pytest.mark.parametrize(
    "call",
    ["select job('open_link')", "select helped()", "select exec(q) from jobs"],
    ids=["argument", "helper", "table"],
)
def test_a_dblink_connection_reaches_no_other_client(cistern, direct, pg, call, name):
    setup = open_link(pg, name) + procedure("helped()", "perform exec('select open_link()')")
    setup += "create table jobs as select 'select open_link()' q; grant all on jobs to public;"
    steps = by("a", call) + by("b", f"select * from dblink({name}'select 1') as t (n int)")
    compare(cistern, direct, EXEC + JOB + setup, steps, user="alice")


def test_a_dblink_connection_of_connect_query_outlasts_dynamic_sql(cistern, direct, pg):
    direct().query(EXEC + open_link(pg, "'shared', "))
    entry = {"connect_query": "select open_link()"}
    pooler = cistern(databases={"app": entry}, default_pool_size=1)
    pooler.client().query("select exec('select')")
    assert pooler.client().value("select dblink_get_connections()") == "{shared}"


@pytest.mark.parametrize(
    "call",
    [
        "select job('seed')",
        "select seed_by_name()",
        "execute seeding",
        "select half('setseed')",
        "select job(f) from jobs",
    ],
)
def test_a_seed_reaches_no_other_client(cistern, direct, call):
    seeded = direct().query("select setseed(0.5); select random()").rows[-1][0]
    setup = JOB + procedure("seed()", "perform setseed(0.5)")
    setup += procedure("seed_by_name()", "perform job('seed')")
    setup += procedure("half(f text)", "execute 'select ' || f || '(0.5)'")
    setup += "create table jobs as select 'seed' f;"
    steps = by("a", "prepare seeding as select job('seed')", call)
    compare(cistern, direct, setup, steps + by("b", f"select random() = {seeded}"), busy=False)


def hook(body, arguments):
    function = plpgsql("hook() returns trigger", f"begin {body}; return null; end")
    return f"{function} create trigger h after insert on t execute function hook({arguments});"


INSERT = "insert into t values (1)"
STORED_STRINGS = {
    "trigger's name": (hook("perform job(tg_argv[1])", "'é\\', 'put'"), INSERT),
    "trigger's SQL": (hook("execute tg_argv[0]", "'set app.who = a'"), INSERT),
    "default name": (procedure("f(g name default 'put')", "perform job(g)"), "select f()"),
    "default SQL": (procedure("f(q text default 'set app.who = a')", "execute q"), "select f()"),
    "atomic name": ("create procedure p() begin atomic select job('put'); end;", "call p()"),
    "atomic builder": (
        TEXT_OF + "create function q() returns text return text_of('a');",
        "select exec(q())",
    ),
    "atomic SQL": (
        "create function q() returns text return 'set app.who = a';",
        "select exec(q())",
    ),
}


@pytest.mark.parametrize("place", STORED_STRINGS)
def test_a_string_outside_a_functions_source_is_followed(cistern, direct, place):
    setup, sql = STORED_STRINGS[place]
    setup = TABLE + EXEC + JOB + (PUT if "name" in place else "") + setup
    compare(cistern, direct, setup, by("a", sql, WHO), user="alice")


def test_a_name_in_a_caller_is_followed_in_code_that_is_new(cistern):
    pooler = cistern()
    client = pooler.client()
    client.query(JOB + procedure("seed()", "perform setseed(0.5)"))
    client.query(procedure("f()", "perform job('seed')"))
    client.query("select f()")
    pooler.wait_for("PINS", reason="other")


def test_data_that_equals_a_functions_name_pins_nobody(cistern, direct):
    body = "execute format('insert into %I (n) values (length($1))', 't') using word"
    direct().query(TABLE + PUT + procedure("f(word text)", body))
    pooler = cistern()
    client = pooler.client()
    for sql in ["select f('put')", "select"]:
        client.query(sql)
    assert pooler.show("PINS") == []


@pytest.mark.parametrize("name", ["own", "OWN", "public.own"])
def test_a_listed_function_pins_when_its_name_is_an_argument(cistern, direct, name):
    direct().query("create function own() returns int return 1;")
    direct().query(procedure("job(f text)", "execute 'select ' || f || '()'"))
    pooler = cistern(session_state_functions="own")
    pooler.client().ask(extended("select job($1)", name), SYNC).checked()
    pooler.wait_for("PINS", reason="function")


@pytest.mark.parametrize(
    "body",
    [
        "execute format('update %I', 't') || format(' set %I = 1', c)",
        "q := 'SET ' || c || ' = 1'; execute 'update t ' || q",
        "q := 'update t'; q := q || format(' SET %I = 1', c); execute q",
        "execute 'delete from t'; q := 'Load ' || c || ' done'",
        "execute 'delete from t'; perform length(format('Set %s to inactive', c))",
        "execute 'delete from t'; perform where c = 'LOAD' and c like c || '%'",
        "execute 'delete from t'; select concat('Load ', c) into q",
        "execute 'delete from t'; perform note('LOAD ' || c)",
        "execute 'delete from t'; perform note(concat('load ', c, ': ', 1, ' rows'))",
        "execute 'delete from t'; q := note(concat('set ', c, ' to ', 1))",
        "execute 'delete from t'; select concat('Load ', c) into strict q",
        "q := 'SET ' || c || ' = 1'; execute format('update t %s; update t set n = 2', q)",
        "execute format('alter table %I %s', 't', 'set (fillfactor = 70)')",
        "execute format('select set_config(%L, %L, %L)', 'search_path', c, 'false')",
    ],
)
def test_parts_of_harmless_statements_pin_nobody(cistern, direct, body):
    function = procedure("f(c text)", body, "q text;")
    note = plpgsql("note(m text) returns text", "begin raise notice '%', m; return m; end")
    direct().query(f"{TABLE} alter table t owner to alice; {function} {note}")
    pooler = cistern()
    client = pooler.client(user="alice")
    client.query("select f('n')")
    client.query(f"do $$ declare c text := 'n'; q text; begin {body}; end $$")
    client.query("select")
    assert pooler.show("PINS") == []


@pytest.mark.parametrize("in_block", [False, True])
@pytest.mark.parametrize("call", ["perform {}", "select {} into q", "q := {}"])
def test_a_computed_setting_that_a_helper_executes_stays(cistern, direct, call, in_block):
    handed = call.format("exec(format('set %s = a', 'app.' || k))")
    body = f"execute 'select'; {handed}"
    block = f"do $$ declare k text := 'who'; q text; begin {body}; end $$"
    setup = EXEC + procedure("f(k text)", body, "q text;")
    compare(cistern, direct, setup, by("a", block if in_block else "select f('who')", WHO))


@pytest.mark.parametrize(
    "setting",
    ["execute format('set %s = a', 'app.' || k)", "q := 'set app.' || k; execute q || ' = a'"],
)
def test_a_computed_setting_beside_an_update_still_pins(cistern, direct, setting):
    function = procedure("f(k text)", f"execute 'update t set n = 1'; {setting}", "q text;")
    compare(cistern, direct, TABLE + function, by("a", "select f('who')", WHO))


@pytest.mark.parametrize(
    "body",
    [
        "call keep('LOAD ' || quote_literal(library), q); execute q",
        "perform enqueue('LOAD ' || quote_literal(library)); execute (table jobs)",
    ],
    ids=["procedure", "queue"],
)
def test_a_load_that_comes_back_to_its_builder_reaches_no_other_client(cistern, direct, body):
    setup = "create procedure keep(c text, inout q text) language sql as 'select c';"
    setup += "create table jobs (c text);"
    setup += procedure("enqueue(x text)", "insert into jobs values (x)")
    setup += procedure("f(library text)", body, "q text;")
    loaded = "select count(*) > 0 from pg_settings where name like 'auto_explain%'"
    steps = by("a", "select f('auto_explain')") + by("b", loaded) + by("a", loaded)
    compare(cistern, direct, setup, steps)


@pytest.mark.parametrize("function", ["setseed", "gen_random_uuid"])
def test_a_role_that_may_not_reseed_keeps_its_servers(cistern, direct, cleanup, function):
    admin = direct()
    admin.query(f"revoke execute on function pg_catalog.{function} from public")
    cleanup.callback(admin.query, f"grant execute on function pg_catalog.{function} to public")
    pooler = cistern(default_pool_size=1)
    clients = [pooler.client(user="alice") for _ in range(2)]
    pooler.wait_for("CATALOGS", state="current")
    servers = set()
    for client in clients * 4:
        client.query("do $$ begin execute 'select 1'; end $$")
        servers.add(client.value("select pg_backend_pid() + 0"))
    assert len(servers) <= 2


def test_a_table_named_policy_is_not_taken_for_row_security(cistern, direct):
    body = "if n < 0 then create table archive (); end if; insert into policy values (n)"
    direct().query("create table policy (n int);" + procedure("add(n int)", body))
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    client.query("select add(1)")
    assert [row["state"] for row in pooler.show("CATALOGS")] == ["current"]


JOBS = "create table jobs as select 'set app.who = a' q; grant all on jobs to public;"
RUN_JOBS = "select exec(q) from jobs"
WHO_OR_NULL = "nullif(current_setting('app.who', true), '')"
READERS = {
    "function": plpgsql("who() returns text", f"begin return {WHO_OR_NULL}; end"),
    "view": f"create view v as select {WHO_OR_NULL};",
    "policy": TABLE + "alter table t enable row level security;"
    " create policy p on t using (current_setting('App.Who', true) = 'a');",
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "setting", [RUN_JOBS, "do $$ begin execute replace('set app.K = a', 'K', 'who'); end $$"]
)
def test_a_setting_that_code_reads_travels_whatever_text_made_it(cistern, direct, reader, setting):
    who = f"select {WHO_OR_NULL}"
    steps = by("a", setting) + by("b", who) + by("a", who, "reset all", who)
    compare(cistern, direct, EXEC + JOBS + READERS[reader], steps, user="alice")


def test_the_default_of_a_setting_that_code_reads_is_not_replayed(cistern, new_postgres):
    server = new_postgres({"log_statement": "all", "app.who": "hush"})
    server.sql(EXEC + JOBS + READERS["function"])
    pooler = cistern(server=server, default_pool_size=1)
    client, other = pooler.client(), pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    for sql, value in [("select exec('select')", "hush"), (RUN_JOBS, "a")]:
        client.query(sql)
        assert (other.value("select who()"), client.value("select who()")) == ("hush", value)
    assert "hush" not in server.log()


def test_a_role_that_may_not_ask_for_a_default_is_not_pinned(cistern, new_postgres):
    server = new_postgres({"app.who": "hush"})
    server.sql(f"{EXEC} {READERS['function']} revoke execute on function set_config from public")
    server.sql("create role alice login")
    pooler = cistern(server=server, default_pool_size=1)
    client, other = pooler.client(user="alice"), pooler.client(user="alice")
    pooler.wait_for("CATALOGS", state="current")
    client.query("select exec('set app.mine = a')")
    mine = "select nullif(current_setting('app.mine', true), '')"
    assert (other.value(mine), client.value(mine)) == (None, "a")
    assert not any(row["total_count"] for row in pooler.show("PIN_COUNTS"))


@pytest.mark.parametrize("before", ["", "savepoint s; "])
def test_nothing_takes_a_snapshot_before_a_lock(cistern, direct, backends, before):
    admin = direct()
    admin.query("""create table u (n int); create function dynamic() returns void
        language plpgsql as $$ begin execute 'select ' || 1; end $$""")
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    client.query("begin isolation level repeatable read")
    admin.query("begin; insert into u values (1)")
    client.begin(f"{before}lock table u; select count(*), dynamic() from u")
    wait_until(lambda: backends("wait_event = 'relation'"))
    admin.query("commit")
    assert client.reply().rows == [("1", "")]
