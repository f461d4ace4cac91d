"""Server passwords come from a program, which is asked again when they age or are refused."""

import pytest

from harness.client import ServerError
from harness.postgres import TRUST_ALL
from harness.system import wait_until

# It notes its arguments and variables, and prints the file `secret` once that exists.
SCRIPT = """#!/bin/sh
printf '%s|' "$@" "$CISTERN_HOST:$CISTERN_PORT/$CISTERN_DBNAME" "$CISTERN_USER" >>runs
echo >>runs
for _ in $(seq 600); do [ -e secret ] && exec cat secret; sleep 0.05; done
"""


@pytest.fixture
def commanded(new_pooler):
    def start(secret="sesame\n", script=SCRIPT, **options):
        passwords = {"by_scram": "", "by_md5": "", "by_plain": "", **options.pop("passwords", {})}
        pooler = new_pooler(passwords=passwords, **{"password_command": "./fetch", **options})
        pooler.write_file("fetch", script).chmod(0o700)
        pooler.write_file("runs", "")
        if secret is not None:
            pooler.write_file("secret", secret)
        return pooler.start()

    return start


def runs(pooler):
    return (pooler.dir / "runs").read_text().splitlines()


@pytest.mark.parametrize("user", ["by_scram", "by_md5", "by_plain"])
def test_one_answer_serves_many_logins(commanded, pg, user):
    pooler = commanded("sesame\r\n", password_command="./fetch 'for %u' %h:%p/%d")
    pooler.hold_servers(3, user=user)
    where = f"{pg.host}:{pg.port}/app"
    assert runs(pooler) == [f"for {user}|{where}|{where}|{user}|"]
    assert "sesame" not in pooler.log()


def test_the_console_cannot_choose_the_program(commanded):
    pooler = commanded()
    with pytest.raises(ServerError, match="only in the file"):
        pooler.admin("SET Password_Command = './fetch other'")
    assert pooler.show("CONFIG", key="password_command", value="./fetch")


def test_no_answer_is_kept_for_a_database_that_does_not_exist(commanded):
    pooler = commanded(databases={"*": {}}, server_login_retry=0.01)

    def run_again():
        with pytest.raises(ServerError, match="does not exist"):
            pooler.client("made_up", "by_scram")
        return len(runs(pooler)) > 1

    wait_until(run_again)


def test_an_answer_is_used_only_for_its_lifetime(commanded):
    pooler = commanded(password_command_lifetime=0.000001)
    pooler.hold_servers(3, user="by_scram")
    assert len(runs(pooler)) == 3


def test_a_users_command_beats_the_databases_and_a_password_beats_both(commanded):
    databases = {
        "app": {"password_command": "./fetch database"},
        "fixed": {"user": "by_md5", "password": "sesame"},
    }
    pooler = commanded(databases=databases, users={"by_md5": {"password_command": "./fetch user"}})
    logins = [("app", "by_scram"), ("app", "by_md5"), ("fixed", "bob"), ("app", "bob")]
    for database, user in logins:
        pooler.client(database, user).query("select 1")
    assert [run.split("|")[0] for run in runs(pooler)] == ["database", "user"]


@pytest.mark.threaded
def test_a_rotation_fails_no_client_and_names_stay_text(commanded, new_postgres):
    user = "o'neil; $(touch x) %h"
    server = new_postgres(hba=f'host all "{user}" 127.0.0.1/32 scram-sha-256\n{TRUST_ALL}')
    server.sql(f"""create role "{user}" login password 'first'""")
    pooler = commanded("first", server=server, passwords={user: ""}, password_command="./fetch %u")
    pooler.hold_servers(1, user=user)
    token = "md5" + "0" * 32  # Only looks like a hash.
    with server.connect() as admin:
        secret = admin.pgconn.encrypt_password(token.encode(), b"", b"scram-sha-256").decode()
        admin.execute(f"""alter role "{user}" password '{secret}'""")
    pooler.write_file("secret", token)
    pooler.hold_servers(2, user=user)
    assert [run.split("|")[0] for run in runs(pooler)] == [user, user]
    assert not (pooler.dir / "x").exists()


def test_a_slow_command_holds_up_only_its_own_pool(commanded):
    databases = {"app": {}, "slow": {"user": "by_scram", "min_pool_size": 1}}
    pooler = commanded(None, workers=1, password_command_timeout=60, databases=databases)
    wait_until(lambda: runs(pooler))
    assert pooler.client().value("select 1") == "1"
    pooler.write_file("ready", "sesame").rename(pooler.dir / "secret")
    assert pooler.client("slow").value("select current_user") == "by_scram"


def test_a_wrong_answer_is_tried_once(commanded):
    pooler = commanded("wrong")
    with pytest.raises(ServerError, match="password authentication failed"):
        pooler.client(user="by_scram")
    assert len(runs(pooler)) == 1


@pytest.mark.parametrize(
    "body, timeout, logged",
    [
        ("echo token expired >&2; exit 3", 30, "exited with status 3: token expired"),
        ("true", 30, "printed nothing"),
        ("echo one; echo two", 30, "one line"),
        ("sleep 60", 0.2, "did not finish in time"),
    ],
)
def test_a_failure_is_explained_in_the_log_alone(commanded, body, timeout, logged):
    pooler = commanded(script=f"#!/bin/sh\n{body}\n", password_command_timeout=timeout)
    with pytest.raises(ServerError, match="password_command failed; see the pooler's log$"):
        pooler.client(user="by_scram")
    pooler.wait_for_log(logged)
