"""Several workers behave as one pooler, on either I/O back end."""

import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.system import wait_until

# Runs a program as a container would that forbids io_uring.
WITHOUT_IO_URING = """
import errno, os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule(seccomp.ERRNO(errno.EPERM), "io_uring_setup")
rules.load()
os.execv(sys.argv[1], sys.argv[1:])
"""


def kernel_allows_io_uring():
    io_uring_setup = 425
    ring = ctypes.CDLL(None).syscall(io_uring_setup, 1, ctypes.create_string_buffer(120))
    return ring >= 0 and not os.close(ring)


def rings(pooler):
    pooler.client().query("select 1")
    links = [os.path.realpath(path) for path in Path(f"/proc/{pooler.pid}/fd").iterdir()]
    return sum("io_uring" in link for link in links)


@pytest.mark.skipif(not kernel_allows_io_uring(), reason="the kernel forbids io_uring")
@pytest.mark.parametrize("backend, used", [("auto", True), ("io_uring", True), ("epoll", False)])
def test_io_backend_chooses_the_back_end(cistern, backend, used):
    assert bool(rings(cistern(io_backend=backend))) == used


def test_epoll_takes_over_where_io_uring_is_forbidden(new_pooler):
    launcher = ["/usr/bin/python3", "-c", WITHOUT_IO_URING]
    assert rings(new_pooler(io_backend="auto").start(launcher=launcher)) == 0
    insistent = new_pooler(io_backend="io_uring")
    status, output = insistent.run(insistent.ini_path, launcher=launcher)
    assert status != 0 and "io_uring" in output


@pytest.mark.skipif(not kernel_allows_io_uring(), reason="workers are counted by their rings")
def test_workers_auto_follows_the_cpu_affinity(new_pooler):
    def count(workers, launcher=()):
        return rings(new_pooler(workers=workers, io_backend="io_uring").start(launcher=launcher))

    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    assert count("auto", one_core) == count(1) == count(4) - 3


@pytest.mark.threaded
def test_busy_clients_on_four_workers_share_exactly_three_servers_fairly(cistern, backends):
    pooler = cistern(workers=4, default_pool_size=3)
    clients = [pooler.client("app", "alice") for _ in range(41)]
    counts = [0] * len(clients)
    pids = set()
    done = threading.Event()

    def work(number):
        while not done.is_set():
            # The server's sleep, not this process, is to be what clients wait for.
            pids.add(clients[number].value("select pg_backend_pid() from pg_sleep(0.002)"))
            counts[number] += 1

    with ThreadPoolExecutor(len(clients)) as threads:
        jobs = [threads.submit(work, number) for number in range(len(clients))]
        try:
            wait_until(lambda: min(counts) > 0)
            start = list(counts)
            wait_until(lambda: sum(counts) - sum(start) > 41 * 50, 90)
            completed = [now - before for now, before in zip(list(counts), start)]
        finally:
            done.set()
    for job in jobs:
        job.result()
    assert len(pids) == len(backends("usename = 'alice'")) == 3
    assert min(completed) >= 0.7 * max(completed)


@pytest.mark.threaded
def test_an_idle_server_of_one_worker_serves_the_clients_of_all(cistern):
    pooler = cistern(workers=4, default_pool_size=10)
    clients = [pooler.client() for _ in range(12)]
    pids = set()
    for client in clients:
        pids.add(client.backend_pid())
        pooler.wait_for("SERVERS", 0, state="active")
    assert len(pids) == 1


@pytest.mark.threaded
def test_max_client_conn_is_exact_across_workers(cistern):
    pooler = cistern(workers=4, max_client_conn=10)
    pooler.client()

    def admitted(_=None):
        try:
            return bool(pooler.client())
        except (ServerError, ConnectionError):
            return False

    with ThreadPoolExecutor(8) as threads:
        count = 1 + sum(threads.map(admitted, range(40)))
    assert count <= 10
    for _ in range(10 - count):  # Clients that were being refused held places for a moment.
        wait_until(admitted)
    assert not admitted()


@pytest.mark.threaded
def test_every_reply_reaches_its_own_client_while_the_pool_is_shaken(cistern):
    pooler = cistern(workers=4, default_pool_size=3, max_prepared_statements=4)

    def work(number):
        for visit in range(5):
            with pooler.client(application_name=f"client{number}") as client:
                sql = f"select {number}, $1::int, current_setting('application_name')"
                client.ask(m.parse(sql, "mine"), m.SYNC).checked()
                for turn in range(8):
                    expected = [(str(number), str(turn), f"client{number}")]
                    client.send(m.call("mine", turn), m.SYNC, m.extended(sql, turn), m.SYNC)
                    assert [client.reply().rows for _ in range(2)] == [expected] * 2
                if visit == number % 5:
                    client.query("begin")
                    client.vanish()

    with ThreadPoolExecutor(12) as threads:
        jobs = [threads.submit(work, number) for number in range(12)]
        for _ in range(3):
            for command in ("RECONNECT", "SHOW CLIENTS", "RELOAD", "SHOW STATS", "PAUSE", "RESUME"):
                pooler.admin(command)
            wait_until(lambda: pooler.show("SERVERS") or all(job.done() for job in jobs))
    for job in jobs:
        job.result()
    pooler.wait_for("POOLS", database="app", cl_active=0, cl_waiting=0, sv_active=0)
