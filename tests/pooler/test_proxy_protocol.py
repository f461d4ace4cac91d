"""proxy_protocol_networks: who may say where a client is, and what follows from it."""

import ipaddress
import struct

import pytest

from harness import messages as m
from harness.client import Client, ServerError

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
HBA = """\
local all all trust
host all alice 192.0.2.0/24 trust
host all alice 2001:db8::/32 trust
host all bob 127.0.0.1/32 trust
"""


def version_1(host):
    return f"PROXY TCP{ipaddress.ip_address(host).version} {host} {host} 4321 5432\r\n".encode()


def version_2(host):
    address = ipaddress.ip_address(host)
    block = address.packed * 2 + struct.pack("!HH", 4321, 5432) + b"\x04\0\2\0\0"
    protocol = 0x11 if address.version == 4 else 0x21
    return SIGNATURE + struct.pack("!BBH", 0x21, protocol, len(block)) + block


@pytest.fixture
def pooler(new_pooler, client_tls):
    pooler = new_pooler(
        proxy_protocol_networks="127.0.0.0/30, 2001:db8::1",
        auth_type="hba",
        auth_hba_file="hba.conf",
        **client_tls,
    )
    pooler.write_file("hba.conf", HBA)
    return pooler.start()


def after(header, pooler):
    client = pooler.dial()
    client.send(header)
    return client


def test_rules_the_log_and_the_console_see_the_client(pooler):
    hosts = {"192.0.2.7": "192.0.2.7", "2001:db8::7": "2001:db8::7", "::ffff:c000:208": "192.0.2.8"}
    for header in (version_1, version_2):
        for host in hosts:
            assert after(header(host), pooler).login("alice", "app").value("select 1") == "1"
        for user, host in [("alice", "198.51.100.1"), ("bob", "192.0.2.7")]:
            with pytest.raises(ServerError, match="login rejected"):
                after(header(host), pooler).login(user, "app")
    shown = [(row["addr"], row["port"]) for row in pooler.show("CLIENTS", user="alice")]
    assert shown == [(host, 4321) for host in hosts.values()] * 2
    pooler.wait_for_log(r"app/alice@\[2001:db8::7\]:4321 login attempt")


def test_a_header_may_come_in_pieces_or_with_the_startup_packet(pooler):
    header = version_2("192.0.2.7")
    slow = pooler.dial()
    for start in range(0, len(header), 5):
        slow.send(header[start:][:5])
        assert slow.silent(0.01)
    slow.login("alice", "app")
    pooler.dial().ask(header, m.startup({"user": "alice", "database": "app"})).checked()
    assert len(pooler.show("CLIENTS", addr="192.0.2.7")) == 2


@pytest.mark.parametrize("direct", [False, True])
def test_tls_follows_the_header(pooler, authority, direct):
    context = authority.context()
    context.set_alpn_protocols(["postgresql"])
    client = after(version_2("192.0.2.7"), pooler)
    client.start_tls(context, direct)
    assert client.login("alice", "app").value("select 1") == "1"


def test_a_header_that_names_no_tcp_client_leaves_the_balancers_address(pooler):
    unix = SIGNATURE + b"\x21\x31\0\xd8" + b"/" * 216
    for header in [b"PROXY UNKNOWN\r\n", SIGNATURE + b"\x20\0\0\0", unix]:
        after(header, pooler).login("bob", "app")
    assert [row["addr"] for row in pooler.show("CLIENTS", user="bob")] == ["127.0.0.1"] * 3


def test_a_listed_address_must_send_one_good_header(pooler):
    for sent, complaint in [
        (m.startup({"user": "bob", "database": "app"}), "expected a PROXY header"),
        (m.SSL_REQUEST, "expected a PROXY header"),
        (b"PROXY TCP4 192.0.2.7 nowhere 1 2\r\n", "invalid PROXY header: bad address"),
        (b"PROXY " + b"x" * 200, "invalid PROXY header: no CRLF"),
        (version_1("198.51.100.1") + version_1("192.0.2.7"), "unexpected PROXY header"),
    ]:
        assert complaint in str(after(sent, pooler).last_words().error)


def test_no_one_else_may_send_a_header(pooler):
    for header in (version_1, version_2):
        with Client(pooler.address, source="127.0.0.4") as near, Client(pooler.socket_path) as unix:
            for client in (near, unix):
                client.send(header("192.0.2.7"))
                assert "not in proxy_protocol_networks" in str(client.last_words().error)
    pooler.reload(proxy_protocol_networks="")
    assert pooler.client(user="bob").value("select 1") == "1"


@pytest.mark.parametrize("header", [b"", version_2("198.51.100.1")], ids=["bare", "relayed"])
def test_a_cancel_request_needs_no_header(pooler, gate, header):
    client = after(version_2("192.0.2.7"), pooler).login("alice", "app")
    client.begin(gate.sql)
    gate.wait_for()
    after(header + m.cancel_request(client.key), pooler)
    assert client.reply().error.sqlstate == "57014"
