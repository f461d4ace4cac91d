"""Network partitions, made with nftables where they can touch nothing else. This needs root."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness.system import run

_CLONE_NEWNET = 0x40000000
_OWN_NETWORK = "/proc/thread-self/ns/net"


def why_no_partitions() -> str | None:
    if os.geteuid() != 0:
        return "a network namespace needs root"
    if not shutil.which("nft"):
        return "nftables is not installed"
    trial = subprocess.run(["unshare", "--net", "nft", "add table inet t"], capture_output=True)
    return f"no nftables in a namespace: {trial.stderr.decode()}" if trial.returncode else None


class Network:
    """Made by `private_network`."""

    def __init__(self) -> None:
        self._namespace = os.readlink(_OWN_NETWORK)

    def _nft(self, commands: str) -> None:
        assert os.readlink(_OWN_NETWORK) == self._namespace, "outside the private network"
        run(["nft", "-f", "-"], input=commands)

    def silence(self, port: int) -> None:
        """Drops every packet to or from the port."""
        self._nft(
            f"""table inet partition {{
                chain input {{
                    type filter hook input priority 0
                    tcp dport {port} drop
                    tcp sport {port} drop
                }}
            }}\n"""
        )

    def heal(self) -> None:
        self._nft("delete table inet partition\n")


@contextmanager
def private_network() -> Iterator[Network]:
    """Moves this thread, and so all that it starts, to a new namespace with only a loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open(_OWN_NETWORK, "rb") as home:
        if libc.unshare(_CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        try:
            run(["ip", "link", "set", "lo", "up"])
            yield Network()
        finally:
            if libc.setns(home.fileno(), _CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "cannot leave the network namespace")
