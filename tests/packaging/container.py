"""Runs the image's files as a container engine would, but on this machine's loopback."""

import contextlib
import json
import random
import shlex
import subprocess

import psutil

from harness.system import run, wait_until


def own_address():
    """A loopback address on which the usual ports are free."""
    return "127.54.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))


class Container:
    """Process 1 of its own namespaces, as the image's user, on a root that it cannot write to.

    `mounts` maps paths inside to folders outside. The image need not have those paths.
    """

    def __init__(self, bundle, folder, variables, command=None, mounts=None, tmp=False, cwd="/"):
        process = json.loads((bundle / "config.json").read_text())["process"]
        self._user = "--userspec={uid}:{gid}".format(**process["user"])
        self._variables = [*process["env"], *(f"{k}={v}" for k, v in variables.items())]
        self._root = root = folder / "root"
        self._log = folder / "log"
        run(["cp", "-al", bundle / "rootfs", root])
        steps = [["mount", "--bind", root, root], ["mount", "-o", "remount,bind,ro", root]]
        steps += [["mount", "--rbind", "/dev", root / "dev"]]
        steps += [["mount", "-t", "proc", "proc", root / "proc"]]
        if tmp:
            steps.append(["mount", "-t", "tmpfs", "tmpfs", root / "tmp"])
        for inside, outside in (mounts or {}).items():
            (target := root / inside.lstrip("/")).mkdir(parents=True, exist_ok=True)
            steps.append(["mount", "--bind", outside, target])
        steps.append(["exec", *self._inside(command or process["args"], cwd)])
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        with self._log.open("w") as log:
            self._unshare = subprocess.Popen(
                ["unshare", "--fork", "--kill-child", "--pid", "--mount", "sh", "-ec", script],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _inside(self, command, cwd="/"):
        start = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', cwd, "/usr/bin/env", "-i"]
        return ["chroot", self._user, self._root, *start, *self._variables, *command]

    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text="process up"):
        wait_until(lambda: text in self.log() or self._unshare.poll() is not None, what=text)
        assert text in self.log(), self.log()
        return self

    @property
    def pid(self):
        return psutil.Process(self._unshare.pid).children()[0].pid

    def exec(self, *command):
        return run(["nsenter", "--target", self.pid, "--mount", "--pid", *self._inside(command)])

    def wait(self):
        return self._unshare.wait(60)

    def destroy(self):
        # --kill-child does not reach a child that has changed its user.
        if self._unshare.poll() is None:
            for child in psutil.Process(self._unshare.pid).children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
        self._unshare.kill()
        self._unshare.wait()
