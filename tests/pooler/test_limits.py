"""The limits in docs/reference/limits.md: what fits is served, and what does not is refused."""

import contextlib
import http.client
import os
import re
import socket

import pytest

from harness import messages as m
from harness.client import ServerError, md5_secret
from harness.memory_cap import memory_cap
from harness.stand_in import read_opening
from harness.system import LOOPBACK, free_port, wait_until

MB = 1 << 20
CAP_MB = 192
MAX_CLIENTS = 40
LOGIN_LIMIT = MAX_CLIENTS + 1000
HELLO = {"user": "alice", "database": "app"}


def capped(pooler):
    launcher, env = memory_cap(pooler.binary, CAP_MB)
    return {"launcher": launcher, "env": env}


@pytest.fixture
def limited(new_pooler):
    """As `cistern`, under the cap. Each pooler must still answer when the test is over."""
    started = []

    def start(files=None, **options):
        pooler = new_pooler(max_client_conn=MAX_CLIENTS, **options)
        for name, content in (files or {}).items():
            pooler.write_file(name, content)
        started.append(pooler.start(**capped(pooler)))
        assert pooler.show("VERSION")
        return pooler

    yield start
    assert all(pooler.show("VERSION") for pooler in started)


def refusal(client, *parts):
    client.send(*parts)
    return str(client.last_words().error)


def send_and_hang_up(pooler, request):
    with pooler.dial() as client:
        client.send(request)
        client.socket.shutdown(socket.SHUT_WR)
        return client.last_words()


def send_blanks(client, count):
    for size in [MB] * (count // MB) + [count % MB]:
        client.send(b" " * size)


# Before login


def test_a_startup_packet_may_have_10000_bytes(limited):
    pooler = limited()
    room = 10000 - len(m.startup({**HELLO, "my.padding": ""}))
    client = pooler.dial().login("alice", "app", parameters={"my.padding": "x" * room})
    assert client.value("select length(current_setting('my.padding'))") == str(room)
    for size in (10001, 2**31 - 1):
        said = refusal(pooler.dial(), m.int32(size))
        assert said == f"invalid length of startup packet: {size} bytes, not 8 to 10000"


def test_names_are_cut_to_63_bytes(limited):
    name = "n" * 63
    pooler = limited(databases={name: {"user": "alice"}}, passwords={name: ""})
    for size in (63, 64, 127, 128, 4000):
        assert pooler.client("n" * size, "n" * size).value("select 1") == "1"
    assert len(pooler.show("CLIENTS", database=name, user=name)) == 5


def test_a_password_may_have_65535_bytes(limited):
    password = "p" * 65535
    pooler = limited(auth_type="plain", passwords={"alice": password})
    assert pooler.client("app", "alice", password).value("select 1") == "1"
    with pytest.raises(ServerError, match="invalid message length"):
        pooler.client("app", "alice", password + "p")


def test_a_login_that_trickles_in_still_ends_at_client_login_timeout(limited):
    pooler = limited()
    pooler.reload(client_login_timeout=0.2)
    client = pooler.dial()
    client.send(m.int32(10000))
    with contextlib.suppress(ConnectionError):
        wait_until(lambda: client.send(b"x") or not client.silent(0.02), timeout=10)
    pooler.wait_for_log("closing because: client_login_timeout")


@pytest.mark.parametrize(
    "said", [m.int32(10000), m.startup({"user": "x", "database": "pgbouncer"})], ids=["part", "all"]
)
def test_logins_in_progress_are_limited_and_spare_clients_and_the_console(limited, said):
    pooler = limited(auth_type="md5", passwords={"alice": "sesame"}, listen_backlog=2000)
    client = pooler.client("app", "alice", "sesame")
    stalled = [pooler.dial() for _ in range(LOGIN_LIMIT)]
    for each in stalled:
        each.send(said)
    pooler.wait_for("LISTS", list="login_clients", items=LOGIN_LIMIT)
    with pytest.raises(ServerError, match="too many logins in progress") as refused:
        pooler.client("app", "alice", "sesame")
    assert refused.value.sqlstate == "53300"
    assert client.value("select 1") == "1" and pooler.console().query("SHOW POOLS")
    for each in stalled[:10]:
        each.vanish()

    def has_room():
        with contextlib.suppress(ServerError):
            return pooler.client("app", "alice", "sesame")

    assert wait_until(has_room).value("select 1") == "1"


def test_every_login_in_progress_may_stall_in_the_longest_password(limited):
    pooler = limited(auth_type="md5", passwords={"alice": "sesame"}, listen_backlog=2000)
    hello = m.startup({"user": "nobody", "database": "pgbouncer", "a.b": "x" * 9900})
    stalled = [pooler.dial() for _ in range(LOGIN_LIMIT)]
    for each in stalled:
        each.send(hello, b"p", m.int32(65539), b"x" * 65534)
    pooler.wait_for("LISTS", list="login_clients", items=LOGIN_LIMIT)
    for each in stalled:
        each.send(b"\0")
    assert all("authentication failed" in str(each.last_words().error) for each in stalled)


def test_made_up_names_for_one_database_share_a_pool_before_login(limited):
    pooler = limited(databases={"*": {"dbname": "app"}}, auth_type="md5", auth_user="postgres")
    for number in range(30):
        with pytest.raises(ServerError, match="authentication failed"):
            pooler.client(f"name{number}", "nobody", "guess")
    assert [row["database"] for row in pooler.show("POOLS", user="postgres")] == ["*"]
    assert len(pooler.show("SERVERS")) == 1


def test_abandoned_logins_cannot_pile_up_behind_a_slow_check(limited):
    pooler = limited(
        {"hba.conf": "host all alice all password\nhost all bob all md5\nlocal all all trust\n"},
        auth_type="hba",
        auth_hba_file="hba.conf",
        passwords={"bob": md5_secret("bob", "sesame")},
        scram_iterations=2**31 - 1,
        workers=1,
    )
    login = m.startup(HELLO) + m.message("p", m.text("sesame"))
    slow = pooler.dial()  # It stays, so its check holds the only helper.
    slow.send(login)
    slow.reply("R")
    for _ in range(LOGIN_LIMIT - 1):
        assert not send_and_hang_up(pooler, login).error
    assert "too many logins to check" in refusal(pooler.dial(), login)
    assert pooler.client("app", "bob", "sesame").value("select 1") == "1"


def test_made_up_databases_cannot_make_pools_without_end(limited, stand_in):
    def has_only_real(connection):
        if b"\0real\0" in read_opening(connection):
            connection.sendall(m.message("R", m.int32(0)) + m.message("Z", b"I"))
        else:
            connection.sendall(m.message("E", b"SFATAL\0C3D000\0Mno such thing\0\0"))

    pooler = limited(
        databases={"app": {}, "*": {"port": stand_in(has_only_real).port}},
        auth_user="postgres",
        server_tls_sslmode="disable",
        server_login_retry=600,
    )
    pooler.client("real", "alice")
    for first in range(0, LOGIN_LIMIT, 20):
        clients = [pooler.dial() for _ in range(20)]
        for number, client in enumerate(clients, first):
            client.send(m.startup({"user": f"user{number}", "database": f"made_up{number}"}))
        for client in clients:
            with client:
                client.last_words()
    for user in ("stranger", "alice"):  # One is looked up in that database, and one is known.
        with pytest.raises(ServerError, match="too many unknown databases"):
            pooler.client("one_more", user)
    assert len(pooler.show("POOLS")) <= LOGIN_LIMIT + 1
    assert not [user for user in pooler.show("USERS") if user["name"].startswith("user")]
    assert pooler.client("real", "alice") and pooler.client().value("select 1") == "1"


def test_cancel_requests_cannot_pile_up_for_a_peer_that_hangs(limited, stand_in):
    peer = {"host": LOOPBACK, "port": stand_in(lambda connection: None).port, "pool_size": 1}
    pooler = limited(peer_id=2, peers={"1": peer}, cancel_wait_timeout=600)
    for _ in range(LOGIN_LIMIT + 2):
        send_and_hang_up(pooler, m.cancel_request(b"\0\1\0\0abc\3"))
    pooler.wait_for_log("too many are waiting for peer 1")
    pooler.wait_for("PEER_POOLS", cl_waiting_cancel_req=LOGIN_LIMIT)


# In a session


@pytest.mark.parametrize("size", [16 * MB, 16 * MB + 1])
def test_sql_of_any_length_is_read_and_pins_only_for_what_it_does(limited, size):
    pooler = limited()
    client = pooler.client()
    assert client.value("select 1".ljust(size - len(m.query("")))) == "1"
    assert pooler.show("PINS") == []
    client.query("select 1;".ljust(size) + "select pg_advisory_lock(1)")
    pooler.wait_for("PINS", reason="advisory_lock")


def test_a_named_statement_larger_than_memory_fails_alone(limited):
    client = limited().client()
    size = 2 * CAP_MB * MB
    client.send(b"P", m.int32(4 + len(b"s\0") + size + 3), b"s\0")
    send_blanks(client, size)
    assert client.ask(bytes(3), m.SYNC).error.sqlstate == "54000"
    assert client.value("select 1") == "1"


def test_statements_add_up_to_max_session_state(limited):
    client = limited().client()
    errors = [client.ask(m.parse("select 1".ljust(MB), f"s{n}"), m.SYNC).error for n in range(16)]
    assert not any(errors[:15]) and "max_session_state (16777216 bytes)" in str(errors[15])
    assert client.ask(m.call("s0"), m.SYNC).rows == [("1",)]


def test_settings_add_up_to_max_session_state(limited):
    client = limited().client()
    client.query(f"select length(set_config('my.a', repeat('x', {15 * MB}), false))")
    assert client.value("select 1") == "1"
    client.begin(f"select length(set_config('my.b', repeat('x', {MB}), false))")
    assert "larger than max_session_state" in str(client.last_words().error)


@pytest.mark.parametrize("build", [m.describe_portal, m.close_portal, m.execute])
def test_a_message_that_only_names_something_ends_where_the_servers_does(limited, direct, build):
    pooler = limited()
    client, oracle = pooler.client(), direct()
    name = "n" * (10001 - len(build("")))
    assert client.ask(build(name), m.SYNC) == oracle.ask(build(name), m.SYNC)
    server = client.backend_pid()
    oracle.send(build(name + "n"), m.SYNC)
    assert not oracle.last_words()
    assert re.fullmatch(
        "invalid message length: 10002 bytes, where type . has at most 10001",
        refusal(client, build(name + "n")[:6]),
    )
    assert pooler.client().backend_pid() == server


@pytest.mark.parametrize("tracking", ["on", "off"])
def test_a_statement_may_have_a_longer_name_than_the_server_would_describe(limited, tracking):
    client = limited(session_tracking=tracking).client()
    name = "n" * (64 * 1024 - len(m.describe_statement("")))
    server = client.backend_pid()
    assert not client.ask(m.parse("select 1", name), m.describe_statement(name), m.SYNC).error
    assert client.ask(m.call(name), m.SYNC).rows == [("1",)]
    assert not client.ask(m.close_statement(name), m.SYNC).error
    assert client.ask(m.parse("select 2", name), m.call(name), m.SYNC).rows == [("2",)]
    assert client.backend_pid() == server
    assert "has at most 65536" in refusal(client, m.describe_statement(name + "n")[:5])


@pytest.mark.parametrize("build", [m.describe_statement, m.close_statement])
def test_a_statement_that_the_server_keeps_has_the_servers_limit(limited, build):
    request = build("n" * 10000)
    assert "has at most 10001" in refusal(limited(pool_mode="session").client(), request[:5])
    assert "has at most 10001" in refusal(limited().client(), request[:6], b"\0")


def test_a_length_that_is_shorter_than_itself_is_refused_for_every_type(limited):
    pooler = limited()
    for kind in "QPBFdfDCESHcX":
        for length in (0, 3):
            with pooler.client() as client:
                assert refusal(client, kind.encode(), m.int32(length)) == "invalid message length"


def test_a_console_command_may_have_1_mb(limited):
    console = limited().console()
    assert console.query("SHOW VERSION".ljust(MB - len(m.query("")))).rows
    assert refusal(console, b"Q", m.int32(MB)) == "console command is longer than 1 MB"


# Files, the log and HTTP


def check_config(pooler):
    return pooler.run("--check", "pgbouncer.ini", **capped(pooler))


def test_includes_nest_ten_deep(new_pooler):
    pooler = new_pooler()
    pooler.write_file("pgbouncer.ini", pooler.ini_path.read_text() + "%include 1.ini\n")
    for depth in range(1, 11):
        pooler.write_file(f"{depth}.ini", f"%include {depth + 1}.ini\n")
    pooler.write_file("11.ini", "")
    status, output = check_config(pooler)
    assert status == 1 and "10.ini:1: %include is nested more than 10 deep" in output
    pooler.write_file("10.ini", "")
    assert check_config(pooler)[0] == 0


def test_name_files_of_the_hba_file_nest_four_deep(new_pooler):
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba.conf")
    pooler.write_file("hba.conf", "local all @1 trust\n")
    for depth in range(1, 5):
        pooler.write_file(str(depth), f"@{depth + 1}\n")
    pooler.write_file("5", "alice\n")
    status, output = check_config(pooler)
    assert status == 1 and "hba.conf:1: @ files are nested more than 4 deep" in output
    pooler.write_file("4", "alice\n")
    assert check_config(pooler)[0] == 0


def test_a_file_larger_than_256_mb_is_refused_unread(new_pooler):
    pooler = new_pooler()
    os.truncate(pooler.ini_path, 256 * MB + 1)
    status, output = check_config(pooler)
    assert status == 1 and "it is larger than 256 MB" in output


def test_a_log_line_is_cut_at_2048_bytes(limited):
    pooler = limited(session_tracking="off")
    assert "x" * 9000 in refusal(pooler.dial(), m.startup({**HELLO, "x" * 9000: "1"}))
    text = pooler.wait_for_log(r"WARNING (C-.*xxx)\.\.\.\n")[1]
    assert len(text) == 2048


def test_a_request_for_metrics_may_have_about_16_kb(limited):
    port = free_port()
    limited(metrics_listen=f"{LOOPBACK}:{port}")

    def status(padding):
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=30)) as web:
            web.request("GET", "/healthz", headers={"Padding": "x" * padding})
            return web.getresponse().status

    wait_until(lambda: socket.socket().connect_ex((LOOPBACK, port)) == 0)
    assert (status(15_000), status(16_384)) == (200, 431)


def test_one_caller_cannot_take_every_place_for_metrics(limited):
    port = free_port()
    limited(metrics_listen=f"{LOOPBACK}:{port}").wait_for_log("serving metrics on")

    def begin(caller):
        web = socket.create_connection((LOOPBACK, port), 30, (f"127.0.0.{caller}", 0))
        with contextlib.suppress(ConnectionError):
            web.sendall(b"GET /healthz HTTP/1.0\r\n")
        return web

    def is_served(web):
        with web, contextlib.suppress(ConnectionError):
            web.sendall(b"\r\n")
            return b" 200 " in web.recv(100)
        return False

    first = [begin(11) for _ in range(32)]
    assert not is_served(begin(11))
    second = [begin(12) for _ in range(32)]
    assert not is_served(begin(13))
    assert all([is_served(web) for web in first + second])
    wait_until(lambda: is_served(begin(13)))
