"""Flaws that PgBouncer has had to mend, tried on Cistern.

Two more have their tests elsewhere: a client's search_path reaching auth_query, in
test_auth_query.py, and console commands without a privilege check, in test_console_commands.py.
"""

import base64

import pytest

from harness import messages as m
from harness.client import ServerError, md5_secret, scram_secret
from harness.stand_in import read_opening

SCRAM_FIRST = m.sasl_initial_response(b"n,,n=,r=abc")
HUGE = [2**31 - 1, 2**31 - 5, -(2**31), -1, -5]


def challenged(pooler, user="alice"):
    client = pooler.dial()
    client.send(m.startup({"user": user, "database": "app"}))
    client.reply("R")
    return client


@pytest.fixture
def by_scram(cistern):
    """It must still serve a client afterwards."""
    pooler = cistern(auth_type="scram-sha-256", passwords={"alice": "sesame"}, default_pool_size=1)
    yield pooler
    assert pooler.client("app", "alice", "sesame").value("select current_user") == "alice"


@pytest.fixture
def behind(cistern, stand_in):
    """Starts a pooler whose server answers each of its messages with the next of these."""

    def start(*answers):
        def serve(connection):
            heard = read_opening(connection)
            for answer in answers:
                connection.sendall(answer(heard) if callable(answer) else answer)
                heard = connection.recv(1000)

        return cistern(
            databases={"app": {"port": stand_in(serve).port}},
            passwords={"alice": "sesame"},
            server_tls_sslmode="disable",
        )

    return start


@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_a_role_with_no_password_or_an_expired_one_cannot_log_in(
    cistern, direct, cleanup, auth_type
):
    admin = direct()
    admin.query("create user lapsed password 'sesame'; create user bare")
    cleanup.callback(admin.query, "drop user lapsed, bare")
    pooler = cistern(auth_type=auth_type, auth_user="postgres", databases={"app": {"user": "bob"}})
    assert pooler.client("app", "lapsed", "sesame").value("select 1") == "1"
    admin.query("alter user lapsed valid until '2001-01-01'")
    for user in ("lapsed", "bare"):
        for password in ("sesame", "", "NULL", md5_secret(user, "")):
            with pytest.raises(ServerError, match="authentication failed"):
                pooler.client("app", user, password)


@pytest.mark.parametrize("tracking", ["on", "off"])
@pytest.mark.parametrize(
    "second",
    [
        pytest.param(m.query(f"select '{'x' * 300_000}'"), id="Query"),
        pytest.param(m.parse("select $1::text") + m.bind("", ["x" * 300_000]), id="Bind"),
        pytest.param(m.copy_data(b"x" * 300_000), id="stray CopyData"),
    ],
)
def test_a_server_is_not_given_away_in_the_middle_of_a_message(cistern, gate, tracking, second):
    pooler = cistern(default_pool_size=1, session_tracking=tracking)
    slow, other = pooler.client(), pooler.client()
    slow.send(m.query(gate.sql), second[:-1000])
    gate.wait_for()
    other.begin("select 'other'")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    gate.open()
    slow.reply().checked()
    other.silent()  # Time in which a server that was wrongly freed would get its query.
    slow.send(second[-1000:], m.SYNC)
    slow.reply().checked()
    assert other.reply().checked().rows == [("other",)]


@pytest.mark.parametrize("said", [b"", SCRAM_FIRST], ids=["at once", "after the first message"])
def test_a_second_startup_packet_during_scram_ends_the_login(by_scram, said):
    client = challenged(by_scram)
    client.send(said, m.startup({"user": "postgres", "database": "app"}))
    reply = client.last_words()
    assert (reply.kinds, reply.error.sqlstate) == ("RE" if said else "E", "08P01")


def test_a_replication_login_meets_its_own_rule_among_ldap_rules(new_pooler, stand_in):
    directory = stand_in(lambda connection: connection.close())
    ldap = f'ldap ldapserver={directory.host} ldapport={directory.port} ldapprefix="uid="'
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba.conf", passwords={"alice": "sesame"})
    pooler.write_file(
        "hba.conf",
        f"host all alice all {ldap}\nhost replication alice all scram-sha-256\n"
        f"host all postgres all trust\nhost replication postgres all {ldap}\n"
        f"host all bob all {ldap}\n",
    )
    pooler.start()

    def first_answer(user, replication):
        client = pooler.dial()
        client.send(m.startup({"user": user, "database": "app", "replication": replication}))
        answer = client.receive()
        return {0: "trust", 3: "ldap", 10: "scram"}[answer.body[3]] if answer.kind == "R" else None

    assert {
        user: [first_answer(user, kind) for kind in ("false", "database", "true")]
        for user in ("alice", "postgres", "bob")
    } == {
        "alice": ["ldap", "ldap", "scram"],
        "postgres": ["trust", "trust", "ldap"],
        "bob": ["ldap", "ldap", None],
    }


@pytest.mark.parametrize("ignored", ["extra_float_digits", "options"])
def test_options_without_a_name_get_an_answer(cistern, ignored):
    pooler = cistern(ignore_startup_parameters=ignored)
    for options in ["-c=", "-c =", "-c", "--", "--=", "-c=x -c=y", "-c \\"]:
        if ignored == "options":
            assert pooler.client(options=options).value("select 1") == "1"
        else:
            with pytest.raises(ServerError, match="unsupported options"):
                pooler.client(options=options)


def test_huge_lengths_in_a_login_are_refused(by_scram):
    for length in map(m.int32, HUGE):
        attempts = [
            (by_scram.dial(), length + m.int32(m.PROTOCOL_3_0)),
            (challenged(by_scram), b"p" + length),
            (challenged(by_scram), m.message("p", m.text("SCRAM-SHA-256") + length + b"n,,")),
        ]
        for client, said in attempts:
            client.send(said)
            assert client.last_words().error.sqlstate == "08P01"


def test_huge_lengths_in_a_request_are_refused(by_scram):
    for length in map(m.int32, HUGE[:3]):
        bind = m.message("B", b"\0\0" + m.int16(0) + m.int16(1) + length + b"x")
        with by_scram.client("app", "alice", "sesame") as client:
            client.send(m.parse("select $1::text"), bind, m.SYNC)
            assert client.reply("E").error
    for kind in "QPBDCEdF":
        client = by_scram.client("app", "alice", "sesame")
        client.send(kind.encode() + m.int32(-1) + b"\0" * 8)
        assert client.last_words().error.sqlstate == "08P01"


@pytest.mark.parametrize("length", HUGE)
def test_a_huge_length_from_a_server_ends_its_login(behind, length):
    pooler = behind(b"R" + m.int32(length))
    pooler.dial().send(m.startup({"user": "alice", "database": "app"}))
    pooler.wait_for_log("invalid message from the server")


@pytest.mark.parametrize("final", ["c=biws,p={}", "c=biws,r=,p={}", "p={}", "c=biws", ",", ""])
def test_a_final_scram_message_without_a_nonce_is_refused(by_scram, final):
    client = challenged(by_scram)
    proof = base64.b64encode(bytes(32)).decode()
    client.send(SCRAM_FIRST, m.message("p", final.format(proof).encode()))
    reply = client.last_words()
    assert (reply.kinds, reply.error.sqlstate) == ("RE", "08P01")


@pytest.mark.parametrize(
    "rest, cause",
    [
        (b"x,s=c2FsdA==,i=10000001", "too many SCRAM iterations"),
        (b"x,s=c2FsdA==,i=2147483647", "too many SCRAM iterations"),
        (b"x,s=c2FsdA==,i=4294967297", "malformed"),
        (b"x,s=c2FsdA==,i=-1", "malformed"),
        (b"x,i=1", "malformed"),
    ],
)
def test_a_servers_bad_scram_challenge_is_refused(behind, rest, cause):
    pooler = behind(
        m.message("R", m.int32(10) + m.text("SCRAM-SHA-256") + b"\0"),
        lambda first: m.message("R", m.int32(11) + b"r=" + first.split(b",r=")[1] + rest),
    )
    with pytest.raises(ServerError, match=cause):
        pooler.client("app", "alice")


def test_a_stored_secret_cannot_demand_unbounded_iterations(cistern):
    secret = scram_secret("sesame").replace("$4096:", "$2147483647:")
    pooler = cistern(auth_type="plain", passwords={"alice": secret})
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("app", "alice", "sesame")
    pooler.wait_for_log("more than 10000000 iterations")


def test_a_servers_error_without_a_sqlstate_reaches_the_client(behind):
    pooler = behind(m.message("E", b"SFATAL\0Mno code\0\0"))
    with pytest.raises(ServerError, match="no code") as refusal:
        pooler.client("app", "alice")
    assert refusal.value.sqlstate == "08P01"
