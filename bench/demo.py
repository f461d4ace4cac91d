"""Shows what Cistern does for a throwaway PostgreSQL, and leaves both running with a dashboard."""

import argparse
import json
import os
import re
import resource
import secrets
import shlex
import signal
import subprocess
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass

from bench.insights.programs import fetch, insights, serving
from harness.pooler import Pooler
from harness.postgres import Postgres
from harness.reads import pause_replay, places
from harness.replicas import catch_up, host_list, replicated
from harness.system import run

PASSWORD = secrets.token_hex(6)
MAX_CONNECTIONS = 100
CLIENTS = 1000
READS = 200
STEADY_LOAD = "-C -c 4 -j 2 -R 40"

# Over TCP the server demands a password. The demo's own set-up goes through the Unix socket.
HBA = """\
local all all              trust
host  all all 127.0.0.1/32 scram-sha-256
"""


@dataclass(frozen=True)
class Outcome:
    """Of one pgbench run."""

    rate: float = 0  # Transactions a second.
    failure: str = ""

    def describe(self, unit: str) -> str:
        return f"fails: {self.failure}" if self.failure else f"{self.rate:,.0f} {unit} a second"


def pgbench(server: Postgres, port: int, *options: str, quiet: bool = False) -> Outcome:
    """Runs a read-only load, and shows its progress unless `quiet`."""
    command = [str(server.bin_dir / "pgbench"), "-h", server.host, "-p", str(port)]
    command += ["-U", "postgres", "-n", "-S", *([] if quiet else ["-P", "1"]), *options, "postgres"]
    output = ""
    with subprocess.Popen(
        command,
        env={**os.environ, "PGPASSWORD": PASSWORD, "LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            for line in process.stdout or ():
                output += line
                if step := re.match(r"progress: (\S+) s, (\S+) tps", line):
                    print(f"    {step[1]:>5} s {float(step[2]):>10,.0f} a second", flush=True)
        except KeyboardInterrupt:
            process.kill()
            raise
    rate = re.search(r"^tps = (\S+)", output, re.MULTILINE)
    if process.returncode == 0 and rate:
        return Outcome(rate=float(rate[1]))
    reason = re.search(r"(?:FATAL|ERROR): +(.*)", output) or re.search(r"error: (.*)", output)
    return Outcome(failure=reason[1] if reason else output.strip())


def compare(server: Postgres, pooler: Pooler) -> bool:
    """Runs each load with and without the pooler. Returns whether the pooler carried them all."""
    loads = [
        (f"{CLIENTS:,} clients at once", "queries", f"-c {CLIENTS} -j 8 -t 100"),
        ("A new connection for each query", "connections", "-C -c 4 -j 4 -t 150"),
    ]
    summary = []
    carried = True
    for title, unit, options in loads:
        print(f"\n{title} (pgbench -S {options})\n  directly", flush=True)
        direct = pgbench(server, server.port, *options.split())
        print(f"    {direct.describe(unit)}\n  through Cistern", flush=True)
        pooled = pgbench(server, pooler.port, *options.split())
        print(f"    {pooled.describe(unit)}", flush=True)
        gain = f" ({pooled.rate / direct.rate:.1f} times)" if pooled.rate and direct.rate else ""
        summary += [
            title,
            f"  directly         {direct.describe(unit)}",
            f"  through Cistern  {pooled.describe(unit)}{gain}",
        ]
        carried = carried and not pooled.failure
    print("", "-" * 72, *summary, "-" * 72, sep="\n")
    return carried


def route_reads() -> bool:
    """Reads each row just written, with standbys of their own. Returns whether none was missed."""
    print("\nOne client writes a row and reads it back, with two standbys (read_from=standbys)")
    with replicated(2) as servers:
        servers[0].sql("create table t (n int)")
        catch_up(*servers)
        databases = {"app": host_list(servers, "read-write", read_from="standbys")}
        with Pooler({"pool_mode": "transaction"}, databases) as pooler:
            client = pooler.client()

            def count_stale(title: str) -> int:
                before, stale = places(pooler), 0
                for _ in range(READS):
                    row = client.value("insert into t select count(*) from t returning n")
                    stale += client.value("select max(n) from t") != row
                routed = (places(pooler) - before)["standby"]
                print(f"  {title:24}{routed:4} of {READS} reads on standbys, {stale} stale")
                return stale

            stale = count_stale("standbys that keep up")
            pause_replay(*servers[1:])
            stale += count_stale("standbys that are stuck")
            client.query("set cistern.read_consistency = eventual")
            count_stale("stuck, with `eventual`")
    return stale == 0


def new_pooler(server: Postgres) -> Pooler:
    """Configured as the usual PgBouncer tutorial has it, with the secret from pg_shadow."""
    secret = server.value("select passwd from pg_shadow", host=str(server.dir))
    return Pooler(
        {"pool_mode": "transaction", "max_client_conn": 5000, "auth_type": "md5"},
        {"*": {"host": server.host, "port": server.port}},
        passwords={"postgres": secret},
    )


def dashboard(server: Postgres, pooler: Pooler) -> AbstractContextManager[tuple[str, int]]:
    """Watches the server with no more rights than pg_monitor gives."""
    server.sql("create role insights login in role pg_monitor", host=str(server.dir))
    server.sql("create extension pg_stat_statements", host=str(server.dir))
    os.environ["PGPASSWORD"] = PASSWORD  # For the console; a command line is there for all to see.
    database = server.dsn(user="insights", host=str(server.dir))
    options = ["--pooler", pooler.dsn("pgbouncer"), "--log", server.log_path]
    return serving(server.dir / "insights.db", database, *options)


def hand_over(server: Postgres, pooler: Pooler, address: str, seconds: int) -> bool:
    """Moves a steady load onto the pooler, and returns whether the dashboard saw the churn fall."""
    print(f"\nWatch the churn fall at {address}\n(pgbench -S {STEADY_LOAD})", flush=True)
    logins = []
    for title, port in ("directly       ", server.port), ("through Cistern", pooler.port):
        pgbench(server, port, *STEADY_LOAD.split(), "-T", str(seconds), quiet=True)
        view = json.loads(fetch(address, f"api/overview?last={seconds // 2}s"))
        logins.append(view["metrics"]["total_auth_attempts"]["value"] or 0)
        print(f"  {title}  {logins[-1]:.1f} logins a second reach PostgreSQL", flush=True)
    report = json.loads(run([insights(), "churn", "--format", "json", server.log_path]))
    print(f"From PostgreSQL's log, cistern-insights churn says: {report['verdict']['headline']}")
    return bool(logins[1] < logins[0])


def stay_up(server: Postgres, pooler: Pooler, address: str) -> None:
    psql = f"PGPASSWORD={PASSWORD} {shlex.quote(str(server.bin_dir / 'psql'))}"
    psql += f" -h {pooler.host} -p {pooler.port} -U postgres"
    print(f"\nConnect through Cistern:\n  {psql} postgres")
    print(f"Ask its console:\n  {psql} pgbouncer -c 'SHOW POOLS'")
    print(f"Its configuration and log are in {pooler.dir}.")
    print(f"Get the churn report of PostgreSQL's log:\n  {insights()} churn {server.log_path}")
    print(f"The steady load goes on for ten minutes. See it on the dashboard:\n  {address}")
    print("\nCtrl-C stops everything and removes it.", flush=True)
    pgbench(server, pooler.port, *STEADY_LOAD.split(), "-T", "600", quiet=True)
    signal.pause()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--once", action="store_true", help="exit after the comparisons")
    arguments = parser.parse_args()

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    print(f"Starting PostgreSQL with max_connections = {MAX_CONNECTIONS}", flush=True)
    settings = {
        "max_connections": MAX_CONNECTIONS,
        "shared_preload_libraries": "pg_stat_statements",
        "log_connections": "on",
        "log_disconnections": "on",
    }
    with Postgres(settings, hba=HBA) as server:
        server.sql(f"alter role postgres password '{PASSWORD}'", host=str(server.dir))
        server.run("pgbench", "--initialize", "--quiet", "--host", server.dir, "postgres")
        with new_pooler(server) as pooler, dashboard(server, pooler) as (address, _):
            print(f"PostgreSQL {server.version} is on port {server.port}, Cistern on {pooler.port}")
            print(f"The dashboard is at {address}")
            seconds = 6 if arguments.once else 20
            carried = compare(server, pooler) and route_reads()
            if not (carried and hand_over(server, pooler, address, seconds)):
                print(f"Cistern's log ends:\n{pooler.log()[-2000:]}", file=sys.stderr)
                return 1
            if not arguments.once:
                stay_up(server, pooler, address)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\nStopped and removed.")
