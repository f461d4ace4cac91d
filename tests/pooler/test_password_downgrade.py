"""A host that has logged a user in by SCRAM or over TLS gets no plain password in the clear."""

import pytest

from harness import messages as m
from harness.client import ServerError, scram_secret
from harness.stand_in import read_opening, relay
from harness.system import wait_until

ADMIN = "host all postgres all trust\n"
REFUSAL = "plain password without TLS.*RELOAD"


@pytest.fixture
def server(new_postgres, authority):
    identity = authority.issue()
    server = new_postgres({"ssl_cert_file": identity.cert, "ssl_key_file": identity.key})
    server.sql(f"create user ann password '{scram_secret('sesame')}'")
    return server


def ask_by(server, method, tls):
    server.configure({"ssl": tls})
    server.set_hba(f"{ADMIN}host all ann all {method}\n")


def on_a_new_server(pooler, database="app"):
    pooler.admin("RECONNECT")
    return pooler.client(database, "ann").value("select current_user")


@pytest.mark.parametrize("method, tls", [("scram-sha-256", False), ("password", True)])
def test_only_a_reload_allows_the_step_down(cistern, server, method, tls):
    ask_by(server, method, tls)
    databases = {"app": {}, "other": {"dbname": "template1"}}
    pooler = cistern(server=server, databases=databases, passwords={"ann": "sesame"})
    assert on_a_new_server(pooler) == "ann"
    ask_by(server, "password", False)
    pooler.admin("SET default_pool_size = 7")
    for database in databases:
        with pytest.raises(ServerError, match=REFUSAL):
            on_a_new_server(pooler, database)
    with pytest.raises(ServerError, match="RELOAD failed"):
        pooler.reload(pool_mode="sometimes")
    with pytest.raises(ServerError, match=REFUSAL):
        on_a_new_server(pooler)
    pooler.reload(pool_mode="transaction")
    assert pooler.client("app", "ann").value("select current_user") == "ann"


def test_a_plain_password_may_still_go_over_tls(cistern, server):
    ask_by(server, "scram-sha-256", False)
    pooler = cistern(server=server, passwords={"ann": "sesame"}, server_tls_sslmode="allow")
    assert on_a_new_server(pooler) == "ann"
    ask_by(server, "password", True)
    assert on_a_new_server(pooler) == "ann"
    assert pooler.show("SERVERS")[-1]["tls"].startswith("TLS")


def test_another_user_of_the_host_keeps_its_plain_login(cistern):
    pooler = cistern(passwords={"by_scram": "sesame", "by_plain": "sesame"})
    for user in ("by_scram", "by_plain"):
        assert pooler.client("app", user).value("select current_user") == user


@pytest.mark.parametrize("database", ["app", "by_name", "commanded"])
def test_what_answers_in_the_place_of_the_host_hears_nothing(cistern, pg, stand_in, database):
    heard = []

    def serve(connection):
        if len(host.connections) == 1:
            return relay(connection, (pg.host, pg.port))
        read_opening(connection)
        connection.sendall(m.message("R", m.int32(3)))
        heard.append(connection.recv(1000))

    host = stand_in(serve)
    others = {"by_name": {"host": "localhost"}, "commanded": {"password_command": "echo sesame"}}
    pooler = cistern(
        databases={name: {"port": host.port, **others.get(name, {})} for name in ("app", *others)},
        passwords={"by_scram": "sesame"},
        server_tls_sslmode="disable",
    )
    pooler.client("app", "by_scram").query("select 1")
    pooler.admin("RECONNECT")
    with pytest.raises(ServerError, match=REFUSAL):
        pooler.client(database, "by_scram").query("select 1")
    assert wait_until(lambda: heard) == [b""]
