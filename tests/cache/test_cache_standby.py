"""A standby that follows its writer's cache."""

import time

import pytest

from harness.system import wait_until

FOLLOW = {"cistern_cache.follow_writer": True, "cistern_cache.follow_interval": "50ms"}
FAST = {**FOLLOW, "cistern_cache.follow_rate": "1GB"}


def status(standby):
    return standby.row("select * from cistern_cache_standby")


def wait_for_a_whole_pass(standby):
    passes = status(standby).passes
    wait_until(lambda: status(standby).passes >= passes + 2, what="a pass over the writer's cache")


@pytest.fixture
def writer(server):
    """Has `t` cached and `cold` not."""
    server.make_table()
    server.make_table("cold")
    server.sql("select cistern_cache_reset()")
    server.warm()
    return server


def test_a_promoted_standby_is_warm(writer, start_standby):
    standby = start_standby(writer, FAST)
    wait_for_a_whole_pass(standby)
    assert standby.cached_pages("t") == writer.pages("t")
    assert standby.cached_pages("cold") == 0
    report = status(standby)
    assert report.last_pass_listed >= report.last_pass_found >= writer.pages("t")
    assert report.problem is None and report.last_pass_end is not None

    writer.warm("cold")
    wait_for_a_whole_pass(standby)
    writer.stop()
    standby.sql("select pg_promote()")
    wait_until(lambda: status(standby).state == "off", what="following to end")
    assert standby.hits_in(lambda: standby.total("cold")) > 0.9 * standby.pages("cold")


def test_following_keeps_to_its_rate(writer, start_standby):
    pages_a_second = 100
    writer.warm("cold")  # So that the pass goes on long after its first 100 pages.
    started = time.monotonic()
    standby = start_standby(writer, {**FOLLOW, "cistern_cache.follow_rate": pages_a_second})
    report = wait_until(lambda: (now := status(standby)).pages_loaded >= 100 and now)
    assert report.pages_loaded <= pages_a_second * (time.monotonic() - started + 0.1)
    assert report.state == "following" and 0 < report.progress < 1


def test_a_lagging_standby_keeps_its_own_version(writer, start_standby):
    standby = start_standby(writer, FAST)
    standby.catch_up(writer)
    standby.sql("select pg_wal_replay_pause()")
    writer.script("update t set value = 2", "create table later as table t", "checkpoint")
    wait_for_a_whole_pass(standby)
    assert standby.total() == 20_000
    standby.sql("select pg_wal_replay_resume()")
    standby.catch_up(writer)
    assert standby.total() == 40_000


def test_it_needs_only_the_right_to_replicate(writer, make_server):
    writer.sql("create role replica login replication")
    standby = make_server(FAST)
    standby.copy_from(writer)
    standby.follow(writer)
    standby.configure({"primary_conninfo": writer.dsn(user="replica")})
    writer.set_hba("host all postgres 127.0.0.1/32 trust\nhost replication replica all trust\n")
    wait_for_a_whole_pass(standby.start())
    assert standby.cached_pages("t") == writer.pages("t")
    assert writer.value("show cistern_cache.keys") == ""


def test_a_writer_without_the_cache_is_reported_once(writer, start_standby):
    writer.configure({"shared_preload_libraries": None})
    writer.restart()
    standby = start_standby(writer, FAST)
    wait_until(lambda: status(standby).state == "failed")
    assert "cistern_cache.keys" in status(standby).problem

    writer.configure({"shared_preload_libraries": "cistern_cache"})
    writer.restart()
    wait_for_a_whole_pass(standby)
    assert status(standby).problem is None
    assert standby.log().count("could not follow the writer") == 1


def test_following_is_switched_on_by_a_reload(writer, start_standby):
    standby = start_standby(writer)
    assert (status(standby).state, standby.cached_pages("t")) == ("off", 0)
    standby.configure(FAST)
    standby.reload()
    wait_for_a_whole_pass(standby)
    assert standby.cached_pages("t") == writer.pages("t")
