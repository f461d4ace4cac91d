"""Logins by trust, plain, md5 and SCRAM, from clients and to servers."""

import base64

import pytest

from harness.client import ServerError, md5_secret, scram_secret

SECRETS = {
    "plain": "sesame",
    "md5": md5_secret("alice", "sesame"),
    "scram": scram_secret("sesame"),
}


def stored_secret(pg, user):
    return pg.value("select passwd from pg_shadow where usename = %s", [user])


@pytest.mark.parametrize(
    "auth_type, secret, method",
    [
        ("plain", "plain", "plain"),
        ("plain", "md5", "plain"),
        ("plain", "scram", "plain"),
        ("md5", "plain", "md5"),
        ("md5", "md5", "md5"),
        ("md5", "scram", "scram"),
        ("scram-sha-256", "plain", "scram"),
        ("scram-sha-256", "scram", "scram"),
    ],
)
def test_only_the_right_password_is_let_in(cistern, auth_type, secret, method):
    pooler = cistern(auth_type=auth_type, passwords={"alice": SECRETS[secret]})
    assert pooler.client("app", "alice", "sesame").login_method == method
    connection = pooler.connect(user="alice", password="sesame")
    assert connection.execute("select current_user").fetchone() == ("alice",)
    for wrong in ["Sesame", "sesam", "", *({SECRETS[secret]} - {"sesame"})]:
        with pytest.raises(ServerError, match="authentication failed|empty password"):
            pooler.client("app", "alice", wrong)


def test_an_md5_secret_cannot_answer_scram(cistern):
    pooler = cistern(auth_type="scram-sha-256", passwords={"alice": SECRETS["md5"]})
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("app", "alice", "sesame")


@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_a_user_without_a_password_cannot_log_in_with_an_empty_one(cistern, auth_type):
    with pytest.raises(ServerError):
        cistern(auth_type=auth_type).client("app", "alice", "")


@pytest.mark.parametrize("source", ["auth_file", "auth_query"])
@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_a_stored_hash_of_the_empty_password_admits_no_one(cistern, auth_type, source):
    secrets = {"carol": md5_secret("carol", ""), "dave": scram_secret("")}
    rows = ", ".join(map(str, secrets.items()))
    lookup = f"select * from (values {rows}) v(name, secret) where name = $1"
    pooler = cistern(
        auth_type=auth_type,
        databases={"app": {"user": "bob"}},
        **{
            "auth_file": {"passwords": secrets},
            "auth_query": {"auth_user": "alice", "auth_query": lookup},
        }[source],
    )

    def attempt(user, password):
        client = pooler.dial()
        with pytest.raises(ServerError, match="authentication failed") as refusal:
            client.login(user, "app", password)
        return client.greeting.kinds, refusal.value.fields

    for user in [*secrets, *secrets]:  # The second time, the keys are cached.
        assert attempt(user, "") == attempt(user, "wrong")


def test_trust_needs_the_user_to_be_listed(cistern):
    pooler = cistern()
    assert pooler.client("app", "alice").login_method == "trust"
    with pytest.raises(ServerError, match="authentication failed|no such user"):
        pooler.client("app", "by_scram")


def test_auth_type_any_ignores_the_name_but_needs_a_forced_user(cistern):
    pooler = cistern(auth_type="any", databases={"app": {"user": "bob"}, "unforced": {}})
    assert pooler.client("app", "whoever").value("select current_user") == "bob"
    with pytest.raises(ServerError, match="bouncer config error"):
        pooler.client("unforced", "alice")


@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_an_unknown_user_looks_like_a_wrong_password(cistern, auth_type):
    pooler = cistern(auth_type=auth_type, passwords={"alice": "sesame"})

    def attempt(user):
        client = pooler.dial()
        with pytest.raises(ServerError) as refusal:
            client.login(user, "app", "wrong")
        requests = [(request.body[:4], len(request.body)) for request in client.greeting.of("R")]
        return requests, refusal.value.sqlstate, str(refusal.value).replace(user, "USER")

    assert attempt("carol") == attempt("alice")


def test_database_names_are_not_revealed_before_the_password(cistern):
    pooler = cistern(auth_type="md5", passwords={"alice": "sesame"})
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("missing", "alice", "wrong")
    with pytest.raises(ServerError, match="no such database"):
        pooler.client("missing", "alice", "sesame")


@pytest.mark.parametrize("user", ["by_plain", "by_md5", "by_scram"])
def test_a_plain_password_logs_in_to_a_server_by_any_method(cistern, user):
    pooler = cistern(
        passwords={user: "sesame"},
        databases={"app": {}, "forced": {"user": user, "password": "sesame"}},
    )
    assert pooler.client("app", user).value("select current_user") == user
    assert pooler.client("forced", "alice").value("select current_user") == user


@pytest.mark.threaded
@pytest.mark.parametrize("user", ["by_md5", "by_scram"])
def test_a_secret_from_pg_shadow_serves_both_sides(cistern, pg, user):
    pooler = cistern(auth_type="md5", passwords={user: stored_secret(pg, user)}, workers=4)
    clients = [pooler.client("app", user, "sesame") for _ in range(4)]
    for client in clients:
        assert client.query("begin; select current_user").rows == [(user,)]


def test_recovered_scram_keys_outlive_a_reload(cistern, pg):
    pooler = cistern(auth_type="md5", passwords={"by_scram": stored_secret(pg, "by_scram")})
    client = pooler.client("app", "by_scram", "sesame")
    pooler.reload()
    pooler.admin("RECONNECT")
    assert client.value("select current_user") == "by_scram"


def test_the_refusal_of_a_server_reaches_the_client(cistern):
    with pytest.raises(ServerError, match='password authentication failed for user "by_scram"'):
        cistern(passwords={"by_scram": "outdated"}).client("app", "by_scram")


@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_no_secret_is_logged_or_shown(cistern, auth_type):
    pooler = cistern(
        auth_type=auth_type,
        verbose=3,
        passwords={"alice": SECRETS["scram"], "bob": SECRETS["md5"], "by_plain": "sesame"},
        databases={"app": {}, "forced": {"user": "by_scram", "password": "sesame"}},
    )
    for database, user in [("app", "alice"), ("app", "by_plain"), ("forced", "alice")]:
        pooler.client(database, user, "sesame").query("select 1")
    with pytest.raises(ServerError):
        pooler.client("app", "bob", "mistyped")
    pooler.reload()
    shown = str([pooler.show(table) for table in ("CONFIG", "DATABASES", "USERS", "SERVERS")])
    pooler.console().begin("SHUTDOWN")
    pooler.wait()
    keys = SECRETS["scram"].rpartition("$")[2].split(":")
    hex_keys = [base64.b64decode(key).hex() for key in keys]
    for secret in ["sesame", "mistyped", "admin-secret", SECRETS["md5"][3:], *keys, *hex_keys]:
        assert secret not in pooler.log() + shown
