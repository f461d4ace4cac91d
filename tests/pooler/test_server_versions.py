"""A server older than PostgreSQL 12 is refused only where session tracking would run on it."""

import socket
import struct

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.stand_in import read_opening, splice


@pytest.fixture
def reporting(pg, stand_in):
    """Puts something in front of `pg` that changes only the version that it reports."""

    def start(version):
        def serve(connection):
            with socket.create_connection((pg.host, pg.port)) as server:
                server.sendall(read_opening(connection))
                replies = server.makefile("rb")
                kind = b""
                while kind != b"Z":
                    kind, size = struct.unpack("!ci", replies.read(5))
                    body = replies.read(size - 4)
                    if body.startswith(b"server_version\0"):
                        body = m.text("server_version") + m.text(version)
                    connection.sendall(m.message(kind.decode(), body))
                splice(connection, server)

        return stand_in(serve)

    return start


@pytest.fixture
def in_front(cistern, reporting):
    def start(version, **options):
        entry = {"port": reporting(version).port, **options}
        return cistern(databases={"app": entry}, server_tls_sslmode="disable")

    return start


@pytest.mark.parametrize("version", ["9.6.24", "8.0.2", "11.22 (Debian 11.22-1)"])
@pytest.mark.parametrize("options", [{}, {"target_session_attrs": "read-write"}])
def test_the_refusal_names_the_version_and_the_cure(in_front, version, options):
    with pytest.raises(ServerError, match="12 or later.*session_tracking=off") as refusal:
        in_front(version, **options).client()
    assert version in str(refusal.value)


@pytest.mark.parametrize(
    "version, options",
    [
        ("12.0", {}),
        ("1.25.2/bouncer", {}),
        ("9.6.24", {"session_tracking": "off"}),
        ("9.6.24", {"pool_mode": "session"}),
    ],
)
def test_any_other_server_is_used(in_front, version, options):
    client = in_front(version, **options).client()
    assert (client.parameters["server_version"], client.value("select 1")) == (version, "1")


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_an_entry_may_lead_to_another_poolers_console(cistern, mode):
    other = cistern(stats_users="alice")
    entry = {"port": other.port, "dbname": "pgbouncer", "pool_mode": mode, "pool_size": 1}
    pooler = cistern(databases={"other": entry})
    for name in ("first", "second"):
        with pooler.client("other", "alice", application_name=name) as client:
            assert client.value("SHOW VERSION").startswith("PgBouncer")


def test_an_old_server_takes_replication_clients(in_front):
    assert in_front("9.6.24").client(replication="true").query("IDENTIFY_SYSTEM").rows
