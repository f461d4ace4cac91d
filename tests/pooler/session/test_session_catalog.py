"""What the pooler reads of the catalog, what that costs, and how it does without."""

import pytest

from harness import messages as m
from harness.system import wait_until
from hidden_state import GRANT, MARK, ON_T, ROADS, WHO, await_catalog
from scripted import by, compare


@pytest.fixture
def pooler(cistern):
    return cistern(default_pool_size=1, max_pinned_servers=0)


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


ON_INSERT = "create trigger m before insert on {} for each row execute function marker();"
PARTS = """create table p (n int) partition by list (n); create table p1 partition of p default;
    create table p2 partition of p for values in (2); insert into p values (1);"""
INDIRECT_INSERTS = {
    "partition": (PARTS + ON_INSERT.format("p2"), "update p set n = 2"),
    "parent": (PARTS + ON_INSERT.format("p"), "update p set n = 2"),
    "own rule": (
        "create rule r as on delete to t do instead insert into t values (1);",
        "delete from t",
    ),
    "rule": (
        "create table u (); create rule r as on delete to u do instead insert into t values (1);",
        "delete from u",
    ),
    "view": ("create view v as table t;", "insert into v values (1)"),
    "atomic": ("create procedure p() begin atomic insert into t values (1); end;", "call p()"),
    "with": ("", "with i as (insert into t values (1) on conflict do nothing) select"),
}


@pytest.mark.parametrize("road", INDIRECT_INSERTS)
def test_a_trigger_of_inserts_is_followed_however_a_row_gets_in(cistern, direct, road):
    setup, sql = INDIRECT_INSERTS[road]
    compare(cistern, direct, MARK + ON_INSERT.format("t") + setup, by("a", sql, WHO))


def test_a_trigger_of_inserts_does_not_count_for_other_writes(pooler, direct):
    direct().query(MARK + ON_INSERT.format("t"))
    pooler.client()
    [row] = pooler.wait_for("STATEFUL", name="t")
    assert row["kind"] == "relation, when inserted into"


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
    "rest",
    [
        ") returns text return (select current_setting(k) from rows_of_t())",
        ") returns text return current_setting(k) || to_json('(1)'::t)",
        ", r t default row(1)) returns text language sql as 'select current_setting(k)'",
    ],
    ids=["rows", "constant", "default"],
)
def test_it_is_read_while_a_table_whose_rows_a_helper_uses_is_locked(cistern, direct, rest):
    admin = direct()
    admin.query(f"""create table t (n int);
        create function rows_of_t() returns setof t language sql as 'table t';
        create function get(k text{rest}""")
    admin.query("begin; lock t")
    pooler = cistern()
    pooler.client()
    pooler.wait_for("CATALOGS", state="current")
