"""Passwords looked up in the database, as auth_user."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import ServerError, md5_secret, scram_secret

LOOKUP = "select name, secret from accounts where name = $1"


@pytest.fixture
def accounts(direct):
    """A table of passwords that all may read, and a superuser's connection to it."""
    owner = direct()
    owner.query("create table accounts (name text, secret text); grant all on accounts to public")
    owner.query("insert into accounts values ('by_plain', 'sesame')")
    owner.query(f"insert into accounts values ('carol', '{md5_secret('carol', 'c')}')")
    return owner


@pytest.fixture
def looking_up(cistern, accounts):
    """Starts a pooler that looks in `accounts`. In `forced`, users need not be roles."""
    databases = {"app": {}, "forced": {"user": "bob"}}
    settings = {"auth_type": "md5", "auth_user": "alice", "auth_query": LOOKUP}
    return lambda **options: cistern(**{"databases": databases, **settings, **options})


@pytest.mark.parametrize("user", ["by_md5", "by_scram"])
def test_the_default_query_finds_roles(cistern, user):
    pooler = cistern(auth_type="md5", auth_user="postgres")
    assert pooler.client("app", user, "sesame").value("select current_user") == user
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.client("app", user, "wrong")


@pytest.mark.parametrize("flaw", ["valid until '2001-01-01'", "nologin"])
def test_the_default_query_refuses_a_role_that_may_not_log_in(cistern, direct, cleanup, flaw):
    admin = direct()
    admin.query(f"create user former password 'sesame' {flaw}")
    cleanup.callback(admin.query, "drop user former")
    pooler = cistern(auth_type="md5", auth_user="postgres", databases={"app": {"user": "bob"}})
    for password in ("sesame", ""):
        with pytest.raises(ServerError):
            pooler.client("app", "former", password)


def test_a_changed_or_removed_password_counts_at_the_next_login(looking_up, accounts):
    pooler = looking_up()
    assert pooler.client("forced", "carol", "c").value("select current_user") == "bob"
    accounts.query("update accounts set secret = 'new'")
    assert pooler.client("forced", "carol", "new").value("select 1") == "1"
    with pytest.raises(ServerError):
        pooler.client("forced", "carol", "c")
    accounts.query("delete from accounts")
    with pytest.raises(ServerError):
        pooler.client("forced", "carol", "new")


def test_the_user_list_comes_first(looking_up):
    pooler = looking_up(passwords={"carol": "listed"})
    assert pooler.client("forced", "carol", "listed").value("select 1") == "1"
    with pytest.raises(ServerError):
        pooler.client("forced", "carol", "c")


def test_a_user_who_is_not_found_looks_like_a_wrong_password(looking_up, accounts):
    accounts.query(f"update accounts set secret = '{scram_secret('c')}'")
    pooler = looking_up()

    def attempt(user):
        client = pooler.dial()
        with pytest.raises(ServerError) as refusal:
            client.login(user, "forced", "wrong")
        return client.greeting.kinds, str(refusal.value).replace(user, "USER")

    assert attempt("dave") == attempt("carol")


def test_a_name_stays_a_value(looking_up, accounts):
    accounts.query("insert into accounts values ($$o'brien; --$$, 'sesame')")
    pooler = looking_up()
    assert pooler.client("forced", "o'brien; --", "sesame").value("select 1") == "1"
    with pytest.raises(ServerError):
        pooler.client("forced", "' or name = 'by_plain", "sesame")


def test_a_database_may_have_its_own_lookup(cistern, accounts):
    own = {"user": "bob", "auth_user": "alice", "auth_query": LOOKUP}
    pooler = cistern(auth_type="md5", databases={"app": own, "other": {"user": "bob"}})
    assert pooler.client("app", "carol", "c").value("select 1") == "1"
    with pytest.raises(ServerError):
        pooler.client("other", "carol", "c")


def test_auth_dbname_says_where_to_look(looking_up):
    elsewhere = {"dbname": "postgres"}
    databases = {"app": {}, "main": elsewhere, "lost": {**elsewhere, "auth_dbname": "missing"}}
    pooler = looking_up(databases=databases, auth_dbname="app", stats_users="carol")
    client = pooler.client("main", "by_plain", "sesame")
    assert client.value("select current_database()") == "postgres"
    assert pooler.client("pgbouncer", "carol", "c").query("SHOW POOLS").rows
    with pytest.raises(ServerError):
        pooler.client("lost", "by_plain", "sesame")
    pooler.wait_for_log('authentication database "missing" is not configured')


@pytest.mark.parametrize(
    "query", ["select $1::text, (1/0)::text", "select $1::text", "select null, 'c' where $1 <> ''"]
)
def test_a_broken_query_admits_no_one(looking_up, query):
    pooler = looking_up(auth_query=query, passwords={"bob": "sesame"})
    with pytest.raises(ServerError):
        pooler.client("forced", "carol", "c")
    assert pooler.client("app", "bob", "sesame").value("select 1") == "1"


@pytest.mark.parametrize("tracking", ["on", "off"])
def test_the_settings_of_clients_never_reach_the_query(looking_up, tracking):
    secret = "current_setting('TimeZone') || current_setting('search_path')"
    pooler = looking_up(
        auth_query=f"select $1::text, (({secret}) like '%Tokyo%')::text",
        databases={"app": {"user": "alice"}},
        default_pool_size=1,
        session_tracking=tracking,
        track_extra_parameters="search_path",
    )
    hostile = {"TimeZone": "Asia/Tokyo", "search_path": "Tokyo"}
    for _ in range(2):  # The second lookup runs on the server that the first client has used.
        client = pooler.client("app", "carol", "false", **hostile)
        assert client.value("show timezone") == "Asia/Tokyo"


@pytest.mark.threaded
def test_logins_at_once_each_get_their_own_answer(looking_up):
    pooler = looking_up(auth_query="select $1::text, reverse($1)", default_pool_size=2, workers=4)

    def visit(number):
        user = f"user{number}"
        with pooler.client("forced", user, user[::-1]) as client:
            return client.value("select current_user")

    with ThreadPoolExecutor(10) as threads:
        assert set(threads.map(visit, range(50))) == {"bob"}


def test_a_new_database_can_be_reached_at_once(cistern, pg, cleanup):
    cleanup.callback(pg.sql, "drop database if exists fresh with (force)")
    pooler = cistern(databases={"*": {}}, auth_user="postgres", auth_type="scram-sha-256")
    with pytest.raises(ServerError, match="does not exist"):
        pooler.client("fresh", "by_scram", "sesame")
    pg.sql("create database fresh")
    assert pooler.client("fresh", "by_scram", "sesame").value("select 1") == "1"
