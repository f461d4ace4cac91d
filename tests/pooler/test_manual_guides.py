"""Follows the manual's guides, with the SQL and configuration that they show."""

import re

import pytest

from harness.client import ServerError
from harness.system import ROOT


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(f"```{language}\n(.*?)```", text, re.S)


@pytest.mark.parametrize("page", ["getting-started/mode-and-size.md", "guides/batch-jobs.md"])
def test_the_configurations_are_valid(new_pooler, page):
    pooler = new_pooler()
    blocks = examples(page, "ini")
    pooler.write_file("guide.ini", "".join([pooler.ini_path.read_text(), *blocks]))
    status, output = pooler.run("--check", "guide.ini")
    assert blocks and status == 0 and "warning" not in output, output


def test_each_tenant_sees_its_own_rows(cistern, direct):
    policy, by_transaction, by_session = examples("guides/row-security.md", "sql")
    direct().query(policy.replace("TO app", "TO alice"))
    pooler = cistern(default_pool_size=1)
    acme, globex = pooler.client("app", "alice"), pooler.client("app", "alice")
    items = "select item from orders"
    assert globex.query(by_session).rows == [("globe",)]
    assert acme.query(by_transaction).rows == [("acme",), ("anvil",)]
    assert acme.query(items).rows == []
    assert globex.query(items).rows == [("globe",)]


@pytest.fixture
def rotating(cistern, new_postgres):
    """A server whose role `app` has a password, and a pooler that looks passwords up in it."""
    server = new_postgres(hba="host all app,app_b all scram-sha-256\nhost all all all trust\n")
    server.sql("create role app login password 'secret'")
    return server, cistern(server=server, auth_type="scram-sha-256", auth_user="postgres")


def test_a_connected_client_outlives_a_rotation(rotating):
    server, pooler = rotating
    connected = pooler.client("app", "app", "secret")
    server.sql(examples("guides/credentials.md", "sql")[0])
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("app", "app", "secret")
    assert connected.value("select 1") == "1"

    pooler.client("app", "app", "new secret")
    pooler.admin("RECONNECT")
    pooler.admin("WAIT_CLOSE")
    assert connected.value("select 2") == "2"


def test_a_second_login_role_acts_as_the_first(rotating):
    server, pooler = rotating
    server.sql(examples("guides/credentials.md", "sql")[1])
    client = pooler.client("app", "app_b", "newer secret")
    assert client.query("select session_user, current_user").rows == [("app_b", "app")]
