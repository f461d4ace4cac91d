"""What one client does to a server's session does not reach the next client of a pool of 1."""

import pytest

from harness.messages import query


@pytest.fixture
def pooler(cistern):
    return cistern(default_pool_size=1)


def test_a_partial_datestyle_does_not_take_the_last_clients_field_order(pooler, direct):
    owner = pooler.dial().login("postgres", "app", parameters={"DateStyle": "ISO"})
    pooler.client().query("set datestyle = 'SQL, DMY'")
    read = "select '01/02/2020'::date"
    assert owner.value(read) == direct(DateStyle="ISO").value(read)


@pytest.mark.parametrize("name", ["transaction_ctx.uid", "xml.tenant", "time.tenant"])
def test_a_custom_setting_that_starts_like_a_keyword_is_followed(pooler, name):
    owner, read = pooler.client(), f"select current_setting('{name}', true)"
    owner.query(f"set {name} = 'mine'")
    assert not pooler.client().value(read)
    assert owner.value(read) == "mine"


@pytest.mark.parametrize(
    "sql",
    [
        "with v as (select) update pg_settings set setting = '7MB' where name = 'work_mem'",
        "explain analyze update pg_settings as s set setting = '7MB' where name = 'work_mem'",
        "prepare p as update pg_settings set setting = '7MB' where name = 'work_mem'; execute p",
        "prepare p as select set_config($1, '7MB', false); execute p('work_mem')",
    ],
)
def test_a_setting_that_is_changed_in_a_roundabout_way_is_followed(pooler, sql):
    owner = pooler.client()
    owner.query(sql)
    assert pooler.client().value("show work_mem") != "7MB"
    assert owner.value("show work_mem") == "7MB"


@pytest.mark.parametrize(
    "sql",
    [
        r"select set_config(E'app.\x74enant', 'mine', false)",
        r"select set_config(U&'app.\0074enant', 'mine', false)",
        "select set_config('app.'\n'tenant', 'mine', false)",
        r"""set app.U&"\0074enant" = 'mine'""",
    ],
)
def test_a_setting_whose_name_has_escapes_leaves_with_its_client(pooler, sql):
    read = "select current_setting('app.tenant', true)"
    with pooler.client() as owner:
        owner.query(sql)
        assert owner.value(read) == "mine"
    assert not pooler.client().value(read)


@pytest.mark.parametrize(
    "begin",
    ["begin", "begin read only;", "BEGIN ISOLATION LEVEL REPEATABLE READ", "begin read"],
)
def test_a_begin_after_another_clients_write_is_as_on_a_direct_connection(pooler, direct, begin):
    direct().query("create table t (n int)")
    owner, oracle = (connect(TimeZone="Asia/Tokyo") for connect in (pooler.client, direct))
    pooler.client().query("""insert into t values (1); set standard_conforming_strings = off;
        set default_transaction_isolation = serializable; set client_encoding = sjis""")
    look = """select current_setting('transaction_isolation'), current_setting('timezone'),
        current_setting('transaction_read_only'), current_setting('client_encoding')"""
    for sql in [begin, look, "rollback", look]:
        ours, theirs = owner.ask(query(sql)), oracle.ask(query(sql))
        assert (ours.kinds, ours.rows, ours.status) == (theirs.kinds, theirs.rows, theirs.status)


@pytest.mark.parametrize("name", ["app.token", "search_path", "role"])
def test_the_servers_activity_does_not_show_for_whom_a_client_works(pooler, direct, name):
    pooler.client().query("set work_mem = 99")
    pooler.client(options=f"-c {name}=alice").query("begin")
    open_transactions = "select query from pg_stat_activity where state = 'idle in transaction'"
    assert direct().query(open_transactions).rows == [("begin",)]


def test_select_into_under_a_temporary_search_path_pins(pooler):
    owner = pooler.client()
    owner.query("set search_path = pg_temp, public")
    owner.query("select 1 as n into basket")
    pooler.wait_for("PINS", reason="temp_object")


@pytest.mark.parametrize("sql", ["select setseed(0.5)", "select run('select setseed(0.5)')"])
def test_a_seed_leaves_with_its_client(pooler, direct, sql):
    direct().query(
        "create function run(q text) returns void language plpgsql as 'begin execute q; end'"
    )
    numbers = set()
    for _ in range(2):
        with pooler.client() as owner:
            owner.query(sql)
        numbers.add(pooler.client().value("select random()"))
    assert len(numbers) == 2


def test_an_extensions_setting_can_be_reset_before_its_library_is_loaded(pooler, direct):
    direct().query("create extension pg_trgm")
    owner = pooler.client()
    owner.query("set pg_trgm.similarity_threshold = 0.5")
    owner.query("discard all")
    pooler.client().query("select similarity('a', 'b')")
    assert owner.value("show pg_trgm.similarity_threshold") == "0.3"


@pytest.mark.parametrize(
    "change, read",
    [
        (
            "insert into basket values ('mine'), ('mine'); analyze basket",
            "select (select most_common_vals from pg_stats where tablename = 'basket'"
            " and schemaname::regnamespace = pg_my_temp_schema())",
        ),
        ("comment on table basket is 'mine'", "select obj_description('basket'::regclass)"),
        ("grant all on basket to bob", "select relacl from pg_class where relname = 'basket'"),
    ],
)
def test_a_temporary_table_that_travels_says_nothing_of_anothers(pooler, change, read):
    owner, other = pooler.client(), pooler.client()
    for client in (owner, other):
        client.query("create temp table basket (item text) on commit delete rows")
    owner.query(change)
    assert other.value(read) is None
