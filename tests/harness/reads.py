"""Where a pooler with read_from=standbys has sent its requests."""

from collections import Counter
from collections.abc import Callable

from harness.client import Client
from harness.pooler import Pooler
from harness.postgres import Postgres
from harness.system import wait_until


def places(pooler: Pooler) -> Counter[str]:
    """How many requests have gone to a `standby`, and been kept on the writer for each reason."""
    counts: Counter[str] = Counter()
    for row in pooler.show("READS"):
        counts[row["reason"] or "standby"] += row["requests"]
    return counts


def pause_replay(*standbys: Postgres) -> None:
    state = "select pg_get_wal_replay_pause_state()"
    for standby in standbys:
        standby.sql("select pg_wal_replay_pause()")
    wait_until(lambda: all(each.value(state) == "paused" for each in standbys))


class Router:
    """A pooler, with clients that have no privileges."""

    def __init__(self, pooler: Pooler) -> None:
        self.pooler = pooler

    def client(self, **parameters: str) -> Client:
        """One that is past its first request.

        That goes to the writer if the login found no idle server on which to check the role.
        """
        client = self.pooler.dial().login("alice", "app", parameters=parameters)
        client.query("select 1")
        return client

    def where(self, action: Callable[[], object]) -> str:
        """`standby`, or the reasons why the requests of `action` were kept on the writer."""
        before = places(self.pooler)
        action()
        return " ".join(sorted(places(self.pooler) - before))

    def ran(self, client: Client, sql: str) -> str:
        return self.where(lambda: client.query(sql))
