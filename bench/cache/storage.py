"""Simulated network storage, and control over what the OS page cache holds."""

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from harness.system import run, server_account, wait_until

PAGE = 8192
EVICTION_PERIOD = 0.05


class SlowStorage:
    """Shows `backing` at `mount`, with every read and write taking `delay` seconds."""

    def __init__(self, folder: Path, delay: float) -> None:
        self.backing = folder / "backing"
        self.mount = folder / "mount"
        self.backing.mkdir()
        self.mount.mkdir()
        program = folder / "slow_storage"
        libfuse = run(["pkg-config", "--cflags", "--libs", "fuse3"]).split()
        source = Path(__file__).with_name("slow_storage.cpp")
        run(["c++", "-std=c++20", "-O2", "-Wall", "-Wextra", source, "-o", program, *libfuse])

        options = "max_threads=96,max_idle_threads=96"
        if os.geteuid() == 0:
            options += f",allow_other,uid={server_account().pw_uid}"  # Who runs the servers.
        microseconds = str(round(delay * 1e6))
        self._process = subprocess.Popen(
            [program, self.backing, microseconds, "-f", "-o", options, self.mount],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        wait_until(self._mounted, what="the simulated storage to be mounted")

    def _mounted(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError("could not mount the simulated storage; is /dev/fuse usable?")
        return self.mount.is_mount()

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()

    def _command(self, name: str, value: int) -> None:
        assert self._process.stdout
        print(name, value, file=self._process.stdin, flush=True)
        self._process.stdout.readline()

    def set_delay(self, seconds: float) -> None:
        """Also for the operations that are waiting."""
        self._command("delay", round(seconds * 1e6))

    @contextmanager
    def capped(self, operations_a_second: int) -> Iterator[None]:
        self._command("cap", operations_a_second)
        try:
            yield
        finally:
            self._command("cap", 0)


def evict(files: Iterable[Path]) -> None:
    """Writes the files back and drops them from the OS page cache."""
    for file in files:
        with file.open("rb") as stream:
            os.fdatasync(stream)
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def load(files: Iterable[Path]) -> None:
    """Brings the files into the OS page cache."""
    for file in files:
        with file.open("rb") as stream:
            while stream.read(1 << 20):
                pass


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(EVICTION_PERIOD):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def short_of_memory(files: list[Path]) -> Iterator[None]:
    """Keeps the files out of the OS page cache, as if they were far larger than memory."""
    evict(files)
    # They stay open because closing a FUSE file waits for its write-back.
    descriptors = [os.open(file, os.O_RDONLY) for file in files]

    def drop() -> None:
        for fd in descriptors:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)

    try:
        with _repeating(drop):
            yield
    finally:
        for fd in descriptors:
            os.close(fd)
        evict(files)  # So that this run's write-back does not slow the next.


def no_memory_for_spills(patterns: dict[Path, str]) -> AbstractContextManager[None]:
    """Keeps writing back and dropping the files in each folder that match its pattern."""

    def drop() -> None:
        with suppress(FileNotFoundError):
            evict(file for folder, name in patterns.items() for file in folder.glob(name))

    return _repeating(drop)


def read_latency(file: Path) -> float:
    """The median time in milliseconds to read a page that is not in memory."""
    evict([file])
    times = []
    with file.open("rb", buffering=0) as stream:
        for offset in range(file.stat().st_size // PAGE - 1, 0, -64):
            start = time.perf_counter()
            os.pread(stream.fileno(), PAGE, offset * PAGE)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000
