"""What the log says when PostgreSQL no longer takes the pooler's password, and that it helps."""

import re

import pytest

from harness.client import ServerError, md5_secret, scram_secret
from harness.replicas import host_list
from harness.system import wait_until


@pytest.fixture
def server(new_postgres):
    """It asks `app` for its password: by SCRAM, unless it has an MD5 hash."""
    started = new_postgres(hba="host all app all md5\nhost all all all trust\n")
    started.sql(f"create role app login password '{scram_secret('old')}'")
    return started


def secret_in(server):
    return server.value("select rolpassword from pg_authid where rolname = 'app'")


def logged_cause(pooler, client):
    """Why the pool could open no server for a client that had been connected all along."""
    before = len(pooler.log())
    pooler.admin("RECONNECT")
    pooler.admin("WAIT_CLOSE")
    with pytest.raises(ServerError):
        client.query("select 1")
    line = re.compile(r"S-\S+ app/app@\S+ cause: (.*)")
    return wait_until(lambda: line.search(pooler.log(), before))[1]


@pytest.mark.parametrize(
    "secret_of, new",
    [(scram_secret, "new"), (scram_secret, "old"), (lambda text: md5_secret("app", text), "new")],
    ids=["scram", "scram of the same text", "md5"],
)
def test_with_auth_query_one_login_is_the_cure(cistern, server, secret_of, new):
    server.sql(f"alter role app password '{secret_of('old')}'")
    pooler = cistern(server=server, auth_type="md5", auth_user="postgres")
    unlucky, lucky = (pooler.client("app", "app", "old") for _ in range(2))
    server.sql(f"alter role app password '{secret_of(new)}'")
    cause = logged_cause(pooler, unlucky)
    assert "log in once" in cause and "auth_file" not in cause
    pooler.client("app", "app", new)
    assert lucky.value("select 1") == "1"


def test_with_a_listed_secret_the_cure_has_two_steps(cistern, server):
    pooler = cistern(server=server, auth_type="scram-sha-256", passwords={"app": secret_in(server)})
    first, second, lucky = (pooler.client("app", "app", "old") for _ in range(3))
    server.sql("alter role app password 'new'")
    assert "from pg_authid to auth_file, and then log in once" in logged_cause(pooler, first)
    pooler.passwords["app"] = secret_in(server)
    pooler.reload()
    assert "is gone; log in once" in logged_cause(pooler, second)
    pooler.client("app", "app", "new")
    assert lucky.value("select 1") == "1"


def test_with_a_command_the_cure_is_in_its_answer(cistern, server):
    pooler = cistern(server=server, passwords={"app": ""}, password_command="echo old")
    client = pooler.client("app", "app")
    server.sql("alter role app password 'new'")
    assert "what password_command prints" in logged_cause(pooler, client)


def test_a_host_check_gives_its_cure_once(cistern, server):
    entry = host_list([server], "read-write", user="app", password="wrong")
    often = {"host_check_interval": 0.05, "server_login_retry": 0.05}
    pooler = cistern(server=server, databases={"app": entry}, **often)
    wait_until(lambda: server.log().count("password authentication failed") > 3)
    pooler.wait_for_log("checked as app/app, cause: .*correct the password")
    assert pooler.log().count("cause:") == 1
