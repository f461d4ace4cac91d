"""Running cistern-insights."""

import base64
import json
import os
import re
import subprocess
import urllib.error
import urllib.request

import pytest
from harness.pooler import Pooler
from harness.system import build_dir, wait_until
from log_samples import TOTALS

BINARY = build_dir() / "bin/cistern-insights"
PGBOUNCER = "/usr/sbin/pgbouncer"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_insights(*arguments, stdin=b"", env=None):
    done = subprocess.run(
        [BINARY, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env={**os.environ, "TZ": "UTC", **(env or {})},
        timeout=100,
    )
    assert done.returncode in (0, 1, 2) and b"Sanitizer" not in done.stderr, done.stderr
    assert b"runtime error" not in done.stderr, done.stderr
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def churn(*arguments, **options):
    """The JSON report."""
    status, output, errors = run_insights("churn", "--format", "json", *arguments, **options)
    assert status == 0, errors
    return json.loads(output)


def refusal(*arguments, **options):
    """The message of a run that must fail."""
    status, output, errors = run_insights(*arguments, **options)
    assert status != 0 and not output
    return errors


def totals(report):
    return report["connections"], report["disconnections"], report["failed_logins"]


def connections_by(report, trait):
    return {row["name"]: row["connections"] for row in report[f"by_{trait}"] if row["connections"]}


def check_story(report):
    """That this is the report on log_samples.story()."""
    assert totals(report) == TOTALS
    assert report["skipped_lines"] == 0
    assert report["period"]["seconds"] == 11
    assert report["peak_concurrency"]["count"] == 2
    assert report["session_ms"]["max"] == 6000
    assert connections_by(report, "user") == {"app": 2, "reports": 1}
    assert connections_by(report, "database") == {"shop": 3}
    assert connections_by(report, "host") == {"10.0.0.7": 2, "10.0.0.8": 1}
    assert connections_by(report, "application") == {"web": 2, "nightly job": 1}


class Serve:
    """A running `cistern-insights serve`, on a free loopback port."""

    def __init__(self, history, dsn, *arguments, token="", launcher=(), env=None):
        self.errors = history.with_suffix(".stderr")
        command = [BINARY, "serve", "--db", dsn, "--history", history, "--listen", 0, *arguments]
        with self.errors.open("ab") as errors:
            self.process = subprocess.Popen(
                [*launcher, *map(str, command)],
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env={**os.environ, "CISTERN_INSIGHTS_TOKEN": token, **(env or {})},
            )
        address = re.search(r"(http://[^?\s]+)(?:\?token=(\S+))?", self.process.stdout.readline())
        assert address, self.errors.read_text()
        self.link, self.url, self.token = address[0], address[1], address[2] or token

    def __enter__(self):
        return self

    def __exit__(self, *_):
        killed = self.process.poll() == -9
        self.process.terminate()
        self.process.communicate(timeout=60)
        assert killed or self.process.returncode == 0, self.errors.read_text()

    def get(self, path, headers=None, method="GET"):
        """The status and body. The token is sent unless there are other headers."""
        if headers is None:
            secret = base64.b64encode(f"anyone:{self.token}".encode()).decode()
            headers = {"Authorization": f"Basic {secret}"}
        request = urllib.request.Request(self.url + path, headers=headers or {}, method=method)
        try:
            with _direct.open(request, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def overview(self, query="last=3m"):
        status, body = self.get(f"api/overview?{query}")
        assert status == 200, body
        return json.loads(body)

    def wait_for(self, condition, query="last=3m"):
        """The first overview for which `condition` holds."""
        seen = {}

        def check():
            seen.update(self.overview(query))
            return condition(seen)

        try:
            wait_until(check, timeout=60)
        except TimeoutError:
            raise TimeoutError({key: seen[key] for key in ("status", "findings", "top")}) from None
        return seen

    def wait_for_samples(self, count=1):
        """Waits for that many more samples of the database."""
        before = sampled(self.overview())
        return self.wait_for(lambda view: sampled(view) >= before + count)


def sampled(view):
    return view["metrics"]["seconds_sampled"]["value"]


def top(view, dimension):
    return {row["name"]: row for row in view["top"][dimension]}


def finding(view, kind):
    return next((each for each in view["findings"] if each["kind"] == kind), {})


def start_query(connection, sql):
    connection.pgconn.send_query(sql.encode())
    return connection


def start_waiting(server, sql, **options):
    """A new connection on which `sql` has come to its sleep or lock, for any sample to see."""
    connection = start_query(server.connect(**options), sql)
    query = "select wait_event_type in ('Timeout', 'Lock') from pg_stat_activity where pid = %s"
    wait_until(lambda: server.value(query, [connection.info.backend_pid]), what=f"{sql!r} to wait")
    return connection


def run_until_sampled(serve, server, sql, **options):
    """Runs `sql`, which must take advisory lock 1, and holds it there until it has been seen."""
    waiting = "select count(*) from pg_locks where not granted"
    with server.connect(**options) as client:
        with server.connect() as gate:
            gate.execute("select pg_advisory_lock(1)")
            start_query(client, sql)
            wait_until(lambda: server.value(waiting))
            serve.wait_for_samples(2)
        while result := client.pgconn.get_result():
            assert not result.error_message


def pooler_for(server, binary, **settings):
    """With a pool of one server for the database `app`, unless `settings` say otherwise."""
    if not binary.exists():
        pytest.skip(f"{binary} is not built")
    databases = {"app": {"host": server.host, "port": server.port, "dbname": "postgres"}}
    usual = {"pool_mode": "transaction", "default_pool_size": 1, "stats_users": "monitor"}
    return Pooler(usual | settings, databases, passwords={"monitor": ""}, binary=binary)


def watch(server, history, *arguments, poolers=()):
    consoles = [word for each in poolers for word in ("--pooler", each.dsn("pgbouncer", "monitor"))]
    return Serve(history, server.dsn(user="monitor"), *consoles, *arguments)
