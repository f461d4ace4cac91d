"""A pooled server logged in a while ago, but a new client gets what a new login would."""

import pytest

from harness.client import ServerError
from harness.system import wait_until


@pytest.fixture
def admin(direct, cleanup):
    client = direct()
    for undo in [
        "alter role alice login nosuperuser",
        "alter role alice reset all",
        "alter database app reset all",
        "alter role by_scram valid until 'infinity'",
        "grant connect on database app to public",
    ]:
        cleanup.callback(client.query, undo)
    return client


def refusal(connect):
    try:
        connect().query("select 1")
    except ServerError as error:
        return error.sqlstate
    return None


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_defaults_changed_through_the_pooler_apply_at_once(cistern, admin, mode):
    pooler = cistern(pool_mode=mode)
    for number in range(1, 4):
        with pooler.client(user="alice") as early:
            early.query("select 1")
        with pooler.client() as changer:
            changer.query(f"alter role alice set work_mem = '{number}MB'")
            changer.query(f"alter database app set timezone = 'Etc/GMT+{number}'")
        with pooler.client(user="alice") as late:
            assert late.parameters["TimeZone"] == f"Etc/GMT+{number}"
            assert late.value("show work_mem") == f"{number}MB"


def test_they_apply_to_a_client_that_logs_in_while_every_server_is_busy(cistern, admin):
    pooler = cistern(default_pool_size=1)
    holder = pooler.client(user="alice")
    holder.query("begin; select 1")
    pooler.client().query("alter role alice set work_mem = '9MB'")
    late = pooler.client(user="alice")
    late.begin("show work_mem")
    holder.query("commit")
    assert late.reply().rows == [("9MB",)]


def test_defaults_changed_elsewhere_arrive(cistern, admin):
    pooler = cistern()
    pooler.client(user="alice").query("select 1")
    admin.query("alter role alice set work_mem = '9MB'")
    wait_until(lambda: pooler.client(user="alice").value("show work_mem") == "9MB")


def test_a_former_superuser_cannot_take_another_identity(cistern, admin):
    admin.query("alter role alice superuser")
    pooler = cistern(default_pool_size=1)
    pooler.client(user="alice").query("select 1")
    pooler.client().query("alter role alice nosuperuser")
    late = pooler.client(user="alice")
    with pytest.raises(ServerError, match="permission denied"):
        late.query("set session authorization postgres")
    assert late.value("show is_superuser") == "off"


@pytest.mark.parametrize("given", ["as a default", "at startup"])
def test_a_role_is_not_kept_after_its_membership(cistern, direct, admin, cleanup, given):
    def visit(connect):
        options = {"options": "-c role=bob"} if given == "at startup" else {}
        try:
            with connect(user="alice", **options) as client:
                return client.value("select n from secret")
        except ServerError as error:
            return error.sqlstate

    cleanup.callback(admin.query, "revoke bob from alice")
    admin.query("create table secret as select 7 n; grant select on secret to bob")
    admin.query("grant bob to alice")
    if given == "as a default":
        admin.query("alter role alice set role = bob")
    pooler = cistern(default_pool_size=1)
    assert visit(pooler.client) == "7"
    pooler.client().query("revoke bob from alice")
    assert visit(pooler.client) == visit(direct) != "7"


@pytest.mark.parametrize("holding", ["listen news", "select pg_advisory_lock(1)"])
def test_a_server_with_the_old_defaults_does_not_outdate_the_new_ones(cistern, admin, holding):
    pooler = cistern(default_pool_size=3)
    pooler.client(user="alice").query(holding)
    pooler.client().query("alter role alice set work_mem = '9MB'")
    servers = set()
    for _ in range(5):
        for client in pooler.hold_servers(2, user="alice"):
            servers.add(client.value("select pg_backend_pid()"))
            client.query("commit")
    assert len(servers) <= 3


def test_a_new_role_of_the_same_name_does_not_run_as_the_old(cistern, admin, cleanup):
    cleanup.callback(admin.query, "drop role if exists carol, former")
    admin.query("create role carol login")
    pooler = cistern(default_pool_size=1, passwords={"carol": ""})
    pooler.client(user="carol").query("select 1")
    pooler.client().query("alter role carol rename to former; create role carol login")
    assert pooler.client(user="carol").value("select current_user") == "carol"


@pytest.mark.parametrize(
    "user, change, undo",
    [
        ("alice", "alter role alice nologin", "alter role alice login"),
        ("alice", "alter role alice connection limit 0", "alter role alice connection limit -1"),
        (
            "alice",
            "alter database app connection limit 0",
            "alter database app connection limit -1",
        ),
        (
            "alice",
            "revoke connect on database app from public",
            "grant connect on database app to public",
        ),
        (
            "by_scram",
            "alter role by_scram valid until 'yesterday'",
            "alter role by_scram valid until 'infinity'",
        ),
    ],
)
def test_a_login_that_postgresql_would_refuse_is_refused(cistern, pg, admin, user, change, undo):
    pooler = cistern(passwords={"by_scram": "sesame"}, default_pool_size=1)
    connected = pooler.client(user=user)
    connected.query("select 1")
    admin.query(change)
    codes = {"nologin": "28000", "0": "53300", "public": "42501", "'yesterday'": "28P01"}
    expected = codes[change.split()[-1]]
    wait_until(lambda: refusal(lambda: pooler.client(user=user)) == expected)
    assert connected.value("select 1") == "1"
    admin.query(undo)
    wait_until(lambda: refusal(lambda: pooler.client(user=user)) is None)


@pytest.mark.parametrize("first", [False, True], ids=["pooled server", "new server"])
def test_an_expired_password_is_refused_although_the_server_trusts_the_pooler(
    cistern, admin, cleanup, first
):
    cleanup.callback(admin.query, "alter role alice valid until 'infinity'")
    databases = {"app": {}, "forced": {"dbname": "app", "user": "alice"}}
    passwords = {"alice": "sesame", "bob": "sesame"}
    pooler = cistern(auth_type="scram-sha-256", passwords=passwords, databases=databases)

    def log_in():
        return refusal(lambda: pooler.client("app", "alice", "sesame"))

    assert first or log_in() is None
    admin.query("alter role alice valid until 'yesterday'")
    assert (log_in() if first else wait_until(log_in)) == "28P01"
    assert refusal(lambda: pooler.client("forced", "bob", "sesame")) is None
    assert refusal(lambda: cistern().client(user="alice")) is None
    admin.query("alter role alice valid until 'infinity'")
    wait_until(lambda: log_in() is None)


@pytest.mark.parametrize("mode", ["transaction", "session"])
@pytest.mark.parametrize(
    "command",
    [
        "drop database if exists scratch",
        "create database copy template = scratch",
        'alter database "scratch" rename to copy',
    ],
)
def test_idle_servers_make_way_for_a_command_on_their_database(cistern, pg, cleanup, command, mode):
    for name in ["scratch", "copy"]:
        cleanup.callback(pg.sql, f"drop database if exists {name} with (force)")
    pooler = cistern(databases={"*": {}}, pool_mode=mode, min_pool_size=1)
    admin = pooler.client("app")
    assert refusal(lambda: pooler.client("scratch")) == "3D000"
    admin.query("create database scratch")
    for user in ["postgres", "alice"]:
        with pooler.client("scratch", user=user) as client:
            client.query("select 1")
    admin.query(command)
    assert refusal(lambda: pooler.client("scratch")) == (None if "template" in command else "3D000")


@pytest.mark.slow
def test_they_do_not_while_a_client_is_using_it(cistern, pg, cleanup):
    pg.sql("create database scratch")
    cleanup.callback(pg.sql, "drop database if exists scratch with (force)")
    pooler = cistern(databases={"*": {}})
    user = pooler.client("scratch")
    user.query("select 1")
    with pytest.raises(ServerError, match="being accessed by other users"):
        pooler.client("app").query("drop database scratch")
    assert user.value("select 1") == "1"


def test_connected_clients_go_on_while_nobody_can_log_in(cistern, admin, cleanup):
    pooler = cistern(default_pool_size=1)
    connected = pooler.client(user="alice")
    before = connected.value("show work_mem")
    cleanup.callback(admin.query, "alter role alice login")
    pooler.client().query("alter role alice nologin; alter role alice set work_mem = '9MB'")
    with pytest.raises(ServerError, match="not permitted to log in"):
        pooler.client(user="alice").query("select 1")
    assert connected.value("show work_mem") == before
    pooler.client().query("alter role alice login")
    assert pooler.client(user="alice").value("show work_mem") == "9MB"
