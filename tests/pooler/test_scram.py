"""The SCRAM exchange itself, with PostgreSQL and libpq as its oracles."""

import base64
import re

import pytest

from harness import messages as m
from harness.client import Client, ServerError
from harness.messages import sasl_initial_response

FIRST = sasl_initial_response(b"n,,n=,r=abc")
PROOF = base64.b64encode(bytes(32)).decode()


@pytest.fixture
def challenged(cistern, pg, cleanup):
    """Two clients that have been asked for SCRAM: by PostgreSQL, and by a pooler."""
    pooler = cistern(auth_type="scram-sha-256", passwords={"by_scram": "sesame"})
    clients = [cleanup.enter_context(Client((pg.host, pg.port))), pooler.dial()]
    for client in clients:
        client.send(m.startup({"user": "by_scram", "database": "app"}))
        client.reply("R")
    return clients


def test_the_first_message_may_wait_for_an_empty_challenge(challenged):
    for client in challenged:
        client.send(sasl_initial_response(None))
        assert client.receive() == ("R", m.int32(11))
        client.send(m.message("p", b"n,,n=,r=abc"))
        client.finish_scram("n=,r=abc", "sesame")
        client.reply().checked()
        assert client.value("select current_user") == "by_scram"


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(sasl_initial_response(b"n,,n=,r=abc", "PLAIN"), id="another mechanism"),
        pytest.param(sasl_initial_response(None, "PLAIN"), id="another mechanism alone"),
        pytest.param(sasl_initial_response(None, ""), id="no mechanism"),
        pytest.param(sasl_initial_response(None) + m.message("p"), id="nothing twice"),
        pytest.param(sasl_initial_response(b""), id="empty"),
        pytest.param(sasl_initial_response(b"n,,n="), id="no nonce"),
        pytest.param(sasl_initial_response(b"p=tls-server-end-point,,n=,r=abc"), id="binding"),
        pytest.param(sasl_initial_response(b"n,a=bob,n=,r=abc"), id="another identity"),
        pytest.param(sasl_initial_response(b"n,,m=x,n=,r=abc"), id="mandatory extension"),
        pytest.param(m.message("p", m.text("SCRAM-SHA-256") + m.int32(999) + b"n,,"), id="length"),
        pytest.param(m.message("p", FIRST[5:] + b"x"), id="bytes after the end"),
        pytest.param(m.query("select 1"), id="a query"),
    ],
)
def test_a_bad_first_message_is_refused_as_by_postgres(challenged, response):
    def outcome(client):
        client.send(response)
        reply = client.last_words()
        return reply.kinds, reply.error.sqlstate

    server, pooler = challenged
    assert outcome(pooler) == outcome(server)


@pytest.mark.parametrize(
    "final",
    [
        "c=biws,r={nonce},p={proof}",
        "c=biws,r={nonce},x=extension,p={proof}",
        "c=eSws,r={nonce},p={proof}",
        "c=biws,r={nonce}x,p={proof}",
        "c=biws,r={nonce},p={proof},p={proof}",
        "c=biws,r={nonce},p={proof},x=extension",
        "c=biws,r={nonce},p=YQ==",
        "c=biws,r={nonce}",
    ],
)
def test_a_bad_final_message_is_refused_as_by_postgres(challenged, final):
    def outcome(client):
        client.send(FIRST)
        nonce = re.search(b"r=([^,]*)", client.receive().body)[1].decode()
        client.send(m.message("p", final.format(nonce=nonce, proof=PROOF).encode()))
        return client.last_words().error.sqlstate

    server, pooler = challenged
    assert outcome(pooler) == outcome(server)


@pytest.mark.parametrize(
    "password",
    [
        'with "quotes" ; #',
        "pässwörd",
        "I\u00adX \u2168",
        "\u00bd\u00b4",
        "\u00ad",  # Nothing is left of it.
        "a\u0340",  # Prohibited, though its normal form is not.
        "a\u2135",  # Of one direction until it is normalized.
        "\ufb2a",  # Ends in a letter until it is normalized.
    ],
)
def test_libpq_logs_in_with_an_unusual_password(cistern, password):
    pooler = cistern(auth_type="scram-sha-256", passwords={"alice": password})
    assert pooler.connect(user="alice", password=password).execute("select 1").fetchone() == (1,)


def test_the_salt_offered_for_a_name_never_changes_whether_or_not_it_exists(cistern):
    pooler = cistern(auth_type="scram-sha-256", passwords={"alice": "sesame"}, workers=4)

    def salt(user):
        client = pooler.dial()
        with pytest.raises(ServerError):
            client.login(user, "app", "wrong")
        return re.search(b",s=([^,]*)", client.greeting[1].body)[1]

    salts = [{salt(user) for _ in range(4)} for user in ("alice", "carol", "dave")]
    assert [len(each) for each in salts] == [1, 1, 1]
    assert len(set.union(*salts)) == 3


def test_scram_iterations_applies_to_plain_passwords(cistern):
    pooler = cistern(auth_type="scram-sha-256", scram_iterations=77, passwords={"alice": "sesame"})
    assert pooler.client("app", "alice", "sesame").greeting[1].body.endswith(b",i=77")


def test_a_server_that_does_not_prove_itself_gets_no_queries(cistern, stand_in):
    def skip_the_proof(connection):
        connection.recv(1000)
        connection.sendall(m.message("R", m.int32(10) + m.text("SCRAM-SHA-256") + b"\0"))
        nonce = connection.recv(1000).split(b"r=")[-1]
        connection.sendall(m.message("R", m.int32(11) + b"r=" + nonce + b"x,s=c2FsdA==,i=1"))
        connection.recv(1000)
        connection.sendall(m.message("R", m.int32(0)) + m.message("Z", b"I"))

    pooler = cistern(
        databases={"app": {"port": stand_in(skip_the_proof).port}},
        passwords={"alice": "sesame"},
        server_tls_sslmode="disable",
        client_login_timeout=1,
    )
    with pytest.raises(ServerError):
        pooler.client("app", "alice")
