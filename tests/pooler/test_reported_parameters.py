"""The parameters that the server reports follow their client, with or without session tracking."""

import re

import pytest

from harness.client import ServerError

VALUES = {
    "application_name": "it's \\ mine; --",
    "TimeZone": "Asia/Tokyo",
    "DateStyle": "German, DMY",
    "IntervalStyle": "iso_8601",
    "client_encoding": "LATIN1",
    "standard_conforming_strings": "off",
}


@pytest.fixture(params=["on", "off"], ids=["tracking", "no tracking"])
def one_server(request, cistern):
    return lambda **options: cistern(default_pool_size=1, session_tracking=request.param, **options)


def current(client):
    """The values on the server, which must be those that the client was told."""
    values = {name: client.value(f"show {name}") for name in VALUES}
    assert values == {name: client.parameters[name] for name in VALUES}
    return values


def test_the_greeting_reports_what_the_server_would(one_server, direct):
    pooler = one_server()
    for parameters in ({}, VALUES, {}):
        greeted = pooler.client("app", "alice", **parameters).parameters
        assert direct("alice", **parameters).parameters.items() <= greeted.items()


def test_startup_values_follow_their_client(one_server, direct):
    pooler = one_server()
    particular, plain = pooler.client(**VALUES), pooler.client()
    for _ in range(2):
        assert current(particular) == VALUES
        assert current(plain) == current(direct())


def test_values_that_are_set_follow_their_client(one_server, direct):
    pooler = one_server()
    particular, plain = pooler.client(), pooler.client()
    for name, value in VALUES.items():
        particular.query(f"set {name} = $${value}$$")
    assert current(plain) == current(direct())
    assert current(particular) == VALUES
    pooler.admin("RECONNECT")
    assert current(particular) == VALUES


def test_a_value_that_is_rolled_back_does_not_follow(one_server):
    pooler = one_server()
    client = pooler.client(TimeZone="Asia/Tokyo")
    for sql in ("begin", "set timezone = 'Europe/Oslo'", "rollback"):
        client.query(sql)
    pooler.client().query("select 1")
    assert current(client)["TimeZone"] == "Asia/Tokyo"


def test_a_value_is_reported_as_the_server_spells_it(one_server):
    client = one_server().client(datestyle="iso", timezone="asia/tokyo")
    client.query("select 1")
    assert client.parameters["DateStyle"] == "ISO, MDY"
    assert client.parameters["TimeZone"] == "Asia/Tokyo"


def test_options_may_carry_the_values(one_server):
    client = one_server().client(options=r"-c timezone=Asia/Tokyo --datestyle=German,\ DMY")
    assert (client.value("show timezone"), client.value("show datestyle")) == (
        "Asia/Tokyo",
        "German, DMY",
    )


def test_an_invalid_value_fails_its_client_only(one_server):
    pooler = one_server()
    with pytest.raises(ServerError, match="TimeZone|invalid server parameter"):
        pooler.client(TimeZone="Nowhere/Land").query("select 1")
    assert pooler.client().value("select 1") == "1"


def test_a_database_entry_gives_defaults(one_server):
    entry = {"timezone": "Asia/Tokyo", "datestyle": "German", "client_encoding": "LATIN1"}
    pooler = one_server(databases={"app": {**entry, "application_name": "shop"}})
    expected = {name: VALUES[name] for name in ("TimeZone", "DateStyle", "client_encoding")}
    assert {**expected, "application_name": "shop"}.items() <= current(pooler.client()).items()
    assert pooler.client(TimeZone="Europe/Oslo").value("show timezone") == "Europe/Oslo"


def test_track_extra_parameters(one_server):
    name = "default_transaction_read_only"
    pooler = one_server(track_extra_parameters=name)
    reader, writer = pooler.client(**{name: "on"}), pooler.client()
    assert [client.value(f"show {name}") for client in (reader, writer) * 2] == ["on", "off"] * 2


def test_ignore_startup_parameters_drops_what_it_names(one_server, direct):
    pooler = one_server(ignore_startup_parameters="extra_float_digits, work_mem")
    client = pooler.client(extra_float_digits="-3", options="-c work_mem=77MB")
    for name in ("extra_float_digits", "work_mem"):
        assert client.value(f"show {name}") == direct().value(f"show {name}")


def test_without_tracking_other_startup_parameters_are_refused(cistern):
    pooler = cistern(session_tracking="off")
    with pytest.raises(ServerError, match="unsupported startup parameter: work_mem"):
        pooler.client(work_mem="77MB")
    with pytest.raises(ServerError, match="unsupported startup parameter in options: work_mem"):
        pooler.client(options="-c work_mem=77MB")


def test_application_name_add_host(one_server):
    client = one_server(application_name_add_host=1).client(application_name="shop")
    port = client.socket.getsockname()[1]
    assert re.fullmatch(rf"shop - 127\.0\.0\.1:{port}", client.value("show application_name"))
    client.query("set application_name = 'till'")
    assert client.value("show application_name") == "till"


def test_login_notify_message(cistern):
    client = cistern(login_notify_message="This is a pooler").client()
    notices = client.greeting.of("N") + client.query("select 1").of("N")
    assert [notice.fields()["M"] for notice in notices] == ["This is a pooler"]


@pytest.mark.parametrize("tracking, statements", [("off", "0"), ("on", "1")])
def test_the_greeting_describes_the_pooler(cistern, tracking, statements):
    users = {"bob": {"pool_mode": "session"}}
    pooler = cistern(session_tracking=tracking, max_prepared_statements=0, users=users)
    told = pooler.client().pooler_parameters
    assert told.pop("pgbouncer.version") in pooler.admin("SHOW VERSION")[0]["version"]
    assert told == {
        "pgbouncer.pool_mode": "transaction",
        "pgbouncer.max_prepared_statements": statements,
    }
    assert pooler.client(user="bob").pooler_parameters["pgbouncer.pool_mode"] == "session"


@pytest.mark.parametrize(
    "name, value",
    [
        ("default_transaction_read_only", "on"),
        ("session_authorization", "alice"),
        ("scram_iterations", "5000"),
        ("search_path", "a, b"),
    ],
)
def test_every_writable_parameter_that_is_reported_follows(one_server, direct, name, value):
    usual = direct().parameters.get(name)
    if usual is None:
        pytest.skip("this server does not report it")
    pooler = one_server()
    particular, plain = pooler.client(), pooler.client()
    particular.query(f"set {name} = {value}")
    assert [each.value(f"show {name}") for each in (plain, particular) * 2] == [usual, value] * 2
