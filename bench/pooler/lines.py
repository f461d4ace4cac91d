"""The lines of the benchmark: what is run, and what Cistern is to reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.pooler.applications import Application, django, sysbench_read_only
from bench.pooler.catalog import AUDIT, BANK, TPC_B, LargeCatalog
from bench.pooler.experiments import (
    CrossThread,
    Experiment,
    IdleClients,
    LoginStorm,
    Scrapes,
    TakingTurns,
    Throughput,
)
from bench.pooler.notifications import NotificationBurst
from bench.pooler.overload import ChangeOfLoad, NoisyNeighbour, OpenLoad
from bench.pooler.pgbench import Load
from harness.pooler import Options


@dataclass(frozen=True)
class Goal:
    """A bound on one of Cistern's figures: on its ratio to the baseline, unless `absolute`."""

    figure: str
    bound: float
    absolute: bool = False

    @property
    def is_floor(self) -> bool:
        return self.figure == "rate"


@dataclass(frozen=True)
class Line:
    name: str
    title: str
    experiment: Experiment
    goals: Sequence[Goal] = ()
    # Cistern's own settings for each of its rows. The goals are for the last row.
    variants: Mapping[str, Options] = field(default_factory=lambda: {"Cistern": {}})
    # If set, peers stay out, and the baseline is the first variant under this experiment.
    against_itself: Experiment | None = None
    against_before: bool = False  # The only peer is another build of Cistern.
    against_direct: bool = False  # The baseline is a direct connection.
    against_best: bool = False  # With `against_itself`: the baseline is the fastest other variant.
    prepares: bool = False  # Peers that cannot pool prepared statements stay out.


SELECT_1 = Load(64, [("select 1", 1)])
SELECT_ONLY = Load(64, options=["-S"])
PREPARED = Load(64, options=["-S", "-M", "prepared"])
RECONNECTING = replace(SELECT_1, clients=4, options=["-C", "-j", "4"])

WIDE_ROWS, WIDE_ROW_BYTES = 250, 8000
WIDE = Load(4, [(f"select '{'x' * WIDE_ROW_BYTES}' from generate_series(1, {WIDE_ROWS})", 1)])

# Two statements with one fingerprint, so that the slow one is let into shared pipelines.
_SKIPPING = "select aid from pgbench_accounts order by aid offset {} limit 1"
SOMETIMES_SLOW = Load(
    64, [(_SKIPPING.format(0), 99), (_SKIPPING.format(90000), 1)], log_latency=True
)

STEADY = replace(SELECT_1, clients=4, options=["-R", "500"], tls=True)
LOGINS = replace(SELECT_1, clients=100, options=["-C", "-j", "100"], tls=True)

HOT_ROWS = Load(200)
SHORT_READS = replace(SELECT_ONLY, clients=200)
WAITING = Load(200, [("select pg_sleep(0.005)", 1)])
WEB = Load(4, options=["-S", "-R", "200"], application="web")
_SLEEPING = "\\set ms random(100, 300)\nselect pg_sleep(:ms / 1000.0)"
BATCH = Load(40, [(_SLEEPING, 1)], application="batch")
PEAK = OpenLoad("select count(*) from generate_series(1, 20000)", max_wait=0.2)

STATEMENT_CACHE = {"max_prepared_statements": 200}
SHARED_CAP = {"max_user_connections": 20}
SCRAM = {"auth_type": "scram-sha-256"}
UNSHARED: Mapping[str, Options] = {"Cistern, sharing off": {"shared_pipelines": "off"}}


def _after_own(setting: str, sql: str = "select 1") -> Load:
    """Clients that each begin by giving a setting a value of their own."""
    script = f"\\if :new\nset {setting} = c:client_id;\n\\set new 0\n\\endif\n{sql};"
    return Load(64, [(script, 1)], ["-D", "new=1"])


def _sizing(name: str, title: str, experiment: ChangeOfLoad) -> Line:
    return Line(
        f"sizing-{name}",
        f"pool_size = auto against fixed sizes, 200 clients: {title}",
        experiment,
        [Goal("rate", 0.9)],
        {f"Cistern, {size}": {"default_pool_size": size} for size in (4, 20, 90, "auto")},
        against_itself=experiment,
        against_best=True,
    )


LINES = [
    Line(
        "select1",
        "select 1, 64 clients",
        Throughput(SELECT_1),
        [Goal("cpu", 0.35), Goal("rate", 2.3)],
    ),
    Line(
        "select1-1000",
        "select 1, 1,000 clients",
        Throughput(replace(SELECT_1, clients=1000)),
        [Goal("cpu", 0.35), Goal("rate", 2.3)],
    ),
    Line(
        "epoll",
        "select 1, 64 clients, on epoll",
        Throughput(SELECT_1, {"io_backend": "epoll"}),
        [Goal("cpu", 0.8)],
    ),
    Line(
        "epoll-1000",
        "select 1, 1,000 clients, on epoll",
        Throughput(replace(SELECT_1, clients=1000), {"io_backend": "epoll"}),
        [Goal("cpu", 0.8)],
    ),
    Line("select", "pgbench -S, 64 clients", Throughput(SELECT_ONLY), [Goal("rate", 2)]),
    Line(
        "extended",
        "pgbench -S -M extended, 64 clients",
        Throughput(replace(SELECT_ONLY, options=["-S", "-M", "extended"])),
        [Goal("rate", 2)],
    ),
    Line(
        "prepared",
        "pgbench -S -M prepared, 64 clients",
        Throughput(PREPARED, STATEMENT_CACHE),
        [Goal("rate", 2)],
        prepares=True,
    ),
    Line(
        "prepared-tls",
        "pgbench -S -M prepared, 64 clients over TLS",
        Throughput(replace(PREPARED, tls=True), STATEMENT_CACHE),
        [Goal("cpu", 0.8)],
        prepares=True,
    ),
    Line(
        "sysbench",
        "sysbench oltp_read_only --skip-trx, 64 threads",
        Application(sysbench_read_only, STATEMENT_CACHE),
        [Goal("rate", 1)],
        against_direct=True,
        prepares=True,
    ),
    Line(
        "orm",
        "Django's reads by key, from 16 processes that keep their connections",
        Application(django("keep")),
        [Goal("rate", 1)],
        against_direct=True,
    ),
    Line(
        "orm-reconnect",
        "The same with a connection for each five reads, as for each request by Django's default",
        Application(django("reconnect")),
        [Goal("rate", 1)],
        against_direct=True,
    ),
    Line("tpcb", "TPC-B, 64 clients", Throughput(TPC_B, setup=BANK), [Goal("cpu", 0.55)]),
    Line(
        "unshared",
        "select 1, 64 clients, with shared_pipelines = off",
        Throughput(SELECT_1),
        [Goal("cpu", 0.55)],
        UNSHARED,
    ),
    Line(
        "some-slow",
        "The p99 of fast queries among 1% slow ones of the same fingerprint",
        Throughput(SOMETIMES_SLOW),
        [Goal("p99", 1.1), Goal("rate", 0.9)],
        {**UNSHARED, "Cistern": {}},
        against_itself=Throughput(SOMETIMES_SLOW),
    ),
    Line(
        "one-client",
        "select 1, one client",
        Throughput(replace(SELECT_1, clients=1)),
        [Goal("added latency", 1)],
    ),
    Line("connect", "pgbench -C, trust", Throughput(RECONNECTING), [Goal("cpu", 0.75)]),
    Line(
        "connect-tls",
        "pgbench -C, with TLS and SCRAM",
        Throughput(replace(RECONNECTING, tls=True), SCRAM),
        [Goal("cpu", 0.7)],
    ),
    Line(
        "wide-rows",
        "Results of 2 MB in rows of 8 kB, 4 clients",
        Throughput(WIDE, bytes_each=WIDE_ROWS * WIDE_ROW_BYTES),
        [Goal("cpu per byte", 0.4)],
    ),
    Line(
        "storm",
        "Steady clients' p99 during 100 concurrent TLS and SCRAM logins, whose rate is given",
        LoginStorm(STEADY, LOGINS, SCRAM),
        [Goal("p99", 1 / 50), Goal("rate", 0.9)],
    ),
    Line(
        "storm-trust",
        "The same without a password, where pgbench's own TLS work limits the storm",
        LoginStorm(STEADY, LOGINS),
    ),
    Line(
        "notify-burst",
        "A bystander's p99 while 1,000 listeners get 20,000 notifications each",
        NotificationBurst(listeners=1000, notifications=20000),
        [Goal("p99", 0.020, absolute=True)],
        {"Cistern, no burst": {}, "Cistern": {}},
        against_itself=NotificationBurst(listeners=1000, notifications=0),
    ),
    Line(
        "memory",
        "10,000 idle clients",
        IdleClients(10000),
        [Goal("memory", 1024, absolute=True)],
    ),
    Line("memory-tls", "10,000 idle TLS clients", IdleClients(10000, True), [Goal("memory", 1)]),
    Line(
        "tracking",
        "select 1, 64 clients, with session tracking off and on",
        Throughput(SELECT_1),
        [Goal("cpu", 1.05)],
        {"Cistern, tracking off": {"session_tracking": "off"}, "Cistern": {}},
        against_itself=Throughput(SELECT_1),
    ),
    Line(
        "cost-select1",
        "select 1, 64 clients, beside another build",
        Throughput(SELECT_1),
        [Goal("cpu", 1.02)],
        against_before=True,
    ),
    Line(
        "cost-select",
        "pgbench -S, 64 clients, beside another build",
        Throughput(SELECT_ONLY),
        [Goal("cpu", 1.02)],
        against_before=True,
    ),
    Line(
        "cost-tpcb",
        "TPC-B, 64 clients, beside another build",
        Throughput(TPC_B, setup=BANK),
        [Goal("rate", 0.93)],
        against_before=True,
    ),
    Line(
        "cost-audit",
        "The same with an audit trigger that leaves no state",
        Throughput(TPC_B, setup=BANK + AUDIT),
        [Goal("rate", 0.93)],
        against_before=True,
    ),
    Line(
        "catalog",
        "Reading and watching 5,000 schemas of 20 tables and 4 functions, and a client's p99",
        LargeCatalog(5000),
        [
            Goal("load", 5, absolute=True),
            Goal("catalog memory", 50e6, absolute=True),
            Goal("watching", 0.01, absolute=True),
        ],
        against_itself=LargeCatalog(5000),
    ),
    Line(
        "query-stats",
        "select 1, 64 clients, with statistics by query off and on",
        Throughput(SELECT_1),
        [Goal("cpu", 1.03)],
        {"Cistern, statistics off": {"max_query_stats": 0}, "Cistern": {}},
        against_itself=Throughput(SELECT_1),
    ),
    _sizing("hot-rows", "TPC-B, after waiting statements", ChangeOfLoad(WAITING, HOT_ROWS)),
    _sizing("select", "pgbench -S, after TPC-B", ChangeOfLoad(HOT_ROWS, SHORT_READS)),
    _sizing("waiting", "statements that wait 5 ms, after TPC-B", ChangeOfLoad(HOT_ROWS, WAITING)),
    _sizing("pair", "TPC-B through two instances", ChangeOfLoad(WAITING, HOT_ROWS, instances=2)),
    Line(
        "neighbour",
        "Short transactions' p99 beside a batch job that could fill the pool, whose rate is given",
        NoisyNeighbour(WEB, BATCH),
        [Goal("p99", 1 / 50), Goal("rate", 0.8)],
    ),
    Line(
        "shedding",
        "Twice the load that the database can take, with a max_wait of 200 ms",
        replace(PEAK, multiple=2),
        [Goal("rate", 0.9), Goal("p99", 2 * PEAK.max_wait, absolute=True)],
        {"Cistern, at its peak": {}, "Cistern, twice that": {}},
        against_itself=PEAK,
    ),
    Line(
        "own-names",
        "select 1, 64 clients, each with its own application_name",
        Throughput(_after_own("application_name")),
    ),
    Line(
        "own-settings",
        "select 1, 64 clients, each with its own app.tenant, which PgBouncer mixes up",
        Throughput(_after_own("app.tenant")),
        [Goal("rate", 1)],
    ),
    Line(
        "own-settings-read",
        "The same with a read of a table, which clients with different settings cannot share",
        Throughput(_after_own("app.tenant", "select abalance from pgbench_accounts where aid = 1")),
        [Goal("rate", 1)],
    ),
    Line(
        "idle-clients",
        "select 1, 64 busy clients among 100 and among 15,000",
        Throughput(SELECT_1, idle_clients=15000 - 64),
        variants={"Cistern, 100 clients": {}, "Cistern, 15,000 clients": {}},
        against_itself=Throughput(SELECT_1, idle_clients=100 - 64),
    ),
    Line(
        "many-clients",
        "select 1, from 100 and from 15,000 clients that take turns",
        TakingTurns(15000),
        variants={"Cistern, 100 clients": {}, "Cistern, 15,000 clients": {}},
        against_itself=TakingTurns(100),
    ),
    Line(
        "many-pools",
        "select 1, from 1,000 clients that take turns, in one pool and in 1,000 pools",
        TakingTurns(1000, pools=1000),
        variants={"Cistern, 1 pool": {}, "Cistern, 1,000 pools": {}},
        against_itself=TakingTurns(1000),
    ),
    Line(
        "shared-cap",
        "select 1, from 100 and from 1,000 pools that all ask at once for one user's 20 servers",
        TakingTurns(1000, pools=1000, at_once=1000, settings=SHARED_CAP),
        [Goal("cpu", 1.3)],
        variants={"Cistern, 100 pools": {}, "Cistern, 1,000 pools": {}},
        against_itself=TakingTurns(100, pools=100, at_once=100, settings=SHARED_CAP),
    ),
    Line(
        "scrape",
        "A scrape of the metrics, with 100 and with 15,000 clients",
        Scrapes(15000),
        [Goal("cpu", 1.1)],
        variants={"Cistern, 100 clients": {}, "Cistern, 15,000 clients": {}},
        against_itself=Scrapes(100),
    ),
    Line(
        "workers",
        "select 1, 64 clients: messages between threads, and locks of the pool",
        CrossThread(SELECT_1),
        [Goal("locks", 1, absolute=True)],
        {f"Cistern, {count} workers": {"workers": count} for count in (2, 4, 8)},
        against_itself=CrossThread(SELECT_1),
    ),
]
