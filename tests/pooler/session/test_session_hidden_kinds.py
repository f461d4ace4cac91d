"""Code in the database makes every kind of state: pins, channels, plans and statements."""

import pytest

from harness import messages as m
from harness.messages import SYNC
from hidden_state import GRANT, WHO, await_catalog


@pytest.fixture
def pooler(cistern):
    return cistern(default_pool_size=1, max_pinned_servers=0)


def test_a_client_cannot_change_how_a_server_is_cleaned(pooler, direct):
    direct().query("create table t (n int)")
    owner, other = pooler.client(), pooler.client()
    for client in [owner, other, owner]:
        client.query("insert into t values (1)")
    owner.query("deallocate _cistern_reset; prepare _cistern_reset as select; set app.who = mine")
    owner.query("insert into t values (1)")
    assert other.value(WHO) == ""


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
        owner.query("select put(reverse('ohw'))")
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
    pooler.wait_for("PINS", reason="dblink", function="dblink_connect")
    owner.close()
    assert other.value("select dblink_get_connections()") is None


@pytest.fixture
def far(direct, pg):
    """A foreign table that sets app.actor on the other side, and shows it."""
    admin = direct()
    dbname = admin.value("select current_database()")
    admin.query(f"""
        create schema "Far"; create extension postgres_fdw schema "Far";
        create server there foreign data wrapper postgres_fdw
            options (host '{pg.host}', port '{pg.port}', dbname '{dbname}');
        create user mapping for public server there
            options (user 'postgres', password_required 'false');
        create view near as select current_setting('app.actor', true) as actor;
        create function act() returns trigger language plpgsql as $$
            begin perform set_config('app.actor', new.actor, false); return new; end $$;
        create trigger act instead of insert on near for each row execute function act();
        create foreign table far (actor text) server there options (table_name 'near');
        grant all on far to public""")
    yield
    admin.query('drop schema "Far" cascade')


@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("user", ["postgres", "alice"])
@pytest.mark.parametrize(
    "write",
    [
        "insert into far values ('a')",
        "do $$ begin execute 'insert into f' || 'ar values (''a'')'; end $$",
    ],
)
def test_a_foreign_session_is_not_passed_on(cistern, direct, far, closes, user, write):
    direct().query('grant usage on schema "Far" to public')
    settings = {} if closes else {"close_foreign_connections": 0}
    pooler = cistern(default_pool_size=1, **settings)
    owner, other = pooler.client(user=user), pooler.client(user=user)
    await_catalog(pooler)
    server = owner.backend_pid()
    owner.query(write)
    assert other.value("table far") == (None if closes else "a")
    assert other.backend_pid() == server


def test_a_foreign_session_that_the_role_may_not_end_costs_the_server(cistern, far):
    pooler = cistern(default_pool_size=1)
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    await_catalog(pooler)
    for _ in range(3):
        owner.query("insert into far values ('a')")
        assert other.value("table far") is None


def test_a_link_that_replaced_code_opens_is_not_passed_on(cistern, direct, pg):
    admin = direct()
    admin.query("create extension dblink; create function f() returns text return 'nothing'")
    pooler = cistern(default_pool_size=1)
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    admin.query(f"""create or replace function f() returns text
        return dblink_connect('mine', '{pg.dsn()}')""")
    assert owner.value("select f()") == "OK"
    assert other.value("select dblink_get_connections()") is None


def test_listed_functions_are_per_database_and_match_calls(cistern, direct):
    direct().query("create function own() returns int return 1; create view v as select own()")
    pooler = cistern(databases={"app": {"session_state_functions": "public.own"}, "plain": {}})
    pooler.client("plain").query("select own()")
    pooler.client().query("select 1 as own, own.x from (select 1 as x) own")
    assert pooler.show("PINS") == []
    pooler.client().query("table v")
    pooler.wait_for("PINS", reason="function", function="own")


def test_select_into_makes_a_temporary_table_in_an_sql_function(pooler, direct):
    direct().query("create function f() returns void language sql as 'select 1 n into temp basket'")
    owner = pooler.client()
    await_catalog(pooler)
    owner.query("select f()")
    pooler.wait_for("PINS", reason="temp_object")
