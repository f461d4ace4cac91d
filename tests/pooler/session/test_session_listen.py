"""LISTEN, through the one server connection that a pool keeps for it."""

import pytest

from harness.messages import query
from harness.system import wait_until

LISTENER = {"application_name": "cistern listener"}


def notifications(client, count):
    """Waits for that many, and gives each as channel:payload."""
    return [":".join(client.reply("A")[-1].strings(4)) for _ in range(count)]


def received(reply):
    return [":".join(message.strings(4)) for message in reply.of("A")]


@pytest.mark.threaded
def test_200_tenants_with_a_channel_each_share_a_pool_of_3(cistern, backends):
    pooler = cistern(default_pool_size=3, max_client_conn=300)
    clients = [pooler.client() for _ in range(200)]

    def everyone(sql):
        for number, client in enumerate(clients):
            client.begin(sql.format(number=number))
        return [client.reply().checked() for client in clients]

    everyone("set app.tenant = {number}; listen tenant_{number}")
    replies = everyone("select pg_notify('tenant_' || current_setting('app.tenant'), '{number}')")
    assert [received(reply) for reply in replies] == [[f"tenant_{n}:{n}"] for n in range(200)]
    assert len(backends()) <= 3
    assert pooler.show("PINS") == []


def test_notifications_keep_their_order_and_wait_for_commit(cistern):
    pooler = cistern(default_pool_size=3)
    listeners, sender = [pooler.client(), pooler.client()], pooler.client()
    for listener in listeners:
        listener.query("listen a; listen b")
    sender.query("begin; notify a, 'undone'; rollback; begin")
    sent = [f"{'ab'[n % 2]}:{n}" for n in range(100)]
    sender.query(";".join(f"notify {each[0]}, '{each[2:]}'" for each in sent))
    assert received(listeners[0].query("select 1")) == []
    sender.query("commit")
    assert [notifications(listener, 100) for listener in listeners] == [sent, sent]


def test_a_listener_in_a_transaction_hears_at_its_end(cistern, direct):
    listener = cistern().client()
    listener.query("listen a")
    listener.query("begin")
    direct().query("notify a, 'later'")
    assert received(listener.query("select 1")) == []
    assert received(listener.query("commit")) == ["a:later"]


def test_a_channel_is_heard_from_the_commit_of_its_listen(cistern, direct):
    listener = cistern().client()
    listener.query("begin; listen a; commit; begin")
    direct().query("notify a, 'early'")
    assert received(listener.query("commit")) == ["a:early"]


def test_the_connection_exists_only_while_someone_listens(cistern):
    pooler = cistern()
    client = pooler.client()
    client.query("begin; listen a; rollback")
    assert pooler.show("SERVERS", **LISTENER) == []
    for ending in ["unlisten *", "discard all", None]:
        client.query("listen a")
        pooler.wait_for("SERVERS", 1, **LISTENER)
        client.query(ending) if ending else client.vanish()
        pooler.wait_for("SERVERS", 0, **LISTENER)


def test_a_pool_of_1_does_not_deadlock(cistern):
    pooler = cistern(default_pool_size=1)
    listener = pooler.client()
    listener.query("listen a")
    pooler.client().query("notify a, 'hello'")
    assert notifications(listener, 1) == ["a:hello"]


def test_the_connection_counts_towards_the_size_of_the_pool(cistern, backends):
    pooler = cistern(default_pool_size=2)
    listener, holder, waiter = (pooler.client() for _ in range(3))
    listener.query("listen a")
    holder.query("begin")
    waiter.begin("select 1")
    assert waiter.silent(0.8)
    assert len(backends()) == 2


def test_listening_does_not_shut_a_client_out_of_a_pool_that_others_hold(cistern):
    pooler = cistern(default_pool_size=2)
    listener, holder = pooler.client(), pooler.client()
    holder.query("begin")
    listener.query("listen a")
    assert listener.value("select pg_listening_channels()") == "a"


def test_listeners_are_disconnected_when_the_connection_is_lost(cistern, direct):
    pooler = cistern()
    listeners, bystander = [pooler.client(), pooler.client()], pooler.client()
    for listener in listeners:
        listener.query("listen a")
    [server] = pooler.wait_for("SERVERS", **LISTENER)
    direct().query(f"select pg_terminate_backend({server['remote_pid']})")
    for listener in listeners:
        assert listener.last_words().error.fields["S"] == "FATAL"
    assert received(bystander.query("listen a")) == []
    assert received(bystander.query("notify a, 'again'")) == ["a:again"]


def test_notifications_come_in_the_encoding_of_each_client(cistern, direct):
    pooler = cistern()
    latin, unicode = pooler.client(client_encoding="LATIN1"), pooler.client()
    for listener in (latin, unicode):
        listener.query("do $$ begin execute 'listen ' || chr(233); end $$")
    sender = direct()
    sender.query("notify é, 'ü'")
    assert latin.reply("A")[-1].body[4:] == "é\0ü\0".encode("latin-1")
    assert notifications(unicode, 1) == ["é:ü"]
    assert latin.value("select ascii(pg_listening_channels())") == "233"
    sender.query("notify é, '日'")
    assert "cannot represent" in latin.receive().fields()["M"]


def test_a_listener_that_never_reads_is_disconnected(cistern, direct):
    pooler = cistern(max_session_state=10000)
    listener, sender = pooler.client(), direct()
    listener.query("listen a")
    listener.query("begin")
    flood = "select pg_notify('a', repeat('x', 7000) || n) from generate_series(1, 100) n"
    wait_until(lambda: sender.query(flood) and not listener.silent(0.05))
    assert "max_session_state" in str(listener.last_words().error)


def test_a_notification_arrives_although_discard_all_follows_in_the_pipeline(cistern):
    client = cistern().client()
    for number in range(20):
        client.query("listen a")
        first = client.ask(query(f"notify a, '{number}'"), query("discard all"))
        assert received(first) + received(client.reply()) == [f"a:{number}"]


def test_leaving_a_channel_and_returning_in_one_string_is_like_staying(cistern):
    """A direct connection would miss the notification from in between."""
    client = cistern().client()
    client.query("listen a")
    client.query("begin; unlisten *; notify a, 'between'")
    assert received(client.query("commit; listen a")) == ["a:between"]


@pytest.mark.threaded
@pytest.mark.parametrize("limit", [100_000, 16_000_000])
def test_a_burst_reaches_every_listener_whole_and_in_order(cistern, direct, limit):
    pooler = cistern(max_session_state=limit)
    both, one, late = (pooler.client() for _ in range(3))
    both.query("listen a; listen b")
    one.query("listen b")
    late.query("listen a; listen b")
    late.query("begin")
    sent = [f"{'aab'[n % 3]}:{n}" for n in range(12000)]
    direct().query(
        "select count(pg_notify(case n % 3 when 2 then 'b' else 'a' end, n::text))"
        " from generate_series(0, 11999) n"
    )
    assert notifications(both, 12000) == sent
    assert notifications(one, 4000) == sent[2::3]
    assert received(late.query("commit")) == sent


def test_listeners_share_the_bytes_that_they_have_yet_to_get(cistern, direct):
    pooler = cistern()
    listeners = [pooler.client() for _ in range(15)]
    for listener in listeners:
        listener.query("listen a")
        listener.query("begin")
    witness = pooler.client()
    witness.query("listen a")
    before = pooler.memory()
    direct().query("select pg_notify('a', repeat('x', 7000) || n) from generate_series(1, 1000) n")
    notifications(witness, 1000)
    assert pooler.memory() - before < len(listeners) * 7_000_000 / 2
    assert len(received(listeners[0].query("commit"))) == 1000


def own_payloads(client, messages):
    return [each.strings(4)[1] for each in messages if each.body[:4] == client.key[:4]]


@pytest.mark.threaded
@pytest.mark.parametrize("pin", ["", "create temp table basket ()"])
def test_a_client_is_the_sender_of_its_own_notifications_alone(cistern, direct, pin):
    direct().query("create function ring(text) returns void language sql return pg_notify('a', $1)")
    pooler = cistern(default_pool_size=1)
    clients = [pooler.client() for _ in range(4)]
    heard = {0: [], 2: []}
    for number in heard:
        clients[number].query("listen a")
    clients[0].query(pin)
    for turn in range(40):
        for number, client in enumerate(clients):
            client.begin(f"select ring('{number}.{turn}')")
        for number, client in enumerate(clients):
            heard.get(number, []).extend(client.reply().checked().of("A"))
    for number, messages in heard.items():
        messages += clients[number].query("").of("A")
        assert len(messages) == 160
        assert own_payloads(clients[number], messages) == [f"{number}.{n}" for n in range(40)]
