"""Fixtures for the pooler's tests. Most tests need only `cistern`, and some `pg` or `direct`."""

import os
import resource
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from harness.certificates import Authority
from harness.client import Client, md5_secret, scram_secret
from harness.messages import query
from harness.pooler import Pooler
from harness.postgres import TRUST_ALL, Postgres
from harness.stand_in import StandIn
from harness.system import server_account, server_folder, wait_until

# The server trusts postgres, alice and bob. It asks the other three for the password "sesame".
HBA = f"""\
host all by_plain 127.0.0.1/32 password
host all by_md5   127.0.0.1/32 md5
host all by_scram 127.0.0.1/32 scram-sha-256
{TRUST_ALL}"""
ROLES = f"""
create role alice login;
create role bob login;
create role by_plain login password '{scram_secret("sesame")}';
create role by_md5 login password '{md5_secret("by_md5", "sesame")}';
create role by_scram login password '{scram_secret("sesame")}';
"""
OTHER_BACKENDS = """
from pg_stat_activity
where backend_type in ('client backend', 'walsender') and pid <> pg_backend_pid()
"""


@pytest.fixture(scope="session", autouse=True)
def process_settings():
    """Allows for thousands of connections, and keeps a preloaded libpq out of child processes."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    os.environ.pop("LD_PRELOAD", None)


@pytest.fixture(scope="session")
def shared_postgres():
    with Postgres({"wal_level": "logical", "autovacuum": False}, hba=HBA) as server:
        server.sql(ROLES)
        server.sql("create database app")
        with server.connect("app") as janitor:
            yield server, janitor


@pytest.fixture
def pg(shared_postgres):
    """A server with an empty database `app`, shared by the tests that one process runs.

    A test that stops or reconfigures a server uses `new_postgres` instead.
    """
    server, janitor = shared_postgres
    ending = f"select count(pg_terminate_backend(pid)) {OTHER_BACKENDS}"
    wait_until(lambda: janitor.execute(ending).fetchone() == (0,), what="old sessions to end")
    janitor.execute(
        "drop schema public cascade; create schema public; grant all on schema public to public"
    )
    return server


@pytest.fixture
def backends(pg, shared_postgres):
    """backends("state = 'active'") is the set of the process ids of such sessions on `pg`."""
    _, janitor = shared_postgres

    def pids(condition="true"):
        return {pid for (pid,) in janitor.execute(f"select pid {OTHER_BACKENDS} and {condition}")}

    return pids


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def direct(pg, cleanup):
    """Makes clients that are connected straight to `pg`: the oracle."""

    def connect(user="postgres", **parameters):
        client = cleanup.enter_context(Client((pg.host, pg.port)))
        return client.login(user, "app", parameters=parameters)

    return connect


class Gate:
    """Keeps queries running for as long as a test wants: `sql` waits until `open` is called."""

    sql = "select pg_advisory_xact_lock_shared(7)"

    def __init__(self, holder, backends):
        self._holder = holder
        self._backends = backends
        holder.query("select pg_advisory_lock(7)")

    def wait_for(self, count=1):
        """Waits until exactly that many queries stand at the gate."""
        wait_until(lambda: len(self.waiting()) == count, what=f"{count} queries at the gate")

    def waiting(self):
        return self._backends("wait_event = 'advisory'")

    def open(self):
        self._holder.query("select pg_advisory_unlock(7)")


@pytest.fixture
def gate(direct, backends):
    return Gate(direct(), backends)


@pytest.fixture
def same_as_direct(direct):
    """Checks that a client gets the replies of a direct connection, with a new table `t`.

    A step is the bytes to send and the kinds of message that end its replies: (sync + sync, "ZZ").
    `between` is called whenever the client is idle after a step.
    """

    def play(client, steps, between):
        admin.query("drop table if exists t; create table t (n int primary key)")
        transcript = []
        for request, endings in steps:
            client.send(request)
            replies = [client.reply(ending) for ending in endings]
            transcript += [reply.transcript() for reply in replies]
            if endings.endswith("Z") and replies[-1].status == "I":
                between()
        return transcript

    def check(client, steps, between=lambda: None):
        steps = [*steps, (query("select n from t order by n"), "Z")]
        expected = play(direct(), steps, lambda: None)
        assert play(client, steps, between) == expected

    admin = direct()
    return check


@pytest.fixture
def new_postgres(cleanup):
    """Starts servers of the test's own. Takes the arguments of `Postgres`."""
    return lambda *arguments, **options: cleanup.enter_context(Postgres(*arguments, **options))


@pytest.fixture
def stand_in(cleanup):
    """Starts listeners that play a server. Takes the arguments of `StandIn`."""
    return lambda *arguments, **options: cleanup.enter_context(StandIn(*arguments, **options))


@pytest.fixture
def new_pooler(pg, cleanup):
    """As `cistern`, but leaves starting the pooler to the test."""

    def make(
        databases=None, users=None, peers=None, classes=None, passwords=None, server=pg, **settings
    ):
        target = {"host": server.host, "port": server.port}
        dbname = "app" if server is pg else "postgres"
        pooler = Pooler(
            {
                "pool_mode": "transaction",
                "workers": os.environ.get("CISTERN_WORKERS", 2),
                "io_backend": os.environ.get("CISTERN_IO_BACKEND", "auto"),
                "query_wait_notify": 0,  # Or a slow machine would add a notice to some replies.
                **settings,
            },
            {
                name: {**target, "dbname": None if name == "*" else dbname, **options}
                for name, options in (databases or {"app": {}}).items()
            },
            users=users,
            peers=peers,
            classes=classes,
            passwords={"postgres": "admin-secret", "alice": "", "bob": "", **(passwords or {})},
        )
        cleanup.callback(pooler.destroy)
        cleanup.callback(lambda: print(pooler.log()[-8000:]))  # Shown if the test fails.
        return pooler

    return make


@pytest.fixture
def cistern(new_pooler):
    """Starts poolers in transaction mode, in front of `pg` or the given `server`.

        cistern(default_pool_size=1, databases={"app": {}, "other": {"user": "alice"}})

    Keywords are settings, apart from `databases`, `users`, `peers`, `classes` and `passwords`. A
    crash or a sanitizer's report fails the test.
    """
    return lambda **options: new_pooler(**options).start()


@pytest.fixture
def with_mounts():
    """Options for `Pooler.start` by which it alone sees other files: {"/etc/pam.d": folder}."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("a mount namespace needs root")

    def options(mounts):
        steps = [shlex.join(["mount", "--rbind", str(s), str(t)]) for t, s in mounts.items()]
        account = server_account()
        become = f"setpriv --reuid {account.pw_uid} --regid {account.pw_gid} --clear-groups"
        steps.append(f'exec {become} "$@"')
        launcher = ["unshare", "--mount", "sh", "-ec", "\n".join(steps), "sh"]
        return {"launcher": launcher, "privileged": True}

    return options


@pytest.fixture(scope="session")
def certificate_folder():
    folder = server_folder("cistern-certificates-")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def authority(certificate_folder):
    return Authority(certificate_folder)


@pytest.fixture(scope="session")
def other_authority(certificate_folder):
    return Authority(certificate_folder)


@pytest.fixture(scope="session")
def client_tls(authority):
    """The settings with which a pooler offers TLS to clients."""
    return {"client_tls_sslmode": "allow", **authority.issue().settings("client")}
