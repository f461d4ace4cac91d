"""While clients queue to begin, a COMMIT also cleans its server and opens the next transaction."""

import itertools
import time

import pytest

from harness.messages import SYNC, call, extended, parse, query
from harness.system import wait_until
from hidden_state import await_catalog

# The trigger tells what its COMMIT was sent with. The domain's check is reached only through a
# parameter's type, so Cistern does not know what that leaves.
SETUP = """
create table t (act text);
create table kept (n int);
create sequence q;
create function at_commit() returns trigger language plpgsql as $$ begin
    raise notice '%', current_query();
    if new.act = 'fail' then raise 'not at commit'; end if;
    if new.act = 'wait' then perform pg_advisory_xact_lock_shared(7); end if;
    return null; end $$;
create constraint trigger at_commit after insert on t initially deferred
    for each row execute function at_commit();
create function litter() returns bool language plpgsql as $$ begin
    set work_mem = '9MB'; set app.who = 'last'; listen news; perform pg_advisory_lock(1);
    create temp table if not exists basket (); perform nextval('q');
    execute 'declare c cursor with hold for select 1'; set role pg_monitor;
    return true; end $$;
create domain littering as int check (litter());
grant all on t, kept, q to alice; grant pg_monitor to alice"""
LOOK = """select current_user, current_setting('work_mem'), current_setting('application_name'),
    coalesce(current_setting('app.who', true), ''), to_regclass('basket'),
    (select count(*) from pg_listening_channels()), (select count(*) from pg_cursors),
    (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()),
    current_setting('transaction_isolation')"""
LOGIN = {"user": "alice", "application_name": "shop"}


class Queue:
    """Two clients take turns on a pool of one."""

    def __init__(self, pooler):
        self.pooler = pooler
        self._clients = itertools.cycle([pooler.client(**LOGIN) for _ in range(2)])

    def wait(self, client, request):
        client.send(request)
        self.pooler.wait_for("POOLS", database="app", cl_waiting=1)

    def holder(self):
        """A client in a transaction, on a server that has just been handed on several times."""
        holder = next(self._clients)
        holder.query("begin")
        for _ in range(4):
            self.wait(waiter := next(self._clients), query("BEGIN;"))
            assert holder.query("commit").transcript() == [("C", b"COMMIT\0"), ("Z", b"I")]
            assert waiter.reply().transcript() == [("C", b"BEGIN\0"), ("Z", b"T")]
            holder = waiter
        return holder

    def other(self):
        return next(self._clients)

    def play(self, scene):
        """Repeats `scene`, which returns its COMMIT's reply, until that has had a head start. The
        pooler's own queries, or a slow machine, can get in the way."""

        def had_one():
            return any(b"RESET ALL" in notice.body for notice in scene(self.holder()).of("N"))

        wait_until(had_one, what="a head start")


@pytest.fixture
def queue(cistern, direct):
    admin = direct()
    if int(admin.value("show server_version_num")) < 140000:
        pytest.skip("it takes PostgreSQL 14")
    admin.query(SETUP)
    pooler = cistern(default_pool_size=1, workers=1)
    queue = Queue(pooler)
    await_catalog(pooler)
    yield queue
    admin.query("revoke pg_monitor from alice")


@pytest.mark.parametrize("act", ["", "fail"])
def test_the_next_client_finds_nothing_of_the_last(queue, direct, act):
    expected = direct(**LOGIN).query(LOOK).rows
    domain = int(direct().value("select 'littering'::regtype::oid"))

    def scene(holder):
        holder.query(f"insert into t values ('{act}')")
        holder.ask(parse("select $1", "", [domain]), call("", 1), SYNC).checked()
        queue.wait(other := queue.other(), query("begin"))
        reply = holder.ask(query("commit"))
        assert (reply.kinds, reply.status) == ("NEZ" if act else "NCZ", "I")
        assert other.reply().checked().status == "T"
        assert other.query(LOOK).rows == expected
        assert other.ask(query("select lastval()")).error.sqlstate == "55000"
        other.query("rollback")
        return reply

    queue.play(scene)


def test_the_transaction_is_the_next_clients_own(queue):
    def scene(holder):
        holder.query("insert into t values ('')")
        asked = time.time()
        queue.wait(other := queue.other(), query("begin"))
        reply = holder.query("commit")
        other.reply()
        answered = time.time()
        other.query("set transaction isolation level serializable")
        assert asked <= float(other.value("select extract(epoch from now())")) <= answered
        other.query("insert into kept values (1)")
        other.query("rollback")
        assert other.value("select count(*) from kept") == "0"
        return reply

    queue.play(scene)


def test_a_begin_that_comes_during_the_commit_has_its_own_time(queue, gate, direct):
    gate.open()
    keeper = direct()

    def scene(holder):
        keeper.query("select pg_advisory_lock(7)")
        holder.query("insert into t values ('wait')")
        holder.begin("commit")
        gate.wait_for()
        asked = time.time()
        queue.wait(other := queue.other(), query("begin"))
        keeper.query("select pg_advisory_unlock(7)")
        other.reply()
        assert float(other.value("select extract(epoch from now())")) >= asked
        other.query("rollback")
        return holder.reply().checked()

    queue.play(scene)


@pytest.mark.parametrize(
    "request_",
    [
        query("insert into kept values (1)"),
        extended("insert into kept values (1)") + SYNC,
        query("vacuum kept"),
        query("begin isolation level serializable; show transaction_isolation; commit"),
        query("rollback"),
    ],
    ids=["simple", "extended", "vacuum", "other begin", "rollback"],
)
def test_any_other_request_runs_outside_the_block(queue, direct, request_):
    expected = direct(**LOGIN).ask(request_).transcript()

    def scene(holder):
        holder.query("insert into t values ('')")
        queue.wait(other := queue.other(), request_)
        reply = holder.query("commit")
        assert other.reply().transcript() == expected
        return reply

    queue.play(scene)


def test_a_request_that_cannot_take_the_block_keeps_its_turn(queue):
    later = queue.pooler.client(**LOGIN)

    def scene(holder):
        holder.query("insert into t values ('')")
        queue.wait(other := queue.other(), query("insert into kept values (1)"))
        later.send(query("begin"))
        queue.pooler.wait_for("POOLS", database="app", cl_waiting=2)
        reply = holder.query("commit")
        other.reply().checked()
        later.reply()
        later.query("rollback")
        return reply

    queue.play(scene)


def test_a_client_with_other_settings_gets_its_own(queue):
    stranger = queue.pooler.client(user="alice", options="-c default_transaction_read_only=on")

    def scene(holder):
        holder.query("insert into t values ('')")
        queue.wait(stranger, query("begin"))
        reply = holder.query("commit")
        stranger.reply()
        assert stranger.value("show transaction_read_only") == "on"
        stranger.query("rollback")
        return reply

    queue.play(scene)


@pytest.mark.parametrize("leaves", [False, True])
def test_a_server_that_nobody_takes_is_left_idle(queue, backends, leaves):
    def scene(holder):
        servers = backends("usename = 'alice'")
        holder.query("insert into t values ('')")
        if leaves:
            queue.wait(other := queue.pooler.client(**LOGIN), query("begin"))
            other.vanish()
            queue.pooler.wait_for("POOLS", database="app", cl_waiting=0)
        reply = holder.query("commit")
        wait_until(lambda: backends("usename = 'alice' and state = 'idle'") == servers)
        return reply

    queue.play(scene)


def test_no_block_stays_open_while_the_pooler_is_suspended(queue, gate, direct, backends):
    gate.open()
    keeper = direct()
    console = queue.pooler.console()

    def scene(holder):
        keeper.query("select pg_advisory_lock(7)")
        holder.query("insert into t values ('wait')")
        queue.wait(other := queue.other(), query("begin"))
        holder.begin("commit")
        gate.wait_for()
        console.begin("SUSPEND")
        queue.pooler.wait_for("STATE", key="suspended", value="yes")
        keeper.query("select pg_advisory_unlock(7)")
        console.reply().checked()
        wait_until(lambda: backends("usename = 'alice' and state = 'idle'"))
        console.query("RESUME")
        assert other.reply().checked().status == "T"
        other.query("rollback")
        return holder.reply().checked()

    queue.play(scene)


def test_a_client_with_state_to_find_keeps_it(queue):
    holder = queue.holder()
    holder.query("set work_mem = '7MB'; insert into t values ('')")
    queue.wait(other := queue.other(), query("begin"))
    holder.query("commit")
    other.reply()
    assert other.value("show work_mem") != "7MB"
    other.query("commit")
    assert holder.value("show work_mem") == "7MB"
