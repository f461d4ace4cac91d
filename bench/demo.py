"""Shows what Cistern does for a throwaway PostgreSQL, and leaves both running to try out."""

import argparse
import os
import re
import resource
import secrets
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass

from harness.pooler import Pooler
from harness.postgres import Postgres

PASSWORD = secrets.token_hex(6)
MAX_CONNECTIONS = 100
CLIENTS = 1000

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


def pgbench(server: Postgres, port: int, *options: str) -> Outcome:
    """Runs a read-only load, and shows its progress."""
    command = [str(server.bin_dir / "pgbench"), "-h", server.host, "-p", str(port)]
    command += ["-U", "postgres", "-n", "-S", "-P", "1", *options, "postgres"]
    output = ""
    with subprocess.Popen(
        command,
        env={**os.environ, "PGPASSWORD": PASSWORD, "LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            output += line
            if progress := re.match(r"progress: (\S+) s, (\S+) tps", line):
                print(f"    {progress[1]:>5} s {float(progress[2]):>10,.0f} a second", flush=True)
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


def new_pooler(server: Postgres) -> Pooler:
    """Configured as the usual PgBouncer tutorial has it, with the secret from pg_shadow."""
    secret = server.value("select passwd from pg_shadow", host=str(server.dir))
    return Pooler(
        {"pool_mode": "transaction", "max_client_conn": 5000, "auth_type": "md5"},
        {"*": {"host": server.host, "port": server.port}},
        passwords={"postgres": secret},
    )


def stay_up(server: Postgres, pooler: Pooler) -> None:
    psql = f"PGPASSWORD={PASSWORD} {shlex.quote(str(server.bin_dir / 'psql'))}"
    psql += f" -h {pooler.host} -p {pooler.port} -U postgres"
    print(f"\nConnect through Cistern:\n  {psql} postgres")
    print(f"Ask its console:\n  {psql} pgbouncer -c 'SHOW POOLS'")
    print(f"Its configuration and log are in {pooler.dir}.")
    print("\nCtrl-C stops everything and removes it.", flush=True)
    signal.pause()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--once", action="store_true", help="exit after the comparison")
    arguments = parser.parse_args()

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    print(f"Starting PostgreSQL with max_connections = {MAX_CONNECTIONS}", flush=True)
    with Postgres({"max_connections": MAX_CONNECTIONS}, hba=HBA) as server:
        server.sql(f"alter role postgres password '{PASSWORD}'", host=str(server.dir))
        server.run("pgbench", "--initialize", "--quiet", "--host", server.dir, "postgres")
        with new_pooler(server) as pooler:
            print(f"PostgreSQL {server.version} is on port {server.port}, Cistern on {pooler.port}")
            if not compare(server, pooler):
                print(f"Cistern's log ends:\n{pooler.log()[-2000:]}", file=sys.stderr)
                return 1
            if not arguments.once:
                stay_up(server, pooler)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\nStopped and removed.")
