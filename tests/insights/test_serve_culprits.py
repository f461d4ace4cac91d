"""The sessions that `serve` blames. pg_blocking_pids() is the oracle, and commands are run."""

import pytest
from harness.system import wait_until
from insights_tools import finding, start_query, watch

MODES = ["access share", "row share", "row exclusive", "share update exclusive", "share"]
MODES += ["share row exclusive", "exclusive", "access exclusive"]


def pid(connection):
    return connection.info.backend_pid


def blockers(server, connection):
    return server.value("select pg_blocking_pids(%s)", [pid(connection)])


def blocked(server, sql, **options):
    connection = start_query(server.connect(**options), sql)
    wait_until(lambda: blockers(server, connection))
    return connection


def tree(view):
    return {each["pid"]: each["blocked_by"] for each in view["blocking"]["sessions"]}


def use_up_transaction_ids(server):
    server.sql(
        """create temp table burnt (n int);
        do $$ begin for i in 1..101000 loop
          begin insert into burnt values (i); raise exception 'undo';
          exception when raise_exception then null; end;
        end loop; end $$"""
    )


def test_a_blocker_is_named_now_and_in_the_past_and_its_command_ends_it(server, history):
    server.sql("create table t as select 1 as n; create role app login; grant all on t to app")
    blocker = server.connect(application_name="shell")
    blocker.execute("begin; update t set n = 4111")
    victims = [blocked(server, "update t set n = 3", user="app") for _ in range(3)]
    first, *others = map(pid, victims)
    with watch(server, history) as serve:
        view = serve.wait_for(lambda view: finding(view, "blocking"))
        found, expected = finding(view, "blocking"), {pid(blocker): [], first: [pid(blocker)]}
        expected |= {other: [first] for other in others}
        assert found["title"] == f"Session {pid(blocker)} blocks 3 sessions"
        assert tree(view) == tree(serve.overview("user=app")) == expected
        assert tree(serve.overview("user=nobody")) == {}
        root = view["blocking"]["sessions"][0]
        assert (root["user"], root["application"]) == ("postgres", "shell")
        assert (root["state"], root["sql"]) == ("idle in transaction", "begin; update t set n = ?")
        assert root["transaction_seconds"] >= 3
        assert 'kind="blocking",severity="problem"} 1' in serve.get("metrics")[1]

        assert server.sql(found["command"]) == [(True,)]
        later = serve.wait_for(lambda view: finding(view, "blocking")["severity"] == "resolved")
        assert "command" not in finding(later, "blocking")
        assert tree(serve.overview(f"at={found['at']}")) == expected
        assert tree(serve.overview("last=7d")) == expected
        assert tree(serve.overview(f"at={later['now'] - 1}")) == {}


def test_every_pair_of_lock_modes_has_the_servers_own_answer(server, history):
    holder = server.connect()
    server.sql(";".join(f"create table t{n} ()" for n in range(len(MODES))))
    holder.execute("begin;" + ";".join(f"lock t{n} in {m} mode" for n, m in enumerate(MODES)))
    with watch(server, history) as serve:
        for mode in MODES:
            waiters = [
                start_query(server.connect(), f"begin; lock t{n} in {mode} mode")
                for n in range(len(MODES))
            ]
            serve.wait_for(
                lambda view: {key: by for key, by in tree(view).items() if by}
                == {pid(each): by for each in waiters if (by := blockers(server, each))}
                != {}
            )
            for each in waiters:
                server.sql("select pg_terminate_backend(%s)", [pid(each)])


def test_a_queue_behind_ddl_and_an_idle_holder_of_an_advisory_lock(server, history):
    server.sql("create table t (n int)")
    reader, keeper = server.connect(), server.connect()
    reader.execute("begin; select from t")
    keeper.execute("select pg_advisory_lock(1)")
    ddl = blocked(server, "alter table t add m int")
    late, rival = blocked(server, "select from t"), blocked(server, "select pg_advisory_lock(1)")
    with watch(server, history) as serve:
        view = serve.wait_for(lambda view: len(view["findings"]) == 2)
        assert tree(view) == {
            pid(each): blockers(server, each) for each in (reader, keeper, ddl, late, rival)
        }
        assert [server.sql(each["command"]) for each in view["findings"]] == [[(True,)]] * 2


def test_a_prepared_transaction_that_blocks(server, history):
    server.configure({"max_prepared_transactions": 1})
    server.restart()
    server.sql("create table t as select 1 as n")
    server.sql(r"begin; update t set n = 2; prepare transaction 'it''s \ mine'")
    victim = blocked(server, "update t set n = 3")
    with watch(server, history) as serve:
        found = finding(serve.wait_for(lambda view: finding(view, "blocking")), "blocking")
        assert found["title"] == 'The prepared transaction "it\'s \\ mine" blocks 1 session'
        server.sql(found["command"])
        assert not blockers(server, victim)


def test_what_holds_back_vacuum_is_named_oldest_first(server, history):
    def blamed(subject):
        def holds(view):
            found = finding(view, "vacuum_held_back")
            return found.get("title") == f"{subject} holds back vacuum"

        return finding(serve.wait_for(holds), "vacuum_held_back")

    server.configure({"wal_level": "logical"})
    server.restart()
    server.sql("select pg_create_logical_replication_slot('forgotten', 'pgoutput')")
    server.sql("select pg_current_xact_id()")
    reader = server.connect()
    reader.execute("begin isolation level repeatable read; select 1")
    use_up_transaction_ids(server)
    with watch(server, history) as serve:
        server.sql(blamed('The replication slot "forgotten"')["command"])
        assert server.sql(blamed(f"Session {pid(reader)}")["command"]) == [(True,)]


@pytest.mark.slow
def test_a_long_idle_transaction(server, history):
    idler = server.connect()
    idler.execute("begin; select 1")
    with watch(server, history) as serve:
        found = finding(serve.wait_for(lambda view: view["findings"]), "idle_transaction")
        assert str(pid(idler)) in found["title"]
        idler.execute("commit; begin")
        assert server.sql(found["command"]) == []
