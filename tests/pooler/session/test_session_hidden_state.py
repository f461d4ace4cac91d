"""State that code in the database makes follows its client, and reaches no other."""

import pytest

from harness import messages as m
from harness.messages import SYNC
from hidden_state import DOMAIN, GRANT, MARK, ROADS, WHO, await_catalog


@pytest.fixture
def pooler(cistern):
    return cistern(default_pool_size=1, max_pinned_servers=0)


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
