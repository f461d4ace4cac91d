"""A live upgrade: how it is started, who may do it, and what happens when it fails."""

import os
import re
import signal
import socket
import struct
import subprocess
from pathlib import Path

import psutil
import pytest

from harness import messages as m
from harness.system import alive, wait_until


def upgrade_socket_of(pooler):
    name = re.search(rf"@(cistern-upgrade-{pooler.port}-\S+)", Path("/proc/net/unix").read_text())
    return "\0" + name[1]


# Fields of the message Frame, in handover.proto.
HELLO, REFUSAL, OUTLINE = 1, 2, 3


class Successor:
    """Plays the new process, as far as a test wants."""

    def __init__(self, pooler, version=2):
        self.link = socket.socket(socket.AF_UNIX)
        self.link.connect(upgrade_socket_of(pooler))
        self.say(bytes([HELLO << 3, version]))

    def say(self, frame):
        self.link.sendall(struct.pack("<cQ", b"P", len(frame)) + frame)

    def refuse(self, reason):
        self.say(bytes([REFUSAL << 3 | 2, len(reason)]) + reason)

    def hear(self):
        """The next frame's field and its bytes, less descriptors, which the kernel closes."""
        _, size = struct.unpack("<cQ", self.link.recv(9, socket.MSG_WAITALL))
        frame = self.link.recv(size, socket.MSG_WAITALL)
        return frame[0] >> 3, frame


@pytest.fixture
def at_work(cistern, client_tls, authority, gate):
    """A pooler with clients in mid-work, which it must serve to the end, alone or not."""
    pooler = cistern(pidfile="pid", auth_type="md5", passwords={"alice": "a"}, **client_tls)
    plain, secured, reader = (
        pooler.client(user="alice", password="a", tls=tls)
        for tls in (None, authority.context(), None)
    )
    plain.query("begin; create temp table mine as select 1")
    secured.begin(gate.sql)
    reader.begin("select repeat('x', 20000000)")
    gate.wait_for()
    wait_until(lambda: any(row["send_remain"] > 90_000 for row in pooler.show("SOCKETS")))
    yield pooler
    gate.open()
    assert secured.reply().kinds == "TDCZ" and plain.value("table mine") == "1"
    assert reader.reply().rows == [("x" * 20000000,)]
    assert pooler.client(user="alice", password="a").value("select 1") == "1"
    assert int((pooler.dir / "pid").read_text()) == pooler.pid and pooler.console()


def stalled_login(pooler):
    client = pooler.dial()
    client.send(m.startup({"user": "alice", "database": "app"}))
    assert client.receive().kind == "R"
    return client


@pytest.mark.threaded
def test_the_old_process_carries_on_if_the_new_one_dies_or_refuses(at_work):
    login = stalled_login(at_work)
    new = at_work.spawn("-R", at_work.ini_path.name)
    at_work.wait_for_log(f"handing over to process {new.pid}")
    new.kill()
    new.wait()
    login.close()
    at_work.wait_for_log(f"process {new.pid} did not take over")

    dying = Successor(at_work)
    assert dying.hear()[0] == OUTLINE
    dying.link.close()
    refusing = Successor(at_work)
    assert refusing.hear()[0] == OUTLINE
    refusing.refuse(b"not today")
    at_work.wait_for_log("carries on: not today")

    kind, reason = Successor(at_work, version=9).hear()
    assert kind == REFUSAL and b"the new one reads version 9" in reason
    at_work.upgrade()


def test_the_first_release_cannot_take_over_and_changes_nothing(at_work):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(upgrade_socket_of(at_work))
        link.sendall(struct.pack("<cQ", b"H", 1) + b"1")
        at_work.wait_for_log("carries on: the other process has another hand-over format")


def test_the_first_release_cannot_be_taken_over_from(cistern):
    pooler = cistern()
    name = upgrade_socket_of(pooler)
    pooler.process.send_signal(signal.SIGQUIT)
    pooler.process.wait(30)
    reason = b"the other process does not follow the hand-over protocol"
    with socket.socket(socket.AF_UNIX) as first_release:
        first_release.bind(name)
        first_release.listen()
        new = pooler.spawn("-R", pooler.ini_path.name)
        with first_release.accept()[0] as link:
            assert link.recv(1) != b"H"  # The only greeting to which 0.1 would give its sockets.
            link.sendall(struct.pack("<cQ", b"E", len(reason)) + reason)
            assert new.wait(30) == 1
    pooler.wait_for_log("as Cistern 0.1 does; restart instead")


def test_interrupting_the_new_process_ends_the_upgrade_and_not_the_pooler(at_work):
    login = stalled_login(at_work)
    new = at_work.spawn("-R", at_work.ini_path.name)
    at_work.wait_for_log(f"handing over to process {new.pid}")
    new.send_signal(signal.SIGINT)
    login.close()
    assert new.wait(30) == 1
    at_work.wait_for_log("carries on: the new process was told to stop")


@pytest.mark.slow
def test_the_old_process_carries_on_if_the_new_one_hangs(at_work):
    hanging = Successor(at_work)
    assert hanging.hear()[0] == OUTLINE
    kind, reason = hanging.hear()
    assert kind == REFUSAL and reason.endswith(b"the other process did not answer in time")


def test_a_new_process_with_a_bad_file_or_too_few_descriptors_changes_nothing(at_work):
    at_work.write_file("bad.ini", at_work.ini_path.read_text() + "pool_mode = sideways\n")
    status, output = at_work.run("-R", "bad.ini")
    assert status == 1 and "sideways" in output
    consoles = [at_work.console() for _ in range(60)]
    with pytest.raises(RuntimeError, match="ran out of descriptors"):
        at_work.upgrade(launcher=["prlimit", "--nofile=50"])
    assert all(console.query("SHOW VERSION").rows for console in consoles)


@pytest.mark.slow
def test_a_login_that_stalls_is_closed_in_the_end(at_work):
    login = stalled_login(at_work)
    at_work.upgrade()
    assert not login.last_words() and "login not finished in time" in at_work.log()


@pytest.mark.slow
def test_work_that_does_not_end_makes_the_upgrade_give_up(at_work):
    at_work.admin("RECONNECT")
    waiting = at_work.console()
    waiting.begin("WAIT_CLOSE")
    at_work.wait_for_log(r"(?s)RECONNECT command.*WAIT_CLOSE command")
    with pytest.raises(RuntimeError, match="still running a console command"):
        at_work.upgrade()


def test_a_suspended_process_is_not_taken_over(cistern):
    pooler = cistern()
    client = pooler.client()
    pooler.admin("SUSPEND")
    client.begin("select 1")
    with pytest.raises(RuntimeError, match="is suspended"):
        pooler.upgrade()
    assert client.silent()
    pooler.admin("RESUME")
    assert client.reply().rows == [("1",)]


@pytest.mark.skipif(os.geteuid() != 0, reason="changing users needs root")
def test_only_the_same_user_or_root_may_take_over(cistern):
    pooler = cistern()
    client = pooler.client()
    connect = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect('\\0' + sys.argv[1]);"
        "print(s.makefile('rb').read())"
    )
    command = ["/usr/bin/python3", "-c", connect, upgrade_socket_of(pooler)[1:]]
    answer = subprocess.check_output(command, user="nobody", cwd="/", text=True, timeout=30)
    assert "user or root may take over" in answer and "alice" not in answer

    # Root trusts another user's state only if that user owns the configuration.
    owner = pooler.ini_path.stat().st_uid
    os.chown(pooler.ini_path, 0, -1)
    with pytest.raises(RuntimeError, match="another user's"):
        pooler.upgrade(privileged=True)
    os.chown(pooler.ini_path, owner, -1)
    pooler.upgrade(privileged=True)
    assert client.value("select 1") == "1"


def test_with_no_running_process_it_starts_normally(new_pooler):
    pooler = new_pooler().start("-R")
    assert pooler.client().value("select 1") == "1"
    pooler.upgrade()
    assert pooler.predecessors[0].wait(30) == 0 and os.path.exists(pooler.socket_path)
    pooler.signal(signal.SIGQUIT)
    assert pooler.wait() == 0 and not os.path.exists(pooler.socket_path)


def test_a_process_that_replaced_another_on_its_port_can_be_upgraded(cistern):
    first = cistern(so_reuseport=1, unix_socket_dir="")
    first.client()
    second = cistern(so_reuseport=1, unix_socket_dir="", listen_port=first.port)
    first.signal(signal.SIGTERM)
    sockets = psutil.Process(second.pid).connections
    wait_until(lambda: any("cistern-upgrade" in each.laddr for each in sockets("unix")))
    client = second.client()
    second.upgrade()
    assert second.predecessors[0].wait(30) == 0 and client.value("select 1") == "1"


def test_a_signal_starts_the_successor_and_systemd_is_told(new_pooler, cleanup):
    pooler = new_pooler(pidfile="pid")
    systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.settimeout(30)
    systemd.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    name = f"cistern-test-notify-{pooler.port}"
    systemd.bind(f"\0{name}")

    def hear(pattern, sender):
        while True:
            text, [(_, _, credentials)], *_ = systemd.recvmsg(200, 100)
            if struct.unpack("iii", credentials)[0] == sender:
                if found := re.match(pattern, text.decode()):
                    return found

    environment = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "2000000"}
    pooler.start(env=environment, launcher=["sh", "-c", 'WATCHDOG_PID=$$ exec "$@"', "sh"])
    client = pooler.client()
    client.query("begin")
    pooler.signal(signal.SIGRTMIN)
    new = psutil.Process(int(hear(r"MAINPID=(\d+)", pooler.pid)[1]))
    cleanup.callback(wait_until, lambda: not alive(new))
    cleanup.callback(new.send_signal, signal.SIGQUIT)
    hear("WATCHDOG=1", new.pid)
    assert pooler.wait() == 0 and int((pooler.dir / "pid").read_text()) == new.pid
    assert client.query("select 1").status == "T"
