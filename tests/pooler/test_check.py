"""--check, --connect, --health, init, and what the log says of a failed login."""

import re

import pytest

from harness.client import ServerError, md5_secret, scram_secret
from harness.replicas import host_list, replicated
from harness.system import free_port

SECRET = scram_secret("sesame")


@pytest.mark.parametrize(
    "options, error",
    [
        ({"auth_user": "by_scram", "passwords": {"by_scram": SECRET}}, "only a SCRAM secret"),
        ({"auth_type": "any"}, "the entry needs user="),
        ({"databases": {"app": {"host": "${DB_HOST}"}}}, "variables are not expanded"),
        ({"databases": {"app": {"host": "localhost:5432"}}}, "a port goes in port="),
        ({"auth_user": "alice", "auth_dbname": "absent"}, '"absent" is not in [databases]'),
    ],
)
def test_check_catches_what_cannot_work(new_pooler, options, error):
    pooler = new_pooler(**options)
    status, output = pooler.run("--check", "pgbouncer.ini")
    assert status == 1 and re.search(f"^error: .*{re.escape(error)}", output, re.M)
    pooler.start().wait_for_log(f"WARNING .*{re.escape(error)}")


@pytest.mark.parametrize(
    "setting, value, kind, advice",
    [
        ("listen_addr", "${POD_IP}", "error", "put it in CISTERN_LISTEN_ADDR"),
        ("listen_addr", "::1, 127.0.0.1:6432", "error", "a port goes in listen_port"),
        ("metrics_listen", "$POD_IP:9127", "error", "put it in CISTERN_METRICS_LISTEN"),
        ("auth_user", "${DB_USER}", "warning", "put it in CISTERN_AUTH_USER"),
        ("unix_socket_dir", "/nonexistent", "warning", '"/nonexistent" does not exist'),
        ("logfile", "absent/log", "warning", '"absent" does not exist'),
        ("pidfile", "absent/pid", "warning", '"absent" does not exist'),
    ],
)
def test_check_names_a_setting_that_may_not_work(new_pooler, setting, value, kind, advice):
    status, output = new_pooler(**{setting: value}).run("--check", "pgbouncer.ini")
    [problem] = re.findall("^(?:error|warning): .*", output, re.M)
    assert re.match(f"{kind}: .*{setting}.*{advice}", problem) and status == (kind == "error")


def test_check_wants_no_folder_for_an_abstract_socket_or_a_bare_name(new_pooler):
    pooler = new_pooler(unix_socket_dir="@cistern", logfile="log", pidfile="pid")
    assert pooler.run("--check", "pgbouncer.ini")[1].count("\n") == 1


def test_check_catches_a_url_that_names_the_pooler(new_pooler):
    pooler = new_pooler()
    url = f"postgres://app:sesame@127.0.0.1:{pooler.port}/app"
    variables = {"DATABASE_URL": url, "CISTERN_LISTEN_PORT": str(pooler.port)}
    status, output = pooler.run("--check", env=variables)
    assert status == 1 and "the pooler's own address" in output


def test_connect_tries_each_database_and_explains_each_failure(new_pooler):
    cures = {
        "closed": ({"port": free_port()}, "check the host and port"),
        "absent": ({"dbname": "absent"}, "create it, or correct dbname"),
        "mistyped": ({"user": "by_scram", "password": "wrong"}, "correct the password"),
        "nobody": ({"user": "nobody"}, "the role exists with LOGIN"),
        "hashed": ({"user": "by_scram", "password": md5_secret("by_scram", "x")}, "an MD5 hash"),
        "lookup": ({"auth_user": "alice"}, "cistern init"),
    }
    databases = {"app": {}, **{name: options for name, (options, _) in cures.items()}}
    status, output = new_pooler(databases).run("--check", "--connect", "pgbouncer.ini")
    assert status == 1 and re.search('^ok: database "app" .*PostgreSQL', output, re.M)
    for name, (_, cure) in cures.items():
        assert re.search(f'^error: .*"{name}".*\n  .*{cure}', output, re.M), name


def test_connect_passes_users_whose_password_comes_with_their_login(new_pooler):
    pooler = new_pooler()
    pooler.write_file("userlist.txt", f'"by_scram" "{SECRET}"\n')
    status, output = pooler.run("--check", "--connect", "pgbouncer.ini")
    assert status == 0 and "the server answers" in output


def test_connect_wants_one_host_of_the_right_role(new_pooler, cleanup):
    primary, standby = cleanup.enter_context(replicated(1))
    for hosts, expected in [([standby, primary], 0), ([standby], 1)]:
        pooler = new_pooler({"postgres": host_list(hosts, "read-write")}, server=primary)
        status, output = pooler.run("--check", "--connect", "pgbouncer.ini")
        assert (status, "no host suits" in output) == (expected, bool(expected))


@pytest.mark.parametrize("listen_addr", ["localhost", ""])
def test_health_tells_whether_the_pooler_answers(new_pooler, listen_addr):
    pooler = new_pooler(listen_addr=listen_addr)
    assert pooler.run("--health", "pgbouncer.ini")[0] == 1
    assert pooler.start().run("--health", "pgbouncer.ini")[0] == 0
    assert "pooler error" not in pooler.log()


def test_the_log_has_the_cause_that_the_client_is_not_told(cistern):
    passwords = {"plain": "sesame", "hashed": md5_secret("hashed", "wrong"), "empty": ""}
    pooler = cistern(auth_type="scram-sha-256", passwords=passwords)
    causes = {
        "plain": "password differs",
        "hashed": "the MD5 hash",
        "empty": "has no password",
        "stranger": "add it to auth_file",
    }
    told = set()
    for user, cause in causes.items():
        with pytest.raises(ServerError) as refusal:
            pooler.client("app", user, "wrong")
        told.add(str(refusal.value))
        assert re.search(f"app/{user}@.* cause: .*{cause}", pooler.log())
    assert len(told) == 1


def test_the_log_has_the_cure_for_a_failed_server_login(cistern):
    pooler = cistern(passwords={"by_scram": SECRET})
    with pytest.raises(ServerError, match="wrong password type"):
        pooler.client("app", "by_scram")
    pooler.wait_for_log('cause: the pooler has only a SCRAM secret for "by_scram".*plain password')


@pytest.fixture
def folder(new_pooler):
    """A pooler with no files."""
    pooler = new_pooler()
    (pooler.dir / "userlist.txt").unlink()
    return pooler


def test_init_gives_a_lookup_that_can_do_nothing_else(folder, new_postgres):
    server = new_postgres(hba="host all postgres all trust\nhost all all all scram-sha-256\n")
    server.sql(f"create role ann login password '{SECRET}'")
    server.sql(f"create role old login password '{SECRET}' valid until '2001-01-01'")
    server.sql(f"create role boss login superuser password '{SECRET}'")
    name = "ann's shop"
    server.sql(f'create database "{name}"')
    url = f"postgres://ann:sesame@{server.host}:{server.port}/ann's%20shop"
    assert folder.run("init", url)[0] == 0
    for secret in ("userlist.txt", "cistern-auth.sql"):
        assert (folder.dir / secret).stat().st_mode & 0o777 == 0o600
    status, output = folder.run("--check", "--connect", "cistern.ini")
    assert status == 1 and output.count("error: database") == 1
    server.run("psql", "-v", "ON_ERROR_STOP=1", "-f", folder.dir / "cistern-auth.sql", name)
    assert folder.run("--check", "--connect", "cistern.ini")[0] == 0

    folder.start_from(CISTERN_CONFFILE="cistern.ini")
    ann = folder.client(name, "ann", "sesame")
    with pytest.raises(ServerError, match="permission denied"):
        ann.query("select cistern_auth.lookup('ann')")
    for user in ("old", "boss"):
        with pytest.raises(ServerError, match="authentication failed"):
            folder.client(name, user, "sesame")
    assert not server.value("select has_table_privilege('cistern_auth', 'pg_authid', 'select')")


@pytest.mark.parametrize("existing", ["cistern.ini", "userlist.txt", "cistern-auth.sql"])
def test_init_overwrites_nothing(folder, pg, existing):
    mine = folder.write_file(existing, "mine")
    before = set(folder.dir.iterdir())
    url = f"postgres://alice@{pg.host}:{pg.port}/app"
    status, output = folder.run("init", env={"DATABASE_URL": url})
    assert status == 1 and f"{existing}: File exists" in output
    assert mine.read_text() == "mine" and set(folder.dir.iterdir()) == before


def test_init_explains_a_failed_login(folder, pg):
    status, output = folder.run("init", f"postgres://by_scram:wrong@{pg.host}:{pg.port}/app")
    assert status == 1 and "correct the password" in output
    assert not (folder.dir / "cistern.ini").exists()
