"""Patroni switches the writer under load, and every acknowledged commit is there once."""

import json
import shutil
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from harness.postgres import TRUST_ALL, pg_bin
from harness.system import LOOPBACK, as_server, free_port, server_folder, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(
        not (shutil.which("patroni") and shutil.which("etcd")), reason="needs patroni and etcd"
    ),
]

CLIENTS = 8
SCRIPT = "\\set n :n + 1\ninsert into ledger values (:round, :client_id, :n);\n"


def url(port):
    return f"http://{LOOPBACK}:{port}"


def request(address, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(address, body and json.dumps(body).encode(), timeout=60) as response:
        return response.read().decode()


class Cluster:
    """etcd and two Patroni members, with strictly synchronous replication."""

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self.dir = server_folder("cistern-patroni-")
        cleanup.callback(shutil.rmtree, self.dir, ignore_errors=True)
        self.ports = {"one": free_port(), "two": free_port()}
        self._apis = {name: free_port() for name in self.ports}
        self._etcd, peer = free_port(), url(free_port())
        self._spawn(
            "etcd",
            "etcd",
            f"--data-dir={self.dir}/etcd",
            f"--listen-client-urls={url(self._etcd)}",
            f"--advertise-client-urls={url(self._etcd)}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        for name in self.ports:
            (self.dir / f"{name}.yml").write_text(json.dumps(self._configuration(name)))
            self._spawn(name, "patroni", self.dir / f"{name}.yml")

    def _spawn(self, name, *command):
        log = self.dir / f"{name}.log"
        with log.open("wb") as output:
            options = {"env": {"PATH": "/usr/bin:/bin"}, **as_server()}
            process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        self._cleanup.callback(lambda: print(name, log.read_text()[-3000:]))
        self._cleanup.callback(process.wait, 120)
        self._cleanup.callback(process.terminate)

    def _configuration(self, name):
        api, server = (f"{LOOPBACK}:{ports[name]}" for ports in (self._apis, self.ports))
        return {
            "scope": "test",
            "name": name,
            "restapi": {"listen": api, "connect_address": api},
            "etcd3": {"hosts": f"{LOOPBACK}:{self._etcd}"},
            "watchdog": {"mode": "off"},
            "bootstrap": {
                "dcs": {"loop_wait": 1, "synchronous_mode": True, "synchronous_mode_strict": True},
                "initdb": ["no-sync"],
            },
            "postgresql": {
                "listen": server,
                "connect_address": server,
                "data_dir": f"{self.dir}/{name}",
                "bin_dir": str(pg_bin()),
                "pgpass": f"{self.dir}/{name}.pgpass",
                "pg_hba": TRUST_ALL.splitlines(),
                "authentication": {
                    "superuser": {"username": "postgres"},
                    "replication": {"username": "replicator"},
                },
                "parameters": {"unix_socket_directories": str(self.dir), "fsync": "off"},
            },
        }

    def settled(self):
        """Waits for a leader with a synchronous standby, and returns their names."""

        def roles():
            with suppress(OSError, KeyError):
                members = json.loads(request(f"{url(self._apis['one'])}/cluster"))["members"]
                names = {m["role"]: m["name"] for m in members if m["state"] != "stopped"}
                return names["leader"], names["sync_standby"]

        return wait_until(roles, 180, "a leader and a synchronous standby")

    def entry(self):
        """The options of a [databases] entry."""
        return {
            "host": f"{LOOPBACK},{LOOPBACK}",
            "port": ",".join(map(str, self.ports.values())),
            "dbname": "postgres",
            "target_session_attrs": "read-write",
        }

    def switch_over(self, leader, candidate):
        request(f"{url(self._apis[leader])}/switchover", {"leader": leader, "candidate": candidate})

    def sql(self, name, query):
        with psycopg.connect(host=LOOPBACK, port=self.ports[name], user="postgres") as connection:
            return connection.execute(query).fetchall()


def start_pgbench(pooler, cleanup, round_number, seconds):
    """Each client numbers its rows from 1. A line in a log is a commit that was acknowledged."""
    command = [pg_bin() / "pgbench", "-n", "-M", "prepared", f"-c{CLIENTS}", f"-T{seconds}"]
    command += ["-R100", "-Dn=0", f"-Dround={round_number}"]
    command += ["-f", pooler.write_file("load.sql", SCRIPT)]
    command += ["-l", f"--log-prefix={pooler.dir}/acks{round_number}", pooler.dsn()]
    process = subprocess.Popen(command)
    cleanup.callback(process.kill)
    return process


def acknowledged(pooler, round_number):
    [log] = pooler.dir.glob(f"acks{round_number}.*")
    clients = [int(line.split()[0]) for line in log.read_text().splitlines()]
    return {(c, n + 1) for c in set(clients) for n in range(clients.count(c))}


def test_every_acknowledged_commit_survives_a_switchover_once(cistern, cleanup):
    cluster = Cluster(cleanup)
    cluster.settled()
    pooler = cistern(databases={"app": cluster.entry()}, host_check_timeout=30)
    idle = pooler.client()
    columns = "round int, client int, n int, port int default inet_server_port()"
    idle.query(f"create table ledger ({columns})")

    for number in range(2):
        leader, candidate = cluster.settled()
        rows = f"from ledger where round = {number}"
        load = start_pgbench(pooler, cleanup, number, seconds=30)
        wait_until(lambda: cluster.sql(leader, f"select count(*) > 100 {rows}") == [(True,)])
        cluster.switch_over(leader, candidate)
        # With 2, clients that had a statement in flight were told so, and stopped.
        assert load.wait(180) in (0, 2)

        assert idle.value("show port") == str(cluster.ports[candidate])
        found = cluster.sql(candidate, f"select client, n {rows}")
        acks = acknowledged(pooler, number)
        assert len(found) == len(set(found))
        assert acks <= set(found)
        assert len(found) - len(acks) <= CLIENTS  # The one in flight may have been committed.
        assert cluster.sql(candidate, f"select count(distinct port) {rows}") == [(2,)]


def test_django_reads_its_writes_from_the_standby_through_a_switchover(cistern, cleanup):
    cluster = Cluster(cleanup)
    leader, candidate = cluster.settled()
    entry = {**cluster.entry(), "read_from": "standbys"}
    pooler = cistern(databases={"app": entry}, host_check_timeout=30)
    command = [sys.executable, Path(__file__).with_name("django_shop.py"), str(pooler.port)]
    shop = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    cleanup.callback(shop.kill)

    def wait_for_reads_on(name):
        def is_enough():
            assert shop.poll() is None, "the application has failed"
            rows = pooler.show("READS", host=f"{LOOPBACK}:{cluster.ports[name]}")
            return sum(row["requests"] for row in rows) > 200

        wait_until(is_enough, 180, f"reads on {name}")

    wait_for_reads_on(candidate)
    cluster.switch_over(leader, candidate)
    wait_for_reads_on(leader)
    added = shop.communicate(timeout=60)[0].split()
    assert shop.returncode == 0
    found = {name for (name,) in cluster.sql(candidate, "select username from auth_user")}
    assert set(added) <= found and len(found) - len(added) <= 1
