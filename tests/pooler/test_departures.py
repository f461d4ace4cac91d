"""What becomes of the requests, and the server, of a client that has left."""

import socket
import threading

import pytest

from harness.messages import query
from harness.stand_in import splice_until
from harness.system import wait_until

SLEEPING = "wait_event = 'PgSleep'"
SLOW_INSERT = "insert into t select 1 from pg_sleep(1.3)"
STUBBORN = """do $$ begin for attempt in 1..5 loop
    begin perform pg_sleep(30); exception when query_canceled then end;
end loop; end $$"""


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_writes_sent_before_a_goodbye_commit(cistern, direct, backends, mode):
    admin = direct()
    admin.query("create table t (n int)")
    leaver = cistern(pool_mode=mode).client()
    leaver.query("begin; select repeat('x', 200000)")
    leaver.send(query(SLOW_INSERT), query("insert into t values (2)"), query("commit"))
    wait_until(lambda: backends(SLEEPING))
    leaver.close()
    wait_until(lambda: admin.value("select count(*) from t") == "2")


def test_a_write_that_still_waits_for_a_server_at_its_goodbye_commits(cistern, direct):
    admin = direct()
    admin.query("create table t (n int)")
    pooler = cistern(default_pool_size=1)
    leaver, [holder] = pooler.client(), pooler.hold_servers(1)
    leaver.begin(SLOW_INSERT)
    leaver.close()
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    holder.query("commit")
    wait_until(lambda: admin.value("select count(*) from t") == "1")


@pytest.mark.parametrize("requests", [["select pg_sleep(30)"] * 4, [STUBBORN]])
def test_a_server_counts_until_its_backend_has_stopped(cistern, backends, requests):
    pooler = cistern(default_pool_size=1)
    leaver, successor = pooler.client(), pooler.client()
    leaver.send(*map(query, requests))
    [old] = wait_until(lambda: backends(SLEEPING))
    leaver.vanish()
    assert successor.value(f"select count(*) from pg_stat_activity where pid = {old}") == "0"


def test_a_backend_that_ignores_cancels_counts_for_as_long_as_it_runs(cistern, direct, backends):
    admin = direct()
    admin.query("create table stop (); grant select on stop to public")
    pooler = cistern(default_pool_size=1)
    leaver, successor = pooler.client(user="alice"), pooler.client(user="alice")
    # Each block catches a cancel that comes while the one within it is dealing with another.
    leaver.begin(
        """do $$ begin loop begin
            loop begin
                perform pg_sleep(30);
            exception when query_canceled then
                if exists (table stop) then return; end if;
            end; end loop;
        exception when query_canceled then end; end loop; end $$"""
    )
    [old] = wait_until(lambda: backends(SLEEPING))
    leaver.vanish()
    successor.begin(f"select count(*) from pg_stat_activity where pid = {old}")
    pooler.wait_for_log(f"keeps its place in the pool: backend {old} has ignored cancel requests")
    assert successor.silent()
    admin.query("insert into stop default values")
    assert successor.reply().rows == [("0",)]


@pytest.mark.parametrize("backend", ["gone", "idle"])
def test_a_server_whose_far_side_is_lost_is_given_up(cistern, pg, stand_in, cleanup, backend):
    lost = threading.Event()

    def lose_the_doomed(connection):
        server = cleanup.enter_context(socket.create_connection((pg.host, pg.port)))
        splice_until(connection, server, b"doomed")
        if backend == "gone":
            server.close()
        lost.set()

    front = stand_in(lose_the_doomed)
    pooler = cistern(
        databases={"app": {"host": front.host, "port": front.port}},
        server_tls_sslmode="disable",
        default_pool_size=1,
    )
    leaver, successor = pooler.client(), pooler.client()
    leaver.begin("select 'doomed'")
    assert lost.wait(30)
    leaver.vanish()
    assert successor.value("select 1") == "1"
    pooler.wait_for_log("has not closed its end in .* and is given up")
