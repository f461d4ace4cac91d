"""Starting from DATABASE_URL, and settings from variables."""

import signal
from urllib.parse import quote

import psycopg
import pytest

from harness.client import ServerError, scram_secret
from harness.replicas import replicated
from harness.system import free_port, wait_until


def url_of(server, login="by_scram:sesame", rest="app"):
    return f"postgres://{login}@{server.host}:{server.port}/{rest}"


def test_a_url_alone_gives_a_pooler(new_pooler, pg):
    pooler = new_pooler().start_from(DATABASE_URL=url_of(pg), CISTERN_STATS_USERS="by_scram")
    pooler.wait_for_log(f"connect to postgres://by_scram@localhost:{pooler.port}/app\n")
    first, second = (pooler.client("app", "by_scram", "sesame") for _ in range(2))
    assert first.login_method == "scram"
    assert first.backend_pid() == second.backend_pid()
    assert pooler.listening_addresses() <= {"127.0.0.1", "::1"}
    for login in [("by_scram", "wrong"), ("alice", "")]:
        with pytest.raises(ServerError, match="authentication failed"):
            pooler.client("app", *login)
    rows = pooler.client("pgbouncer", "by_scram", "sesame").query("SHOW CONFIG").rows
    assert ("default_pool_size", "auto") in [row[:2] for row in rows]
    assert "sesame" not in pooler.log() + str(rows)


def test_a_password_may_hold_anything(new_pooler, new_postgres):
    password = "p@ss:/?#%&= \"'\\;é"
    server = new_postgres(hba="host all odd all scram-sha-256\nhost all postgres all trust\n")
    server.sql(f"create role odd login password '{scram_secret(password)}'")
    url = url_of(server, "odd:" + quote(password, safe=""), "")
    pooler = new_pooler().start_from(DATABASE_URL=url)
    assert pooler.client("postgres", "odd", password).value("select current_user") == "odd"


def test_a_url_needs_no_user_if_a_file_lists_them(new_pooler, pg):
    pooler = new_pooler()
    users = pooler.write_file("users", '"by_scram" "sesame"\n')
    pooler.start_from(DATABASE_URL=f"postgres://{pg.host}:{pg.port}/app", CISTERN_AUTH_FILE=users)
    pooler.wait_for_log(f"connect to postgres://localhost:{pooler.port}/app\n")
    assert pooler.client("app", "by_scram", "sesame").value("select 1") == "1"


def test_a_url_finds_the_writer_among_its_hosts(new_pooler, cleanup):
    primary, standby = cleanup.enter_context(replicated(1))
    hosts = f"{standby.host}:{standby.port},{primary.host}:{primary.port}"
    for target, in_recovery in [("read-write", "f"), ("standby", "t")]:
        url = f"postgresql://postgres:x@{hosts}/postgres?target_session_attrs={target}"
        client = new_pooler().start_from(DATABASE_URL=url).client("postgres", "postgres", "x")
        assert client.value("select pg_is_in_recovery()") == in_recovery


@pytest.mark.parametrize("parameters", ["sslmode=disable&", "client_encoding=auto"])
def test_a_url_that_libpq_takes_works(new_pooler, pg, parameters):
    url = url_of(pg, rest=f"app?{parameters}")
    psycopg.connect(url).close()
    pooler = new_pooler().start_from(DATABASE_URL=url)
    assert pooler.client("app", "by_scram", "sesame").value("select 1") == "1"


def test_a_url_can_demand_tls(new_pooler, pg):
    pooler = new_pooler().start_from(
        DATABASE_URL=url_of(pg, rest="app?sslmode=require"), CISTERN_QUERY_WAIT_TIMEOUT="0.2"
    )
    with pytest.raises(ServerError):
        pooler.client("app", "by_scram", "sesame")
    pooler.wait_for_log("cause: the server has no TLS")


def test_variables_win_over_the_file_at_every_reload(new_pooler):
    pooler = new_pooler(max_client_conn=7, min_pool_size=0)
    pooler.start(env={"CISTERN_MAX_CLIENT_CONN": "9", "DATABASE_URL": "postgres://a:b@c/other"})
    pooler.reload(min_pool_size=1)
    values = {row["key"]: row["value"] for row in pooler.show("CONFIG")}
    assert (values["max_client_conn"], values["min_pool_size"]) == (9, 1)
    assert not pooler.show("DATABASES", name="other")


def test_a_secret_in_a_file_is_read_again_on_reload(new_pooler, pg):
    pooler = new_pooler()
    secret = pooler.write_file("url", url_of(pg, "alice:first") + "\r\n")
    pooler.start_from(DATABASE_URL_FILE=secret, CISTERN_ADMIN_USERS="alice")
    console = pooler.client("pgbouncer", "alice", "first")
    pooler.write_file("url", url_of(pg, "alice:second"))
    console.query("RELOAD")
    pooler.client("app", "alice", "second")
    with pytest.raises(ServerError):
        pooler.client("app", "alice", "first")


def test_the_variables_of_a_kubernetes_service_are_ignored(new_pooler):
    link = f"tcp://127.0.0.1:{free_port()}"
    names = ["PORT", "PORT_6432_TCP", "PORT_6432_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_METRICS"]
    variables = {f"CISTERN_{name}": link for name in [*names, "LISTEN_PORT", "PEERS_PORT"]}
    result = new_pooler().run("--check", "pgbouncer.ini", env=variables)
    assert result == (0, "pgbouncer.ini: the configuration is valid\n")


def test_with_nothing_to_go_by_it_says_what_to_give(new_pooler):
    status, output = new_pooler().run()
    assert status == 1 and "name a file, or set DATABASE_URL=" in output


def test_a_live_upgrade_needs_no_file(new_pooler, pg):
    pooler = new_pooler().start_from(DATABASE_URL=url_of(pg), CISTERN_ADMIN_USERS="by_scram")
    client = pooler.client("app", "by_scram", "sesame")
    pooler.signal(signal.SIGRTMIN)
    pooler.wait_for_log("handed over to process")
    console = pooler.client("pgbouncer", "by_scram", "sesame")
    try:
        assert client.value("select 1") == "1"
        wait_until(lambda: not pooler.running)
    finally:
        console.begin("SHUTDOWN")
        console.last_words()
