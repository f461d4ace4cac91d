"""Each timeout ends what it names, no sooner than it says, and nothing else."""

import time
from contextlib import contextmanager

import pytest

from harness.client import ServerError
from harness.messages import query, startup
from harness.system import wait_until

SHORT = 0.3


@contextmanager
def taking_at_least(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start > seconds * 0.9


@pytest.fixture(params=["everyone", "user"])
def with_timeout(request, cistern):
    """Starts a pooler in which a timeout applies to alice."""

    def start(name, **settings):
        if request.param == "user":
            return cistern(users={"alice": {name: SHORT}}, **{name: 600}, **settings)
        return cistern(**{name: SHORT}, **settings)

    return start


def test_query_timeout(with_timeout, gate):
    client = with_timeout("query_timeout").client("app", "alice")
    assert client.silent(2 * SHORT)
    with taking_at_least(SHORT):
        client.begin(gate.sql)
        assert "query timeout" in str(client.last_words().error)


def test_idle_transaction_timeout(with_timeout, backends):
    client = with_timeout("idle_transaction_timeout").client("app", "alice")
    with taking_at_least(3 * SHORT):
        client.query(f"begin; select pg_sleep({2 * SHORT})")
        assert "idle transaction timeout" in str(client.last_words().error)
    wait_until(lambda: not backends("state = 'idle in transaction'"))


def test_transaction_timeout_ends_a_transaction_that_keeps_busy(with_timeout):
    client = with_timeout("transaction_timeout").client("app", "alice")
    assert client.silent(2 * SHORT)
    with taking_at_least(SHORT), pytest.raises(ServerError, match="transaction timeout"):
        client.query("begin")
        for _ in range(600):
            client.query("select pg_sleep(0.05)")


def test_client_idle_timeout_spares_a_running_query(with_timeout):
    client = with_timeout("client_idle_timeout").dial()
    with taking_at_least(3 * SHORT):
        hello = startup({"user": "alice", "database": "app"})
        client.send(hello, query(f"select 'done' from pg_sleep({2 * SHORT})"))
        replies = client.last_words()
    assert replies.rows == [("done",)]
    assert "client_idle_timeout" in str(replies.error)


@pytest.mark.parametrize(
    "options",
    [
        {"query_wait_timeout": SHORT},
        {"databases": {"app": {"query_wait_timeout": SHORT}}},
        {"users": {"alice": {"query_wait_timeout": SHORT}}},
    ],
    ids=["everyone", "database", "user"],
)
def test_query_wait_timeout(cistern, options):
    # With tracking, the holder would itself wait while the only server reads the catalog.
    pooler = cistern(default_pool_size=1, min_pool_size=1, session_tracking="off", **warm(options))
    pooler.wait_for("SERVERS", state="idle")
    holder, waiter = pooler.client("app", "alice"), pooler.client("app", "alice")
    holder.query("begin")
    with taking_at_least(SHORT):
        waiter.begin("select 1")
        assert "query_wait_timeout" in str(waiter.last_words().error)
    holder.query("commit")


def warm(options):
    """With a forced user the pool connects by itself, so no client waits for the first login."""
    entry = options.get("databases", {}).get("app", {})
    return {**options, "databases": {"app": {**entry, "user": "alice"}}}


def test_query_wait_notify_tells_a_client_once_that_it_is_queued(cistern):
    pooler = cistern(default_pool_size=1, query_wait_notify=1)
    holder, waiter = pooler.client(), pooler.client()
    holder.query("begin")
    waiter.begin("select 1")
    assert "queued" in waiter.reply("N")[0].fields()["M"]
    holder.query("commit")
    assert waiter.reply().kinds == "TDCZ"


@pytest.mark.parametrize("said", [b"\0", startup({"user": "alice"})], ids=["a byte", "no password"])
def test_client_login_timeout(cistern, said):
    pooler = cistern(auth_type="md5", client_login_timeout=SHORT)
    with taking_at_least(SHORT):
        client = pooler.dial()
        client.send(said)
        client.last_words()
    pooler.wait_for_log("client_login_timeout")


def test_server_connect_timeout(cistern, stand_in):
    mute = stand_in(lambda connection: None)
    pooler = cistern(databases={"app": {"port": mute.port}}, server_connect_timeout=SHORT)
    with taking_at_least(SHORT):
        pooler.dial().send(startup({"user": "alice", "database": "app"}))
        pooler.wait_for_log("closing because: connect timeout")


def test_server_idle_timeout(cistern, backends):
    pooler = cistern(server_idle_timeout=SHORT)
    client = pooler.client()
    with taking_at_least(SHORT):
        pid = client.backend_pid()
        wait_until(lambda: pid not in backends())
    pooler.wait_for_log("server idle timeout")
    assert client.backend_pid() != pid


@pytest.mark.parametrize(
    "options",
    [{"server_lifetime": SHORT}, {"databases": {"app": {"server_lifetime": 1}}}],
    ids=["everyone", "database"],
)
def test_server_lifetime_waits_for_the_transaction(cistern, backends, options):
    client = cistern(**options).client()
    client.query("begin")
    pid = client.backend_pid()
    assert client.silent(2 * SHORT)
    assert client.backend_pid() == pid
    client.query("commit")
    wait_until(lambda: pid not in backends())


def test_a_server_lifetime_of_zero_uses_each_server_once(cistern):
    client = cistern(server_lifetime=0).client()
    assert len({client.backend_pid() for _ in range(3)}) == 3


def test_autodb_idle_timeout_forgets_a_database_that_is_not_in_use(cistern):
    pooler = cistern(databases={"*": {}}, autodb_idle_timeout=SHORT, server_idle_timeout=SHORT)
    staying = pooler.client("postgres")
    with pooler.client("app"):
        assert pooler.show("DATABASES", name="app")
    pooler.wait_for("DATABASES", 0, name="app")
    assert staying.value("select 1") == pooler.client("app").value("select 1") == "1"


def test_pool_idle_timeout_frees_an_empty_pool(cistern):
    pooler = cistern(pool_idle_timeout=SHORT, server_idle_timeout=SHORT)
    pooler.client("app", "bob")
    pooler.client("app", "alice").close()
    pooler.wait_for("POOLS", 0, user="alice")
    assert pooler.show("POOLS", user="bob")
    assert pooler.client("app", "alice").value("select 1") == "1"


def test_a_users_timeout_holds_in_the_pool_of_a_forced_user(cistern):
    users = {"alice": {"client_idle_timeout": 1}}
    pooler = cistern(databases={"app": {"user": "bob"}}, users=users)
    assert "client_idle_timeout" in str(pooler.client(user="alice").last_words().error)
