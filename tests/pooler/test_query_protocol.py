"""Simple and extended queries, pipelines and COPY give the replies of a direct connection."""

import pytest

from harness import messages as m
from harness.messages import COPY_DONE, FLUSH, SYNC, copy_data, extended, query

COPY_IN = "copy t from stdin"
COPY_OUT = "copy (select generate_series(1, 3)) to stdout"
INT4ABS = 1251  # The function's fixed OID.


def insert(n):
    return extended("insert into t values ($1)", n)


CONVERSATIONS = {
    "rows and nulls": [(query("select 1, null, 'é' union all select 2, 3, ''"), "Z")],
    "empty queries": [(query("") + query(" ; -- nothing") + extended("") + SYNC, "ZZZ")],
    "an error among statements": [(query("insert into t values (1); select 1/0; select 2"), "Z")],
    "a notice": [(query("do $$ begin raise notice 'hello'; end $$"), "Z")],
    "a failed transaction": [
        (query(sql), "Z")
        for sql in ["begin", "insert into t values (1)", "select 1/0", "select 1", "commit"]
    ],
    "simple queries sent together": [(query("select 1") + query("oops") + query("table t"), "ZZZ")],
    "Sync alone": [(SYNC + SYNC, "ZZ")],
    "Flush alone": [(FLUSH, "")],
    "descriptions": [
        (m.parse("select $1::int as a") + m.describe_statement() + FLUSH, "T"),
        (m.bind("", [5]) + m.describe_portal() + m.execute() + SYNC, "Z"),
        (m.parse("insert into t values (1)") + m.describe_statement() + SYNC, "Z"),
    ],
    "a portal read in parts": [
        (query("begin"), "Z"),
        (m.parse("select generate_series(1, 5)") + m.bind(portal="p") + SYNC, "Z"),
        (m.execute("p", 2) + SYNC, "Z"),
        (m.execute("p", 2) + FLUSH, "s"),
        (m.execute("p", 2) + m.close_portal("p") + SYNC, "Z"),
        (query("commit"), "Z"),
    ],
    "a missing portal": [(m.execute("nowhere") + SYNC, "Z")],
    "a pipeline of many batches": [(b"".join(insert(n) + SYNC for n in range(200)), "Z" * 200)],
    "an error in the middle of a pipeline": [
        (insert(1) + SYNC + insert(2) + insert(1) + insert(3) + SYNC + insert(4) + SYNC, "ZZZ")
    ],
    "an error before its Sync is sent": [
        (extended("select 1/0") + FLUSH, "E"),
        (insert(1) + query("insert into t values (2)") + FLUSH, ""),
        (SYNC, "Z"),
    ],
    # On PostgreSQL 18 the transaction stays open until the COMMIT.
    "a simple query follows a batch": [(insert(1) + query("select 2") + query("commit"), "ZZ")],
    "a function call": [
        (m.message("F", m.int32(INT4ABS) + b"\0\0\0\1" + m.int32(2) + b"-7\0\0"), "Z")
    ],
    "COPY out": [(query(COPY_OUT), "Z"), (extended(COPY_OUT) + SYNC, "Z")],
    "COPY out that fails": [
        (query("copy (select 1 / (3 - n) from generate_series(1, 5) n) to stdout"), "Z")
    ],
    "COPY in": [(query(COPY_IN), "G"), (copy_data(b"1\n2") + copy_data(b"\n") + COPY_DONE, "Z")],
    "COPY in sent without waiting": [(query(COPY_IN) + copy_data(b"1\n") + COPY_DONE, "Z")],
    "COPY in twice in one query": [
        (query(f"{COPY_IN}; {COPY_IN}"), "G"),
        (copy_data(b"1\n") + COPY_DONE, "G"),
        (copy_data(b"2\n") + COPY_DONE, "Z"),
    ],
    "COPY in given up": [(query(COPY_IN), "G"), (copy_data(b"1\n") + m.copy_fail("no"), "Z")],
    "Sync during COPY in gets no reply": [
        (extended(COPY_IN) + SYNC, "G"),
        (copy_data(b"1\n") + SYNC + FLUSH + copy_data(b"2\n") + COPY_DONE + SYNC, "Z"),
    ],
    "extended COPY in sent without waiting": [
        (extended(COPY_IN) + SYNC + copy_data(b"1\n") + COPY_DONE + SYNC, "Z")
    ],
    "data trails a failed COPY": [
        (query(COPY_IN), "G"),
        (copy_data(b"not a number\n"), "Z"),
        (copy_data(b"2\n") + COPY_DONE, ""),
    ],
    "data trails a failed extended COPY": [
        (extended(COPY_IN) + SYNC, "G"),
        (copy_data(b"not a number\n"), "E"),
        (copy_data(b"2\n") + COPY_DONE + SYNC, "Z"),
    ],
    "COPY in that never starts": [
        (extended("copy nowhere from stdin") + SYNC + copy_data(b"1\n") + COPY_DONE + SYNC, "ZZ")
    ],
}


@pytest.mark.parametrize("name", CONVERSATIONS)
@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_replies_match_a_direct_connection(cistern, same_as_direct, mode, name):
    pooler = cistern(pool_mode=mode, default_pool_size=1)
    client, other = pooler.client(), pooler.client()

    def borrow_the_server():
        if mode == "transaction":
            assert other.query("select 'other'").kinds == "TDCZ"

    same_as_direct(client, CONVERSATIONS[name], borrow_the_server)


def test_messages_may_arrive_a_byte_at_a_time(cistern):
    client = cistern().dial()
    request = m.startup({"user": "alice", "database": "app"})
    for part, rows in [(request, []), (extended("select $1::int", 7) + SYNC, [("7",)])]:
        for byte in part:
            assert client.silent(0.002)
            client.send(bytes([byte]))
        assert client.reply().checked().rows == rows


def test_a_query_may_follow_the_startup_packet_at_once(cistern):
    client = cistern().dial()
    client.send(m.startup({"user": "alice", "database": "app"}), query("select 1"))
    assert client.reply().status == "I"
    assert client.reply().rows == [("1",)]


def test_gss_and_tls_requests_are_declined_and_the_login_goes_on(cistern):
    client = cistern().dial()
    for request in (m.GSS_REQUEST, m.SSL_REQUEST):
        client.send(request)
        assert client.socket.recv(1) == b"N"
    assert client.login("alice", "app").value("select 1") == "1"


def test_the_database_defaults_to_the_name_of_the_user(cistern):
    client = cistern(databases={"alice": {}}).dial()
    client.ask(m.startup({"user": "alice"})).checked()
    assert client.value("select current_database()") == "app"


def test_protocol_3_2_gets_a_long_cancel_key(cistern):
    pooler = cistern()
    new = pooler.client(version=m.PROTOCOL_3_2)
    assert "v" not in new.greeting.kinds
    assert len(new.key) > 8
    assert len(pooler.client().key) == 8


def test_a_newer_protocol_and_its_options_are_negotiated_down(cistern):
    client = cistern().client(version=3 << 16 | 9, **{"_pq_.novelty": "on"})
    [negotiation] = client.greeting.of("v")
    assert negotiation.body == m.int32(m.PROTOCOL_3_2) + m.int32(1) + m.text("_pq_.novelty")
    assert client.value("select 1") == "1"


def test_disable_pqexec_leaves_only_the_extended_protocol(cistern):
    client = cistern(disable_pqexec=1).client()
    assert client.ask(extended("select 1"), SYNC).rows == [("1",)]
    client.begin("select 1")
    assert "PQexec disallowed" in str(client.last_words().error)
