"""What every throwaway server needs: a port, a folder, an account and a way to wait."""

import abc
import collections
import os
import pwd
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"

# Below the range from which the kernel picks the local ports of outgoing connections.
_PORTS = range(20000, 32000)
_claims: collections.deque[socket.socket] = collections.deque()


class Throwaway(abc.ABC):
    """A server that `with` starts and later removes, even if it fails to start."""

    @abc.abstractmethod
    def start(self) -> Self:
        """Returns when it takes connections."""

    @abc.abstractmethod
    def destroy(self) -> None:
        """Stops it and removes its files."""

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.destroy()
            raise

    def __exit__(self, *_: object) -> None:
        self.destroy()


def build_dir() -> Path:
    """The build under test: $CISTERN_BUILD, or build/release."""
    return Path(os.environ.get("CISTERN_BUILD") or ROOT / "build/release").resolve()


def free_port() -> int:
    """A free loopback port that no other process using this harness will be given."""
    for port in random.SystemRandom().sample(_PORTS, 500):
        # The name of an abstract socket is a lock that ends with its process.
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0cistern-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        if len(_claims) > 200:
            _claims.popleft().close()
        return port
    raise RuntimeError(f"no free port between {_PORTS.start} and {_PORTS.stop}")


def wait_until(condition: Callable[[], T | None], timeout: float = 30, what: str = "") -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        if result := condition():
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def server_account() -> pwd.struct_passwd:
    """Who runs servers: we do, or `postgres` if we are root, which PostgreSQL refuses."""
    return pwd.getpwnam("postgres") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


def as_server() -> dict[str, Any]:
    """Keyword arguments that make `subprocess` run a program under `server_account`."""
    if os.geteuid() != 0:
        return {}
    account = server_account()
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "cwd": "/"}


def give_to_server(path: Path) -> Path:
    """Makes `server_account` the owner of a file or folder."""
    if os.geteuid() == 0:
        account = server_account()
        os.chown(path, account.pw_uid, account.pw_gid)
    return path


def server_folder(prefix: str, parent: Path | None = None) -> Path:
    """A new temporary folder that belongs to `server_account`. The caller removes it."""
    return give_to_server(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))


def alive(process: psutil.Process) -> bool:
    """For a process that is not our child, and whose parent may be slow to reap it."""
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def run(command: Sequence[object], **options: Any) -> str:
    """Runs a program and returns its output. A failure raises, with all that it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    if done.returncode != 0:
        raise RuntimeError(
            f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return str(done.stdout)
