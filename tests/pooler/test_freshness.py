"""No read is stale in a history through two poolers, while standbys fail and the writer changes."""

import pytest

from harness.reads import pause_replay, places
from harness.replicas import catch_up, host_list, promote, replicated, start_as_standby
from harness.system import wait_until
from history import SCHEMA, History

LONG = [pytest.mark.slow, pytest.mark.timeout(900)]


class Trial:
    """A primary and two standbys, with clients that write and read through two poolers."""

    def __init__(self, cistern, cleanup, consistency, steps):
        servers = cleanup.enter_context(replicated(2, {"wal_writer_delay": "10ms"}))
        self.primary, *self.standbys = servers
        self.primary.sql(f"create role alice login; {SCHEMA}")
        catch_up(*servers)
        entry = host_list(servers, "read-write", read_from="standbys", read_consistency=consistency)
        self.poolers = {
            name: cistern(databases={"app": entry}, host_check_timeout=30, default_pool_size=size)
            for name, size in (("one", 2), ("two", 10))
        }
        self.steps = steps
        self.history = cleanup.enter_context(History())
        direct = self.primary.dsn(user="alice", **{key: entry[key] for key in ("host", "port")})
        ways = {name: pooler.dsn(user="alice") for name, pooler in self.poolers.items()}
        for way, dsn in {**ways, "direct": f"{direct} target_session_attrs=read-write"}.items():
            self.history.add_writer(f"{way} sync", dsn, synchronous=True)
            self.history.add_writer(f"{way} async", dsn, synchronous=False)
        for way, dsn in ways.items():
            for style in ("simple", "prepared", "transaction"):
                self.history.add_reader(f"{way} {style}", dsn, style)
        self.settle()

    def settle(self):
        """Goes on until both poolers have sent more reads to standbys."""
        goals = {each: places(each)["standby"] + self.steps for each in self.poolers.values()}
        self.history.run_for(self.steps)
        wait_until(lambda: all(places(each)["standby"] >= n for each, n in goals.items()), 120)

    def pause(self):
        """One standby, and then both."""
        for standby in self.standbys:
            pause_replay(standby)
            self.history.run_for(self.steps)
        for standby in self.standbys:
            standby.sql("select pg_wal_replay_resume()")

    def delay(self):
        """One by less than a read waits, and one by more."""
        for delays in ("20ms", "300ms"), (None, None):
            self.history.run_for(self.steps)
            for standby, delay in zip(self.standbys, delays):
                standby.configure({"recovery_min_apply_delay": delay})
                standby.reload()

    def kill(self):
        """It comes back at an earlier position."""
        self.standbys[0].kill()
        self.history.run_for(self.steps)
        self.standbys[0].start()

    def upgrade(self):
        pause_replay(*self.standbys)
        self.poolers["one"].upgrade()
        self.history.run_for(self.steps)
        for standby in self.standbys:
            standby.sql("select pg_wal_replay_resume()")

    def switch_over(self):
        """A clean stop loses no commit. The other standby stays on the old timeline at first."""
        old, (new, other) = self.primary, self.standbys
        catch_up(old, new, other)
        old.stop()
        promote(new)
        self.history.run_for(self.steps)
        other.configure({"primary_conninfo": new.dsn()})
        other.reload()
        start_as_standby(old, new)
        self.primary, self.standbys = new, [other, old]

    def meet_every_fault(self):
        for fault in (self.pause, self.delay, self.kill, self.upgrade, self.switch_over):
            fault()
            self.settle()


def share_a_pooler(reader, writer):
    return reader.split()[0] == writer.split()[0]


@pytest.mark.parametrize(
    ("consistency", "steps", "rounds"),
    [
        pytest.param("strong", 8, 1, marks=pytest.mark.timeout(600)),
        pytest.param("strong", 150, 3, marks=LONG),
        pytest.param("instance", 150, 3, marks=LONG),
    ],
)
def test_no_read_misses_an_acknowledged_commit(cistern, cleanup, consistency, steps, rounds):
    trial = Trial(cistern, cleanup, consistency, steps)
    for _ in range(rounds):
        trial.meet_every_fault()
    trial.history.close()
    scope = [share_a_pooler] if consistency == "instance" else []
    assert trial.history.stale_reads(*scope) == []


def test_the_checker_finds_stale_reads_under_eventual(cistern, cleanup):
    trial = Trial(cistern, cleanup, "eventual", 8)
    trial.pause()
    trial.history.close()
    assert trial.history.stale_reads(share_a_pooler)
