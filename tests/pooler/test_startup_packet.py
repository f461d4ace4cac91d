"""Whatever its startup packet holds, a client is the user, in the database, that was checked."""

import random
from collections import Counter

import pytest

from harness import messages as m
from harness.client import Client, ServerError
from harness.postgres import TRUST_ALL, Postgres
from harness.stand_in import read_opening, relay

RULES = """\
host open,cdc    ann,cdc 127.0.0.1/32 trust
host replication cdc     127.0.0.1/32 trust
host all         all     127.0.0.1/32 reject
host replication all     127.0.0.1/32 reject
"""
WHO = """
select session_user, current_user, current_database(), current_setting('is_superuser'),
       current_setting('work_mem'), backend_type
from pg_stat_activity where pid = pg_backend_pid()
"""
FIELDS = {
    "user": ["ann", "cdc", "cdc", "boss", "ANN", "boss ", ""],
    "database": ["open", "open", "cdc", "secret", "OPEN", "open dbname=secret", ""],
    "replication": ["database", "database", "true", "Y", "off", "0", "DATABASE", "o", ""],
    "options": [
        "-c work_mem=7MB",
        "--work-mem=8MB",
        "-c user=boss",
        "--database=secret",
        "-c replication=database",
        "-c role=boss",
        "secret",
        "",
    ],
    "role": ["boss", "none"],
    "session_authorization": ["boss"],
    "work_mem": ["9MB", "wrong"],
    "dbname": ["secret"],
    "_pq_.user": ["boss"],
}


def packet(pairs):
    return m.opening(m.PROTOCOL_3_0, b"".join(m.text(k) + m.text(v) for k, v in pairs) + b"\0")


def random_pairs(chance):
    pairs = [("user", chance.choice(["ann", "cdc", "cdc"])), ("database", "open")]
    if chance.random() < 0.6:
        pairs.append(("replication", chance.choice(["database", "database", "true"])))
    for name in chance.choices(list(FIELDS), [3, 3, 4, 3, 1, 1, 1, 1, 1], k=chance.randint(1, 3)):
        spell = chance.choice([str, str, str, str, str, str.upper, str.title])
        pairs.insert(chance.randint(0, len(pairs)), (spell(name), chance.choice(FIELDS[name])))
    return pairs


def repeats_a_setting(pairs):
    """PostgreSQL then refuses a bad value that a later one replaces. Cistern uses the last."""
    said = " ".join(value if name == "options" else name for name, value in pairs).lower()
    return said.count("role") > 1 or said.count("mem") > 1


def outcome(address, pairs):
    """Who and where a client is after sending these, or that it was refused."""
    with Client(address) as client:
        client.send(packet(pairs))
        try:
            client.reply().checked()
            reply = client.ask(m.query(WHO))
            if reply.error:  # Only a connection for physical replication takes no SQL.
                client.query("IDENTIFY_SYSTEM")
                return "physical", client.parameters["session_authorization"]
            return reply.rows[0]
        except ServerError:
            return "refused"


@pytest.fixture(scope="module")
def servers():
    """One that has the rules itself, and one that trusts the pooler."""
    own = "host postgres postgres 127.0.0.1/32 trust\n"
    with Postgres(hba=own + RULES) as strict, Postgres(hba=TRUST_ALL) as trusting:
        for server in (strict, trusting):
            server.sql("create user ann; create user cdc replication; create user boss superuser")
            for name in ("open", "cdc", "secret"):
                server.sql(f"create database {name}")
        yield strict, trusting


@pytest.fixture
def pooler(new_pooler, servers):
    pooler = new_pooler(
        server=servers[1],
        databases={"*": {}},
        auth_type="hba",
        auth_hba_file="hba.conf",
        passwords={"ann": "", "cdc": "", "boss": ""},
    )
    pooler.write_file("hba.conf", RULES)
    return pooler.start()


def test_any_packet_gives_the_session_or_the_refusal_that_postgres_does(pooler, servers):
    strict, chance, kinds = servers[0], random.Random(1), Counter()
    for _ in range(500):
        pairs = random_pairs(chance)
        expected = outcome((strict.host, strict.port), pairs)
        if expected[0] == "physical":
            # PostgreSQL ignores the database then, but the pooler picks the host by it.
            pairs.append(("database", "open"))
        found = outcome(pooler.address, pairs)
        if expected == "refused" != found and repeats_a_setting(pairs):
            assert "boss" not in found and "secret" not in found, pairs
        else:
            assert found == expected, pairs
        kinds[expected if expected == "refused" else expected[-1]] += 1
    assert min(kinds[kind] for kind in ("refused", "client backend", "walsender", "cdc")) >= 10


@pytest.mark.parametrize("replication", ["database", "true", "false"])
def test_a_login_field_in_other_letters_is_refused(pooler, replication):
    for extra in [{"USER": "boss"}, {"Database": "secret"}, {"REPLICATION": "1"}, {"Options": ""}]:
        with pytest.raises(ServerError, match="unrecognized configuration parameter") as refusal:
            pooler.client("open", "cdc", replication=replication, **extra)
        assert refusal.value.sqlstate == "42704"


def test_a_server_hears_each_login_field_once_and_no_ignored_parameter(cistern, pg, stand_in):
    heard = []

    def listen_in(connection):
        heard.append(read_opening(connection))
        relay(connection, (pg.host, pg.port), heard[-1])

    pooler = cistern(
        databases={"alias": {"port": stand_in(listen_in).port, "user": "postgres"}},
        server_tls_sslmode="disable",
        ignore_startup_parameters="unheard_of",
    )
    client = pooler.dial()
    names = [("user", "bob"), ("database", "other"), ("user", "alice"), ("database", "alias")]
    client.send(packet([*names, ("replication", "database"), ("Unheard_Of", "1")]))
    client.reply().checked()
    assert heard == [m.startup({"user": "postgres", "database": "app", "replication": "database"})]


HEADER = b"PROXY TCP4 192.0.2.1 192.0.2.1 4321 5432\r\n"


@pytest.mark.parametrize("tls", [False, True], ids=["without TLS", "with TLS"])
@pytest.mark.parametrize("balancer", [False, True], ids=["direct", "behind a balancer"])
def test_terminate_before_the_startup_packet_gets_no_reply(
    cistern, client_tls, authority, tls, balancer
):
    pooler = cistern(
        proxy_protocol_networks="127.0.0.1" if balancer else None, **(client_tls if tls else {})
    )

    def dial(request=b""):
        client = pooler.dial()
        client.send(HEADER if balancer else b"", request)
        if request:
            assert client.socket.recv(1) == (b"S" if tls and request == m.SSL_REQUEST else b"N")
        return client

    def check_unanswered(client, before=b""):
        client.send(before, m.TERMINATE)
        assert client.socket.recv(100) == b""

    check_unanswered(pooler.dial())
    check_unanswered(dial())
    for request in (m.SSL_REQUEST, m.GSS_REQUEST):
        check_unanswered(dial(request))
        check_unanswered(dial(), before=request)
    for direct in [False, True] if tls else []:
        context, client = authority.context(), dial()
        context.set_alpn_protocols(["postgresql"])
        client.start_tls(context, direct)
        check_unanswered(client)
    assert "pooler error" not in pooler.log()


@pytest.mark.parametrize("name", [b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"caf\xe9"])
def test_an_application_name_may_be_any_bytes(cistern, name):
    client = cistern().client(application_name=name.decode(errors="surrogateescape"))
    expected = "".join(chr(byte) if byte < 128 else "?" for byte in name)
    assert client.value("show application_name") == expected
