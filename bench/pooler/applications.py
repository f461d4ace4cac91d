"""Reads from other programs than pgbench."""

import os
import re
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.pooler.experiments import Sample, Turn
from bench.pooler.pgbench import USER
from bench.pooler.stage import Contender, Stage
from harness.pooler import Options
from harness.system import LOOPBACK, run

Command = Callable[[Stage, int], Sequence[str]]


def sysbench_read_only(stage: Stage, port: int) -> Sequence[str]:
    def command(its_port: int) -> list[str]:
        options = {"host": LOOPBACK, "port": its_port, "user": USER, "db": "postgres"}
        where = [f"--pgsql-{name}={value}" for name, value in options.items()]
        return ["sysbench", "oltp_read_only", "--db-driver=pgsql", *where]

    if not stage.server.sql("select 1 from pg_class where relname = 'sbtest1'"):
        run([*command(stage.server.port), "prepare"])
    load = ["--skip-trx=on", "--threads=64", "--time=600", "--report-interval=1"]
    return [*command(port), *load, "run"]


def django(connections: str) -> Command:
    script = str(Path(__file__).with_name("django_reads.py"))
    return lambda _, port: [sys.executable, script, str(port), "16", connections]


@dataclass(frozen=True)
class Application:
    """A program that prints its queries a second, on one core with the pooler and the server."""

    command: Command
    settings: Options = field(default_factory=dict)

    def direct(self, stage: Stage) -> Turn:
        return lambda: self._slice(stage, stage.server.port)

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        with stage.running(contender, self.settings, stage.core) as pooler:
            yield lambda: self._slice(stage, pooler.port)

    def _slice(self, stage: Stage, port: int) -> Sample:
        command = ["taskset", "-c", str(stage.core), *self.command(stage, port)]
        environment = {**os.environ, "PGSSLMODE": "disable", "PGGSSENCMODE": "disable"}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
        ) as process:
            try:
                reports = (re.search(r"qps: ([\d.]+)", line) for line in process.stdout or ())
                rates = (float(report[1]) for report in reports if report)
                next(rates)
                return {"rate": statistics.mean([next(rates) for _ in range(stage.seconds)])}
            finally:
                os.killpg(process.pid, signal.SIGKILL)
