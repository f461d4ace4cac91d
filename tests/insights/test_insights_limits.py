"""The limits of cistern-insights in docs/reference/limits.md, under a memory cap."""

import json
import os
import select
import socket
import subprocess
import urllib.parse

from insights_tools import BINARY, Serve

from harness.memory_cap import memory_cap

CAP_MB = 64


def run_churn(pieces):
    """The report on a log that never exists as a whole."""
    launcher, env = memory_cap(BINARY, CAP_MB)
    command = [*launcher, BINARY, "churn", "--format", "json", "-"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env={**os.environ, **env}) as process:
        process.stdin.writelines(pieces)
        output = process.communicate(timeout=100)[0]
    assert process.returncode == 0
    return json.loads(output)


def logged(message):
    return f"2026-03-02 10:00:00.000 UTC [7] LOG:  {message}".encode()


def login(user):
    return logged(f"connection authorized: user={user} database=app\n")


def test_a_line_larger_than_memory_is_passed_over():
    statement = [logged("statement: "), *[b"x" * (1 << 20)] * (3 * CAP_MB), b"\n"]
    assert run_churn([login("ann"), *statement, login("bob")])["connections"] == 2


def test_names_past_the_first_20000_are_counted_together():
    report = run_churn(login(f"user{number}") for number in range(21_000))
    users = {row["name"]: row["connections"] for row in report["by_user"]}
    assert sum(users.values()) == 21_000 and 1000 <= users["(others)"] <= 1002


def test_a_request_to_the_dashboard_may_have_about_32_kb(server, history):
    launcher, env = memory_cap(BINARY, CAP_MB)
    with Serve(history, server.dsn(user="monitor"), launcher=launcher, env=env) as serve:
        path = f"?token={serve.token}"
        statuses = [serve.get(path, {"Padding": "x" * size})[0] for size in (30_000, 32_768, 0)]
    assert statuses == [200, 431, 200]


def test_the_dashboard_holds_300_connections_and_the_next_waits(server, history):
    launcher, env = memory_cap(BINARY, CAP_MB)
    with Serve(history, server.dsn(user="monitor"), launcher=launcher, env=env) as serve:
        url = urllib.parse.urlsplit(serve.url)

        def ask():
            web = socket.create_connection((url.hostname, url.port), 30)
            request = f"HEAD /?token={serve.token} HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n"
            web.sendall(request.encode())
            return web

        kept = [ask() for _ in range(300)]
        assert all(b" 200 " in web.recv(4096) for web in kept)
        with ask() as late:
            assert not select.select([late], [], [], 0.2)[0]
            for web in kept:
                web.close()
            assert b" 200 " in late.recv(4096)
