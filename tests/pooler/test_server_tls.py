"""TLS between the pooler and servers."""

import os
import select
import socket
import ssl
from contextlib import suppress

import pytest

from harness import messages as m
from harness.client import Client, scram_secret
from harness.postgres import Postgres
from harness.stand_in import read_opening, relay
from harness.system import wait_until

HBA = """\
host      all postgres  all trust
host      all alice     all trust
hostssl   all by_cert   all cert
hostssl   all by_scram  all scram-sha-256
"""
ENCRYPTED = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def tls_server(authority):
    """Its certificate is for the name localhost, and not for the address."""
    identity = authority.issue("localhost", ["localhost"])
    files = {"ssl_cert_file": identity.cert, "ssl_key_file": identity.key}
    with Postgres({"ssl": True, "ssl_ca_file": authority.cert, **files}, hba=HBA) as server:
        server.sql("create user alice; create user by_cert")
        server.sql(f"create user by_scram password '{scram_secret('sesame')}'")
        yield server


def check_refused(pooler, user="alice", because=""):
    pooler.dial().send(m.startup({"user": user, "database": "app"}))
    pooler.wait_for_log(rf"(?s)(?=.*S-\S+ app/{user}\S+ closing because)(?=.*{because})")
    assert not pooler.show("SERVERS", state="idle")


@pytest.mark.threaded
@pytest.mark.parametrize(
    "sslmode, encrypted",
    [("disable", "f"), ("prefer", "t"), ("require", "t"), ("verify-ca", "t"), (None, "t")],
)
def test_each_sslmode_with_a_server_that_offers_tls(
    cistern, tls_server, authority, sslmode, encrypted
):
    pooler = cistern(
        server=tls_server,
        server_tls_sslmode=sslmode,
        server_tls_ca_file=authority.cert,
        default_pool_size=1,
    )
    for client in [pooler.client() for _ in range(4)]:  # The server moves between workers.
        assert client.value(ENCRYPTED) == encrypted
        assert client.value("select repeat('x', 100000)") == "x" * 100000
    assert {bool(row["tls"]) for row in pooler.show("SERVERS")} == {encrypted == "t"}


def test_allow_uses_tls_only_when_the_server_insists(cistern, tls_server):
    passwords = {"by_scram": "sesame"}
    pooler = cistern(server=tls_server, server_tls_sslmode="allow", passwords=passwords)
    assert pooler.client("app", "alice").value(ENCRYPTED) == "f"
    assert pooler.client("app", "by_scram").value(ENCRYPTED) == "t"


@pytest.mark.parametrize("sslmode", ["require", "verify-ca", "verify-full"])
def test_a_server_without_tls_is_refused_from_require_up(cistern, authority, sslmode):
    pooler = cistern(server_tls_sslmode=sslmode, server_tls_ca_file=authority.cert)
    check_refused(pooler, because="server refused SSL")


def test_verify_ca_refuses_a_foreign_certificate(cistern, tls_server, other_authority):
    settings = {"server_tls_sslmode": "verify-ca", "server_tls_ca_file": other_authority.cert}
    check_refused(cistern(server=tls_server, **settings), because="certificate")


def test_verify_full_checks_the_host_name(cistern, tls_server, authority):
    pooler = cistern(
        server=tls_server,
        databases={"app": {}, "named": {"host": "localhost"}},
        server_tls_sslmode="verify-full",
        server_tls_ca_file=authority.cert,
    )
    check_refused(pooler)
    assert pooler.client("named").value(ENCRYPTED) == "t"


def test_the_pooler_logs_in_with_its_own_certificate(cistern, tls_server, authority):
    identity = authority.issue("by_cert").settings("server")
    pooler = cistern(server=tls_server, passwords={"by_cert": ""}, **identity)
    assert pooler.client("app", "by_cert").value("select current_user") == "by_cert"


def test_a_change_of_tls_settings_replaces_the_servers(cistern, tls_server):
    pooler = cistern(server=tls_server, server_tls_protocols="tlsv1.2")
    client = pooler.client()
    in_use = "select version, cipher from pg_stat_ssl where pid = pg_backend_pid()"
    assert client.query(in_use).rows[0][0] == "TLSv1.2"
    cipher = "TLS_CHACHA20_POLY1305_SHA256"
    pooler.reload(server_tls_protocols="tlsv1.3", server_tls13_ciphers=cipher)
    assert client.query(in_use).rows == [("TLSv1.3", cipher)]


def test_a_cancel_request_reaches_a_server_that_uses_tls(cistern, tls_server):
    pooler = cistern(server=tls_server, server_tls_sslmode="require")
    client = pooler.client()
    client.begin("do $$ begin raise notice 'running'; perform pg_sleep(100); end $$")
    client.reply("N")
    client.cancel()
    assert client.reply().error.sqlstate == "57014"


def test_a_cancel_key_is_not_sent_in_the_clear_when_tls_is_required(cistern, tls_server, stand_in):
    def offers_tls_once(connection):
        if connection is front.connections[0]:
            return relay(connection, (tls_server.host, tls_server.port))
        read_opening(connection)
        connection.sendall(b"N")
        heard.append(connection.recv(100))
        connection.shutdown(socket.SHUT_RDWR)

    heard = []
    front = stand_in(offers_tls_once)
    pooler = cistern(
        server=tls_server, databases={"app": {"port": front.port}}, server_tls_sslmode="require"
    )
    client = pooler.client()
    client.begin("do $$ begin raise notice 'running'; perform pg_sleep(100); end $$")
    client.reply("N")
    client.cancel()
    assert wait_until(lambda: heard) == [b""]


def test_plaintext_behind_the_answer_to_an_ssl_request_is_refused(cistern, stand_in):
    def inject(connection):
        read_opening(connection)
        connection.sendall(b"S" + m.message("R", m.int32(0)) + m.message("Z", b"I"))

    check_refused(cistern(databases={"app": {"port": stand_in(inject).port}}))


@pytest.fixture
def interceptor(stand_in, tls_server, authority):
    """Ends the pooler's TLS with another certificate, and passes everything on in a new session."""
    identity = authority.issue()
    front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    front.load_cert_chain(identity.cert, identity.key)

    def intercept(connection):
        read_opening(connection)
        connection.sendall(b"S")
        near = front.wrap_socket(socket.socket(fileno=os.dup(connection.fileno())), True)
        with near, Client((tls_server.host, tls_server.port)) as onward:
            far = onward.start_tls(authority.context())
            for side in (near, far):
                side.settimeout(0.01)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    with suppress(TimeoutError):  # It was a record without data.
                        if not (data := source.recv(65536)):
                            return
                        (far if source is near else near).sendall(data)

    return stand_in(intercept)


@pytest.mark.parametrize("binding", ["require", "prefer", "disable"])
def test_channel_binding_exposes_an_interceptor(cistern, tls_server, interceptor, binding):
    pooler = cistern(
        server=tls_server,
        databases={"app": {"port": interceptor.port}, "honest": {}},
        passwords={"by_scram": "sesame"},
        server_channel_binding=binding,
    )
    if binding == "disable":
        assert pooler.client("app", "by_scram").value(ENCRYPTED) == "t"
    else:
        check_refused(pooler, "by_scram", "channel binding")
    assert pooler.client("honest", "by_scram").value(ENCRYPTED) == "t"


def test_required_channel_binding_refuses_a_server_that_asks_for_no_proof(cistern, tls_server):
    pooler = cistern(server=tls_server, server_channel_binding="require")
    check_refused(pooler, because="channel.binding")
