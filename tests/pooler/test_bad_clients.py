"""A client that misbehaves or vanishes harms no one else."""

import random

import psutil
import pytest

from harness import messages as m
from harness.client import ServerError
from harness.system import wait_until

HELLO = m.startup({"user": "alice", "database": "app"})

BAD_OPENINGS = {
    "an HTTP request": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "a length of zero": m.int32(0) + m.int32(m.PROTOCOL_3_0),
    "a negative length": m.int32(-1) + m.int32(m.PROTOCOL_3_0),
    "a huge length": m.int32(2**31 - 1) + m.int32(m.PROTOCOL_3_0),
    "protocol 2": m.opening(2 << 16, bytes(288)),
    "protocol 4": m.startup({"user": "alice", "database": "app"}, 4 << 16),
    "no user": m.startup({"database": "app"}),
    "no terminator": m.opening(m.PROTOCOL_3_0, b"user\0alice\0database\0app"),
    "a name without a value": m.opening(m.PROTOCOL_3_0, b"user\0alice\0database\0"),
    "a very long name": m.startup({"user": "a" * 5000, "database": "app"}),
    "a query": m.query("select 1"),
}

BAD_MESSAGES = {
    "an unknown kind": m.message("?"),
    "a length under four": b"Q" + m.int32(3),
    "a negative length": b"Q" + m.int32(-1),
    "a second startup packet": HELLO,
    "a password": m.message("p", b"sesame\0"),
    "an unterminated Parse": m.message("P", b"name") + m.SYNC,
    "an unterminated Bind": m.message("B", b"portal") + m.SYNC,
    "an empty Describe": m.message("D") + m.SYNC,
    "an empty Close": m.message("C") + m.SYNC,
    "an unterminated Query": m.message("Q", b"select 1"),
}


@pytest.fixture
def pooler(cistern):
    """Its pool has one server, which a client who was there before must still get afterwards."""
    pooler = cistern(default_pool_size=1, max_packet_size=100000)
    bystander = pooler.client("app", "alice")
    yield pooler
    reply = bystander.query("select 'unharmed'")
    assert (reply.kinds, reply.rows, reply.status) == ("TDCZ", [("unharmed",)], "I")


@pytest.mark.parametrize("name", BAD_OPENINGS)
def test_a_malformed_opening_is_refused(pooler, name):
    client = pooler.dial()
    client.send(BAD_OPENINGS[name])
    assert client.socket.recv(1) == b"E"
    pooler.wait_for_log("closing because")


@pytest.mark.parametrize("name", BAD_MESSAGES)
@pytest.mark.parametrize("first", ["select 1", "begin"])
def test_a_malformed_message_gets_an_error(pooler, first, name):
    with pooler.client("app", "alice") as client:
        client.query(first)
        client.send(BAD_MESSAGES[name])
        assert client.reply("E").error.sqlstate == "08P01"


def test_max_packet_size_bounds_a_request_and_a_row(pooler):
    client = pooler.client("app", "alice")
    assert client.value(f"select '{'x' * 90000}'") == "x" * 90000
    client.send(b"Q" + m.int32(100001) + b"select")
    assert client.last_words().error
    with pytest.raises(ServerError):
        pooler.client("app", "alice").query("select repeat('x', 100001)")


@pytest.mark.parametrize("leave", ["close", "vanish"])
@pytest.mark.parametrize(
    "last_request",
    [
        pytest.param(b"", id="idle"),
        pytest.param(m.query("select pg_sleep(0.2)"), id="in a query"),
        pytest.param(m.query("select repeat('x', 9999), generate_series(1, 9999)"), id="in rows"),
        pytest.param(m.query("copy t from stdin") + m.copy_data(b"2\n"), id="in COPY"),
        pytest.param(m.extended("insert into t values (2)"), id="before Sync"),
        pytest.param(m.query("commit; -- and more")[:-8], id="in a message"),
    ],
)
def test_the_transaction_of_a_client_that_leaves_is_rolled_back(pooler, leave, last_request):
    leaver, heir = pooler.client("app", "alice"), pooler.client("app", "alice")
    leaver.query("create table t (n int)")
    leaver.query("begin; insert into t values (1)")
    heir.begin("select count(*) from t")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    leaver.send(last_request)
    getattr(leaver, leave)()
    reply = heir.reply()
    assert (reply.kinds, reply.rows, reply.status) == ("TDCZ", [("0",)], "I")


def test_a_client_that_leaves_while_waiting_gives_up_its_place(pooler):
    holder, leaver = pooler.client("app", "alice"), pooler.client("app", "alice")
    holder.query("begin")
    leaver.begin("select 'leaver'")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    leaver.vanish()
    holder.query("commit")
    pooler.wait_for("POOLS", database="app", cl_waiting=0, cl_active=2)


@pytest.mark.threaded
def test_damaged_conversations_leave_nothing_behind(pooler):
    talk = HELLO + m.parse("select $1::int", "s") + m.describe_statement("s") + m.call("s", 1)
    talk += m.close_statement("s") + m.SYNC + m.query("select 2")
    process = psutil.Process(pooler.pid)
    pooler.show("VERSION")
    descriptors = process.num_fds()
    chance = random.Random(1)
    for _ in range(60):
        damaged = bytearray(talk[: chance.randrange(len(talk) // 2, len(talk) + 1)])
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 0x7F, 0xFF])
        client = pooler.dial()
        client.send(damaged)
        client.silent(0.01)
        client.vanish()
    pooler.wait_for("CLIENTS", 1, database="app")
    wait_until(lambda: process.num_fds() <= descriptors, what="descriptors to be closed")


def test_a_goodbye_in_the_middle_of_a_large_result_frees_the_server(cistern):
    pooler = cistern(default_pool_size=1)
    leaver = pooler.client()
    leaver.begin("select repeat('x', 1000), generate_series(1, 1000000000)")
    wait_until(lambda: any(int(row["send_remain"]) > 90_000 for row in pooler.show("SOCKETS")))
    leaver.close()
    assert pooler.client().value("select 1") == "1"
