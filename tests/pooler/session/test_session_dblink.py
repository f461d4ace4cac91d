"""A connection of dblink stays with its client, and pins it only while it is open."""

import pytest

from harness.messages import query

LINKS = "select dblink_get_connections()"


@pytest.fixture
def pooler(cistern, direct):
    direct().query("create extension dblink")
    return cistern(default_pool_size=1)


@pytest.mark.parametrize("name", ["'mine'", ""], ids=["named", "unnamed"])
def test_it_pins_until_it_is_closed(pooler, pg, name):
    owner, other = pooler.client(), pooler.client()
    first = name and f"{name}, "
    use = f"select * from dblink({first}'select 1') as t (n int)"
    owner.query(f"select dblink_connect({first}'{pg.dsn()}')")
    pooler.wait_for("PINS", reason="dblink", function="dblink_connect")
    assert other.ask(query(use)).error is not None
    assert owner.value(use) == "1"
    owner.query(f"select dblink_disconnect({name})")
    pooler.wait_for("PINS", 0)


def test_it_outlasts_discard_all_as_on_a_direct_connection(pooler, direct, pg):
    for client in [direct(), pooler.client()]:
        client.query(f"select dblink_connect('mine', '{pg.dsn()}')")
        client.query("discard all")
        assert pooler.client().value(LINKS) is None
        assert client.value(LINKS) == "{mine}"


def test_one_that_a_function_opens_and_closes_keeps_the_server_in_use(pooler, direct, pg):
    direct().query(f"""create function visit(n int) returns void language plpgsql as $$ begin
        perform dblink_connect('mine', '{pg.dsn()}'); perform 1 / n;
        perform dblink_disconnect('mine'); end $$""")
    owner, other, backend = pooler.client(), pooler.client(), "select pg_backend_pid() + 0"
    used = other.value(backend)
    owner.query("select visit(1)")
    assert other.value(backend) == used
    assert owner.ask(query("select visit(0)")).error.sqlstate == "22012"
    assert (other.value(LINKS), owner.value(LINKS)) == (None, "{mine}")


@pytest.mark.parametrize("opening", ["", "begin; "])
def test_a_client_that_leaves_takes_it_along(pooler, pg, opening):
    with pooler.client() as owner:
        owner.query(f"{opening}select dblink_connect('mine', '{pg.dsn()}')")
    assert pooler.client().value(LINKS) is None


def test_a_role_that_may_not_ask_is_pinned_until_discard_all(pooler, direct, pg):
    direct().query(f"""revoke execute on function dblink_get_connections from public;
        create function visit() returns void security definer language plpgsql as $$ begin
        perform dblink_connect('mine', '{pg.dsn()}'); perform dblink_disconnect('mine'); end $$""")
    client = pooler.client(user="alice")
    client.query("select visit()")
    pooler.wait_for("PINS", reason="function", function="dblink_connect")
    client.query("discard all")
    pooler.wait_for("PINS", 0)


def test_other_statements_send_nothing_over_the_unnamed_one(pooler, direct, pg):
    admin, owner = direct(), pooler.client()
    owner.query(f"select dblink_connect('{pg.dsn()}')")
    far = owner.value("select * from dblink('select pg_backend_pid()') as t (n int)")
    last_used = f"select state_change from pg_stat_activity where pid = {far}"
    before = admin.value(last_used)
    owner.query("select pg_sleep(1.2), pg_advisory_unlock_all()")
    owner.query("select 1")
    assert admin.value(last_used) == before
