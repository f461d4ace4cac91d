"""The command line, daemon mode and systemd."""

import os
import signal
import socket
from contextlib import suppress

import psutil
import pytest

from harness.system import alive, free_port, server_account, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")

# What systemd does for a socket unit: the socket becomes descriptor 3.
ACTIVATOR = """
import os, sys
os.dup2(int(sys.argv[1]), 3)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS="1")
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.mark.parametrize("flag", ["-V", "--version"])
def test_version(new_pooler, flag):
    pooler = new_pooler()
    status, output = pooler.run(flag)
    assert status == 0
    assert output.split()[1] in pooler.start().show("VERSION")[0]["version"]


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_help_lists_the_flags(new_pooler, flag):
    status, output = new_pooler().run(flag)
    assert status == 0
    assert all(f"--{name}" in output for name in ("daemon", "quiet", "user", "verbose", "check"))


@pytest.mark.parametrize(
    "arguments, complaint",
    [([], "--help"), (["--frobnicate"], "frobnicate"), (["missing.ini"], "missing.ini")],
)
def test_a_bad_command_line_is_explained(new_pooler, arguments, complaint):
    status, output = new_pooler().run(*arguments)
    assert status != 0 and complaint in output


def test_verbose_adds_debug_lines(new_pooler):
    pooler = new_pooler().start("-v")
    pooler.client().query("select 1")
    pooler.wait_for_log(r"\] DEBUG ")


@needs_root
@pytest.mark.parametrize("by_flag", [True, False], ids=["-u", "user"])
def test_root_changes_to_the_given_user(new_pooler, by_flag):
    account = server_account()
    pooler = new_pooler(user=None if by_flag else account.pw_name)
    pooler.start(*["-u", account.pw_name] * by_flag, privileged=True)
    assert pooler.client().value("select 1") == "1"
    process = psutil.Process(pooler.pid)
    assert (set(process.uids()), set(process.gids())) == ({account.pw_uid}, {account.pw_gid})


def test_a_daemon_writes_its_pidfile_and_removes_it(new_pooler):
    pooler = new_pooler(pidfile="pooler.pid", logfile="pooler.log")
    pidfile = pooler.dir / "pooler.pid"
    assert pooler.run("-d", pooler.ini_path)[0] == 0
    daemon = psutil.Process(int(wait_until(lambda: pidfile.exists() and pidfile.read_text())))
    try:
        wait_until(lambda: "process up" in (pooler.dir / "pooler.log").read_text())
        assert os.getsid(daemon.pid) != os.getsid(0)
        with pooler.client() as client:
            assert client.value("select 1") == "1"
        assert "login attempt" not in pooler.log()

        status, output = pooler.run("-d", pooler.ini_path)
        assert status != 0 and ("in use" in output or "pidfile" in output)
        assert int(pidfile.read_text()) == daemon.pid

        daemon.send_signal(signal.SIGTERM)
        wait_until(lambda: not pidfile.exists())
        wait_until(lambda: not alive(daemon))
    finally:
        with suppress(psutil.NoSuchProcess):
            daemon.kill()


def test_a_daemon_needs_a_pidfile(new_pooler):
    pooler = new_pooler(logfile="pooler.log")
    status, output = pooler.run("-d", pooler.ini_path)
    assert status != 0 and "pidfile" in output


def test_the_pidfile_of_a_crashed_process_is_replaced(cistern):
    pooler = cistern(pidfile="pooler.pid")
    pooler.client()
    pooler.process.kill()
    pooler.wait()
    pooler.start().client()
    assert int((pooler.dir / "pooler.pid").read_text()) == pooler.pid


def test_systemd_hears_of_readiness_reloads_and_stopping(new_pooler, cleanup):
    name = f"cistern-test-notify-{free_port()}"
    systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(f"\0{name}")
    systemd.settimeout(30)

    def hear(word):
        while word not in systemd.recv(4096).decode().split("\n"):
            pass

    pooler = new_pooler().start(env={"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"})
    hear("READY=1")
    pooler.client().close()
    hear("WATCHDOG=1")
    pooler.signal(signal.SIGHUP)
    hear("RELOADING=1")
    hear("READY=1")
    pooler.signal(signal.SIGTERM)
    hear("STOPPING=1")
    systemd.close()
    assert pooler.wait() == 0


def test_a_socket_from_systemd_replaces_the_configured_ones(new_pooler):
    pooler = new_pooler(unix_socket_dir="")
    address = (pooler.host, free_port())
    with socket.create_server(address) as passed:
        early = pooler.dial(address)
        launcher = ["/usr/bin/python3", "-c", ACTIVATOR, passed.fileno()]
        pooler.start(launcher=launcher, pass_fds=[passed.fileno()])
    assert early.login("alice", "app").value("select 1") == "1"
    with pytest.raises(ConnectionRefusedError):
        pooler.dial()
