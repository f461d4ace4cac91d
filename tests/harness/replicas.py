"""A primary and its streaming standbys.

    with replicated(1) as (primary, standby):
        promote(standby)
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from harness.postgres import TRUST_ALL, Postgres
from harness.system import wait_until

_SETTINGS = {"wal_keep_size": "64MB", "wal_retrieve_retry_interval": "100ms", "autovacuum": False}


@contextmanager
def replicated(
    standbys: int, settings: Mapping[str, object] | None = None, hba: str = TRUST_ALL
) -> Iterator[list[Postgres]]:
    """The primary comes first. All start as copies of one folder, so none needs a base backup."""
    with ExitStack() as stack:
        servers = []
        for _ in range(standbys + 1):
            servers.append(Postgres({**_SETTINGS, **(settings or {})}, hba=hba))
            stack.callback(servers[-1].destroy)
        servers[0].start()
        for standby in servers[1:]:
            start_as_standby(standby, servers[0])
        yield servers


def start_as_standby(server: Postgres, primary: Postgres) -> None:
    server.configure({"primary_conninfo": primary.dsn()})
    server.write_file("data/standby.signal", "")
    server.start()


def catch_up(primary: Postgres, *standbys: Postgres) -> None:
    """Waits until they have replayed all that the primary has committed."""
    position = primary.value("select pg_current_wal_flush_lsn()::text")
    replayed = "select pg_last_wal_replay_lsn() >= %s::pg_lsn"
    wait_until(
        lambda: all(each.value(replayed, [position]) for each in standbys), what="replication"
    )


def promote(standby: Postgres) -> None:
    assert standby.value("select pg_promote()"), "the promotion did not finish"


def host_list(servers: Sequence[Postgres], target: str, **options: object) -> dict[str, object]:
    """The options of a [databases] entry."""
    return {
        "host": ",".join(server.host for server in servers),
        "port": ",".join(str(server.port) for server in servers),
        "dbname": "postgres",
        "target_session_attrs": target,
        **options,
    }
