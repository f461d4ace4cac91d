"""Host names, looked up in a DNS server of the test's own."""

import random
import socket
import threading
from contextlib import suppress

import dnslib
import pytest

from harness import messages as m
from harness.client import ServerError
from harness.stand_in import relay
from harness.system import free_port, wait_until

pytestmark = pytest.mark.threaded

ZONE = "cistern.test"
NAME = f"db.{ZONE}"


class NameServer:
    """Answers for NAME with `addresses`, unless `silent`."""

    def __init__(self, listener):
        self.addresses = []
        self.serial = 1
        self.silent = False
        self.questions = []
        self._listener = listener
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError, dnslib.DNSError):
            while True:
                data, sender = self._listener.recvfrom(2048)
                request = dnslib.DNSRecord.parse(data)
                self.questions.append(request.q)
                if not self.silent:
                    self._listener.sendto(self._answer(request).pack(), sender)

    def _answer(self, request):
        reply, question = request.reply(), request.q
        if question.qtype == dnslib.QTYPE.SOA:
            record = dnslib.SOA(ZONE, ZONE, (self.serial, 60, 60, 60, 60))
            reply.add_answer(dnslib.RR(ZONE, dnslib.QTYPE.SOA, rdata=record))
        elif question.qname != NAME or not self.addresses:
            reply.header.rcode = dnslib.RCODE.NXDOMAIN
        elif question.qtype == dnslib.QTYPE.A:
            for address in self.addresses:
                reply.add_answer(dnslib.RR(NAME, rdata=dnslib.A(address), ttl=3600))
        return reply


@pytest.fixture
def dns():
    """resolv.conf cannot name a port, so the server takes port 53 of its own loopback address."""
    host = "127.53.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        try:
            listener.bind((host, 53))
        except PermissionError:
            pytest.skip("listening on port 53 needs root")
        server = NameServer(listener)
        server.host = host
        yield server
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def start(new_pooler, dns, stand_in, pg):
    """Starts a pooler whose `app` is at NAME. The server answers at 127.0.0.2 and 127.0.0.3."""
    port = free_port()
    for host in ("127.0.0.2", "127.0.0.3"):
        stand_in(lambda connection: relay(connection, (pg.host, pg.port)), host, port)

    def start_pooler(**settings):
        databases = {"app": {"host": NAME, "port": port}, "numeric": {}}
        pooler = new_pooler(databases=databases, resolv_conf="resolv.conf", **settings)
        pooler.write_file("resolv.conf", f"nameserver {dns.host}\nsearch {ZONE}\n")
        return pooler.start()

    return start_pooler


def server_addresses(pooler):
    return sorted(row["addr"] for row in pooler.show("SERVERS", database="app"))


def test_a_name_is_looked_up_once_and_its_addresses_are_used_in_turn(start, dns):
    dns.addresses = ["127.0.0.2", "127.0.0.3"]
    pooler = start(dns_max_ttl=600)
    for _ in range(4):
        pooler.client().query("begin")
    assert server_addresses(pooler) == ["127.0.0.2"] * 2 + ["127.0.0.3"] * 2
    assert sum(question.qtype == dnslib.QTYPE.A for question in dns.questions) == 1
    [host] = pooler.show("DNS_HOSTS", hostname=NAME)
    assert all(address in host["addrs"] for address in dns.addresses)


def test_each_address_is_tried_before_the_login_fails(start, dns):
    dns.addresses = ["127.0.0.4", "127.0.0.5", "127.0.0.2"]
    pooler = start(server_login_retry=600)
    for _ in range(3):
        pooler.client().query("begin")
    assert server_addresses(pooler) == ["127.0.0.2"] * 3


def test_a_slow_lookup_delays_no_one_else(start, dns):
    dns.silent = True
    pooler = start(workers=1)
    stuck = pooler.dial()
    stuck.send(m.startup({"user": "alice", "database": "app"}))
    wait_until(lambda: dns.questions)
    assert pooler.client("numeric").value("select 1") == "1"


def test_a_name_that_appears_later_is_found(start, dns):
    pooler = start(dns_nxdomain_ttl=0.1, server_login_retry=0.1)
    pooler.dial().send(m.startup({"user": "postgres", "database": "app"}))
    pooler.wait_for_log("server DNS lookup failed")
    dns.addresses = ["127.0.0.2"]

    def answer():
        with suppress(ServerError):
            return pooler.client().value("select 1")

    assert wait_until(answer) == "1"


def test_servers_at_an_address_that_is_gone_close_after_their_transaction(start, dns):
    dns.addresses = ["127.0.0.2"]
    pooler = start(dns_max_ttl=0.1)
    old = pooler.client()
    old.query("begin")
    held = {"remote_pid": old.backend_pid(), "addr": "127.0.0.2", "state": "active"}
    dns.addresses = ["127.0.0.3"]

    def moved():
        with pooler.client() as client:
            client.begin("select pg_terminate_backend(pg_backend_pid())")  # Forces a new server.
            client.last_words()
        return pooler.show("SERVERS", close_needed=1, **held)

    wait_until(moved)
    old.query("commit")
    old.query("select 1")
    wait_until(lambda: set(server_addresses(pooler)) == {"127.0.0.3"})


def test_a_new_zone_serial_refreshes_names_before_their_time(start, dns):
    dns.addresses = ["127.0.0.2"]
    pooler = start(dns_max_ttl=600, dns_zone_check_period=0.1)
    client = pooler.client()
    pooler.wait_for("DNS_ZONES", zonename=ZONE, serial=1, count=1)
    dns.addresses, dns.serial = ["127.0.0.3"], 2
    pooler.wait_for("SERVERS", 0, addr="127.0.0.2")
    client.query("select 1")
    assert server_addresses(pooler) == ["127.0.0.3"]


@pytest.mark.parametrize("version", [m.PROTOCOL_3_0, m.PROTOCOL_3_2], ids=["3.0", "3.2"])
def test_instances_that_share_a_name_forward_cancels_with_no_ids(start, dns, gate, version):
    port, hosts = free_port(), ["127.0.0.11", "127.0.0.12", "127.0.0.13"]
    dns.addresses = [*hosts, "127.0.0.14"]  # The last has gone.
    poolers = [start(listen_addr=host, listen_port=port, peer_discovery=NAME) for host in hosts]
    client = poolers[0].client("numeric", address=(hosts[0], port), version=version)

    def cancel(host, key):
        request = poolers[0].dial((host, port))
        request.send(m.cancel_request(key))
        assert request.last_words() == []

    for host in hosts:
        client.begin(gate.sql)
        gate.wait_for()
        cancel(host, client.key[:5] + bytes([client.key[5] ^ 1]) + client.key[6:])
        assert client.silent(0.05)
        cancel(host, client.key)
        assert client.reply().error.sqlstate == "57014"
    assert not any("cancel request" in pooler.log() for pooler in poolers)
