"""TLS between clients and the pooler."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import messages as m
from harness.client import ServerError, scram_secret

REFUSED = (ServerError, OSError)  # A failed handshake is an SSLError, or a reset.


@pytest.fixture
def secured(cistern, client_tls, authority):
    def start(sslmode="require", **options):
        settings = {"client_tls_sslmode": sslmode, "client_tls_ca_file": authority.cert}
        return cistern(**{**client_tls, **settings, **options})

    return start


def works(pooler, tls):
    try:
        return pooler.client(tls=tls).value("select 1") == "1"
    except REFUSED:
        return False


@pytest.mark.parametrize(
    "sslmode, admitted",
    [
        ("disable", {"plain"}),
        ("allow", {"plain", "anonymous", "certified", "foreign", "expired"}),
        ("prefer", {"plain", "anonymous", "certified", "foreign", "expired"}),
        ("require", {"anonymous", "certified", "foreign", "expired"}),
        ("verify-ca", {"certified"}),
        ("verify-full", {"certified"}),
    ],
)
def test_whom_each_sslmode_admits(secured, authority, other_authority, sslmode, admitted):
    pooler = secured(sslmode)
    clients = {
        "plain": None,
        "anonymous": authority.context(),
        "certified": authority.context(authority.issue("someone")),
        "foreign": authority.context(other_authority.issue("someone")),
        "expired": authority.context(authority.issue("someone", days=-1)),
    }
    assert {name for name, tls in clients.items() if works(pooler, tls)} == admitted


def test_the_console_shows_the_protocol_and_cipher(secured, authority):
    pooler = secured(client_tls13_ciphers="TLS_CHACHA20_POLY1305_SHA256")
    pooler.client(tls=authority.context())
    [row] = pooler.show("CLIENTS", database="app")
    assert row["tls"].startswith("TLSv1.3/TLS_CHACHA20_POLY1305_SHA256")


def test_protocols_ciphers_and_curve_can_be_narrowed(secured, authority):
    cipher = "ECDHE-ECDSA-AES128-GCM-SHA256"
    pooler = secured(client_tls_protocols="tlsv1.2", client_tls_ciphers=cipher)
    assert pooler.client(tls=authority.context()).socket.cipher()[:2] == (cipher, "TLSv1.2")

    old = authority.context()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    pooler.reload(client_tls_protocols="tlsv1.3", client_tls_ecdhcurve="secp384r1")
    assert not works(pooler, old)
    for curve, shared in [("secp384r1", True), ("secp521r1", False)]:
        context = authority.context()
        context.set_ecdh_curve(curve)
        assert works(pooler, context) == shared


def test_the_systems_policy_chooses_the_groups(new_pooler, client_tls, authority):
    pooler = new_pooler(**client_tls)
    policy = "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\nGroups = P-521\n"
    pooler.start(env={"OPENSSL_CONF": str(pooler.write_file("openssl.cnf", policy))})
    for curve, shared in [("secp521r1", True), ("prime256v1", False)]:
        context = authority.context()
        context.set_ecdh_curve(curve)
        assert works(pooler, context) == shared


@pytest.mark.threaded
def test_reload_takes_up_a_renewed_certificate_and_keeps_connections(secured, authority):
    first, second = authority.issue(), authority.issue()
    pooler = secured(**first.settings("client"))
    old = pooler.client(tls=authority.context())
    first.cert.write_bytes(second.cert.read_bytes())
    first.key.write_bytes(second.key.read_bytes())
    pooler.reload()
    assert pooler.client(tls=authority.context()).socket.getpeercert(True) == second.der()
    assert old.value("select 1") == "1"


@pytest.mark.parametrize("protocol", ["postgresql", "http/1.1", None])
def test_direct_tls_needs_the_postgresql_protocol_name(secured, authority, protocol):
    context = authority.context()
    context.set_alpn_protocols([protocol] if protocol else [])
    client = secured().dial()
    if protocol == "postgresql":
        assert client.start_tls(context, direct=True).selected_alpn_protocol() == protocol
        assert client.login("alice", "app").value("select 1") == "1"
    else:
        with pytest.raises(REFUSED):
            client.start_tls(context, direct=True)
            client.login("alice", "app")


@pytest.mark.skipif(psycopg.pq.version() < 180000, reason="needs libpq 18")
def test_the_newest_libpq_uses_direct_tls_and_protocol_3_2(secured, gate):
    newest = {"sslmode": "require", "sslnegotiation": "direct", "min_protocol_version": "3.2"}
    connection = secured().connect(**newest)
    connection.pgconn.send_query(gate.sql.encode())
    gate.wait_for()
    connection.cancel()
    assert b"user request" in connection.pgconn.get_result().error_message


def test_plaintext_behind_an_ssl_request_is_refused(secured):
    pooler = secured("allow")
    client = pooler.dial()
    client.send(m.SSL_REQUEST, m.startup({"user": "alice", "database": "app"}))
    pooler.wait_for_log("received unencrypted data after SSL request")
    assert pooler.show("SERVERS") == []


def test_a_second_ssl_request_inside_tls_is_refused(secured, authority):
    client = secured().dial()
    client.start_tls(authority.context())
    client.send(m.SSL_REQUEST)
    assert client.last_words().error


@pytest.mark.threaded
def test_handshakes_that_stall_or_break_delay_no_one(secured, authority):
    pooler = secured(workers=1)
    for number in range(40):
        client = pooler.dial()
        client.send(m.SSL_REQUEST)
        assert client.socket.recv(1) == b"S"
        client.send([b"\x16\x03\x01", b"this is not TLS at all"][number % 2])
        if number % 3 == 0:
            client.vanish()
    assert works(pooler, authority.context())


@pytest.mark.threaded
def test_many_clients_log_in_at_once_by_tls_and_scram(secured, authority):
    pooler = secured(auth_type="scram-sha-256", passwords={"alice": "sesame"}, default_pool_size=3)
    context = authority.context()

    def visit(number):
        with pooler.client("app", "alice", "sesame", tls=context) as client:
            return client.value(f"select {number}")

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(visit, range(48))) == [str(number) for number in range(48)]


def test_auth_type_cert_takes_the_user_from_the_common_name(secured, authority):
    pooler = secured("verify-full", auth_type="cert")
    alice = authority.context(authority.issue("alice"))
    assert pooler.client("app", "alice", tls=alice).value("select current_user") == "alice"
    with pytest.raises(ServerError, match="certificate authentication failed"):
        pooler.client("app", "bob", tls=alice)
    with pytest.raises(ServerError, match="certificate authentication failed"):
        pooler.client("app", "alice", tls=authority.context(authority.issue("alice\0x")))


@pytest.mark.parametrize("sslmode", ["allow", "require"])
def test_auth_type_cert_does_not_start_unless_certificates_are_verified(
    new_pooler, client_tls, sslmode
):
    pooler = new_pooler(auth_type="cert", **{**client_tls, "client_tls_sslmode": sslmode})
    status, output = pooler.run(pooler.ini_path)
    assert status != 0 and "requires client_tls_sslmode=verify-full" in output


@pytest.mark.parametrize("use_rsa", [False, True], ids=["ECDSA", "RSA"])
@pytest.mark.parametrize("binding", ["require", "prefer", "disable"])
def test_libpq_binds_scram_to_the_channel(secured, authority, binding, use_rsa):
    pooler = secured(
        auth_type="scram-sha-256",
        passwords={"alice": scram_secret("sesame")},
        **authority.issue(use_rsa=use_rsa).settings("client"),
    )
    trust = {"sslmode": "verify-full", "sslrootcert": str(authority.cert)}
    connection = pooler.connect(user="alice", password="sesame", channel_binding=binding, **trust)
    assert connection.execute("select 1").fetchone() == (1,)


def test_a_client_from_which_channel_binding_was_hidden_is_refused(secured, authority):
    pooler = secured(auth_type="scram-sha-256", passwords={"alice": "sesame"})
    client = pooler.dial()
    client.start_tls(authority.context())
    client.send(m.startup({"user": "alice", "database": "app"}))
    assert "SCRAM-SHA-256-PLUS" in client.receive().strings(4)
    client.send(m.sasl_initial_response(b"y,,n=,r=abcdef"))
    reply = client.last_words()
    assert (reply.kinds, reply.error.sqlstate) == ("E", "28000")
    pooler.wait_for_log("cause: something between the client and the pooler ends TLS")


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_refusal_ends_with_the_closing_alert_of_tls(secured, authority, upgraded):
    pooler = secured()
    context = authority.context()
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    client = pooler.client(tls=context)
    if upgraded:
        pooler.upgrade()
    client.socket.suppress_ragged_eofs = False  # A bare end of the stream now raises.
    client.send(b"?\0\0\0\4")
    assert b"FATAL" in b"".join(iter(lambda: client.socket.recv(4096), b""))
