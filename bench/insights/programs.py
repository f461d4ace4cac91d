"""Running and timing the programs under test."""

import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.system import build_dir, run


def insights() -> Path:
    return build_dir() / "bin/cistern-insights"


@dataclass(frozen=True)
class Timed:
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float  # Peak resident memory.


def timed(*command: object) -> Timed:
    """Runs a program on one core."""
    core = max(os.sched_getaffinity(0))
    with tempfile.NamedTemporaryFile("r") as usage:
        measure = ["/usr/bin/time", "--format=%e %U %S %M", f"--output={usage.name}"]
        output = run(["taskset", "--cpu-list", core, *measure, *command])
        seconds, user, system, kilobytes = map(float, usage.read().split())
    return Timed(output, seconds, user + system, kilobytes * 1024 / 1e6)


@contextmanager
def serving(history: Path, dsn: str, *options: object) -> Iterator[tuple[str, int]]:
    """Runs `cistern-insights serve`, and gives its link and process id."""
    command = [insights(), "serve", "--db", dsn, "--history", history, "--listen", 0, *options]
    words = list(map(str, command))
    environment = {**os.environ, "CISTERN_INSIGHTS_TOKEN": ""}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline() if process.stdout else "")
            if not address:
                raise RuntimeError("cistern-insights serve did not start")
            yield address[0], process.pid
        finally:
            process.terminate()


def fetch(link: str, path: str) -> bytes:
    """Asks the dashboard, which is local, whatever proxy the environment names."""
    address, token = link.split("?token=")
    request = urllib.request.Request(address + path, headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return bytes(response.read())


def cpu_seconds(pid: int) -> float:
    """The CPU time of a running process."""
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid(3) returns.
