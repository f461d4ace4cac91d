"""Runs pgbench, and measures a slice of its steady state."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from harness.postgres import pg_bin
from harness.system import LOOPBACK

USER = "postgres"
PASSWORD = "bench"


@dataclass(frozen=True)
class Load:
    """What pgbench is to do. Each script has a weight; with none, `options` name a built-in one."""

    clients: int
    scripts: Sequence[tuple[str, int]] = ()
    options: Sequence[str] = ()
    tls: bool = False
    log_latency: bool = False
    application: str = "pgbench"


@dataclass
class Pgbench:
    """One run, which goes on until the `with` block ends. A failed transaction raises."""

    load: Load
    port: int
    core: int
    niceness: int = 0
    # After the run, if the load logs them: when each transaction of the first script ended, and
    # its seconds.
    latencies: list[tuple[float, float]] = field(default_factory=list)

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="cistern-pgbench-")
        command = ["taskset", "-c", str(self.core), "nice", "-n", str(self.niceness)]
        command += [str(pg_bin() / "pgbench"), "-h", LOOPBACK, "-p", str(self.port), "-U", USER]
        command += ["-n", "-P", "1", "-T", "600", "-c", str(self.load.clients), *self.load.options]
        for number, (script, weight) in enumerate(self.load.scripts):
            Path(self._folder.name, f"{number}.sql").write_text(script)
            command += ["-f", f"{number}.sql@{weight}"]
        if self.load.log_latency:
            command.append("--log")
        environment = {
            "PGPASSWORD": PASSWORD,
            "PGSSLMODE": "require" if self.load.tls else "disable",
            "PGAPPNAME": self.load.application,
            "PGGSSENCMODE": "disable",
            "LC_ALL": "C",
        }
        self._process = subprocess.Popen(
            [*command, "postgres"],
            cwd=self._folder.name,
            env={**os.environ, **environment},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._clock = 0.0
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure:
                return
            # The signal by which -T ends a run: clients finish their transaction, and leave.
            self._process.send_signal(signal.SIGALRM)
            errors = self._process.communicate(timeout=120)[1]
            if self._process.returncode != 0:
                raise RuntimeError(f"pgbench failed:\n{errors}")
            self._read_latencies()
        finally:
            self._process.kill()
            self._process.wait()
            self._folder.cleanup()

    def _read_latencies(self) -> None:
        for log in Path(self._folder.name).glob("pgbench_log.*"):
            for line in log.read_text().splitlines():
                _, _, latency, script, seconds, micros, *lag = map(int, line.split())
                if script == 0:  # With -R, the lag is pgbench's own lateness in starting.
                    self.latencies.append((seconds + micros / 1e6, (latency - sum(lag)) / 1e6))

    def next_report(self) -> tuple[float, float]:
        """Waits for the next progress line. Returns its seconds and its transactions."""
        assert self._process.stderr
        line = self._process.stderr.readline()
        report = re.match(r"progress: (\S+) s, (\S+) tps", line)
        if not report:
            raise RuntimeError(f"pgbench failed:\n{line}")
        seconds, self._clock = float(report[1]) - self._clock, float(report[1])
        return seconds, seconds * float(report[2])

    def warm_up(self) -> None:
        """Waits until every client has logged in and been at work for a while."""
        while self.next_report()[1] == 0:
            pass

    def measure(self, seconds: int, cpu_clock: Callable[[], float]) -> tuple[float, float]:
        """Call right after a report. Returns transactions a second, and CPU seconds for each."""
        cpu = cpu_clock()
        elapsed, transactions = map(sum, zip(*(self.next_report() for _ in range(seconds))))
        cpu = cpu_clock() - cpu
        if not transactions:
            raise RuntimeError(f"pgbench completed nothing in {elapsed} s")
        return transactions / elapsed, cpu / transactions

    def p99(self, start: float, end: float) -> float:
        """After the run: of the transactions that were under way between two times of day."""
        ordered = sorted(
            seconds for ended, seconds in self.latencies if start < ended and ended - seconds < end
        )
        return ordered[len(ordered) * 99 // 100]
