"""Messages of any size pass through, at the pace of the slower side."""

import hashlib
import os
import socket

import pytest

from harness import messages as m
from harness.system import wait_until

MB = 1 << 20
FLOOD = "select repeat('x', 8000), generate_series(1, 1000000)"  # 8 GB.


def send_until_blocked(client, data):
    """Sends `data` again and again until the other side stops reading. Returns the bytes taken."""
    client.socket.settimeout(1)
    for sent in range(0, 200 * MB, len(data)):
        try:
            client.send(data)
        except socket.timeout:
            return sent
    pytest.fail("the pooler never stopped reading")


@pytest.fixture(params=["plain", "tls"])
def pooler_and_client(request, cistern, client_tls, authority):
    pooler = cistern(default_pool_size=2, **client_tls)
    return pooler, pooler.client(tls=authority.context() if request.param == "tls" else None)


def test_large_messages_arrive_whole_in_both_directions(pooler_and_client):
    _, client = pooler_and_client
    text = os.urandom(2 * MB).hex()
    digest = hashlib.md5(text.encode()).hexdigest()
    assert client.value(f"select md5('{text}')") == digest
    assert client.ask(m.extended("select $1::text", text), m.SYNC).rows == [(text,)]
    client.ask(m.parse(f"select md5('{text}')", "large"), m.SYNC).checked()
    assert client.ask(m.call("large"), m.SYNC).rows == [(digest,)]


def test_a_large_copy_arrives_whole_in_both_directions(pooler_and_client):
    _, client = pooler_and_client
    lines = "".join(f"{n}\t{os.urandom(n % 700).hex()}\n" for n in range(5000)).encode()
    client.query("create table t (n int, content text)")
    client.begin("copy t from stdin")
    client.reply("G")
    for start in range(0, len(lines), 70001):
        client.send(m.copy_data(lines[start : start + 70001]))
    client.ask(m.COPY_DONE).checked()
    copied = client.query("copy (table t order by n) to stdout")
    assert b"".join(message.body for message in copied.of("d")) == lines


def test_rows_of_every_size_cross_buffer_boundaries(cistern):
    reply = cistern().client().query("select repeat('x', n) from generate_series(0, 3000) n")
    assert reply.rows == [("x" * n,) for n in range(3001)]


def test_a_client_that_does_not_read_holds_up_only_its_server(pooler_and_client, backends):
    pooler, client = pooler_and_client
    other = pooler.client()
    before = pooler.memory()
    client.begin(FLOOD)
    wait_until(lambda: backends("wait_event = 'ClientWrite'"))
    for _ in range(20):
        assert other.value("select 1 from pg_sleep(0.02)") == "1"
    assert pooler.memory() - before < 40 * MB
    assert client.receive().kind == "T"
    for number in range(1, 3000):  # More than the sockets can have held.
        assert client.receive().values()[1] == str(number)


def test_a_server_that_does_not_read_slows_its_client(pooler_and_client, gate):
    pooler, client = pooler_and_client
    client.begin(gate.sql)
    gate.wait_for()
    assert send_until_blocked(client, m.query(f"select '{'x' * 100000}'")) < 64 * MB
    assert pooler.client().value("select 1") == "1"


def test_a_waiting_client_cannot_fill_the_pooler_with_requests(cistern):
    pooler = cistern(default_pool_size=1)
    holder, waiter = pooler.client(), pooler.client()
    holder.query("begin")
    assert send_until_blocked(waiter, m.query(f"select '{'x' * 100000}'")) < 64 * MB


def test_a_console_client_that_does_not_read_cannot_fill_the_pooler_with_replies(cistern):
    pooler = cistern()
    console = pooler.console()
    assert send_until_blocked(console, m.query("SHOW VERSION" + " " * 200) * 100) < 64 * MB
    assert pooler.client().value("select 1") == "1"


@pytest.mark.parametrize("level", ["exception", "notice"])
def test_an_error_or_a_notice_of_any_size_streams_through(cistern, level):
    size = 100 << 20
    pooler = cistern()
    client = pooler.client()
    client.query("set log_min_messages = fatal")
    before = pooler.memory()
    client.begin(f"do $$ begin raise {level} '%', repeat('x', {size}); end $$")
    assert not client.silent(30)
    assert pooler.memory() - before < size / 4
    assert len(client.reply()[0].fields()["M"]) == size
    assert client.value("select 1") == "1"
