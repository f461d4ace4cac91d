"""Where the pooler listens, and how it reaches servers."""

import grp
import os
import socket
import stat

import pytest

from harness.postgres import pg_bin
from harness.stand_in import relay
from harness.system import free_port, run, server_account, wait_until


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="there is no IPv6 loopback")


@needs_ipv6
def test_clients_come_over_ipv4_ipv6_and_a_unix_socket(cistern):
    pooler = cistern(listen_addr="127.0.0.1, ::1")
    for address in [pooler.address, ("::1", pooler.port), pooler.socket_path]:
        assert pooler.client(address=address).value("select 1") == "1"
    addresses = {row["addr"] for row in pooler.show("CLIENTS", database="app")}
    assert addresses == {"127.0.0.1", "::1", "unix"}
    assert pooler.listening_addresses() == {"127.0.0.1", "::1"}


def test_without_listen_addr_there_is_only_the_unix_socket(cistern):
    pooler = cistern(listen_addr=None)
    assert pooler.connect(host=str(pooler.dir)).execute("select 1").fetchone() == (1,)
    assert pooler.listening_addresses() == set()


def test_the_unix_socket_may_be_abstract(cistern):
    name = f"@cistern-test-{free_port()}"
    pooler = cistern(unix_socket_dir=name)
    assert run([pg_bin() / "psql", "-XAtc", "select 1", pooler.dsn(host=name)]) == "1\n"


def test_the_unix_socket_has_its_mode_and_group_and_is_removed_at_exit(cistern):
    group = grp.getgrgid(server_account().pw_gid)
    pooler = cistern(unix_socket_mode="0660", unix_socket_group=group.gr_name)
    status = os.stat(pooler.socket_path)
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, group.gr_gid)
    pooler.console().begin("SHUTDOWN")
    assert pooler.wait() == 0
    assert not os.path.exists(pooler.socket_path)


def test_a_socket_file_left_by_a_crash_is_replaced(cistern):
    pooler = cistern()
    pooler.process.kill()
    pooler.wait()
    assert pooler.start().client(address=pooler.socket_path).value("select 1") == "1"


def test_a_second_process_does_not_take_the_sockets_of_the_first(cistern):
    pooler = cistern()
    status, output = pooler.run(pooler.ini_path)
    assert status != 0 and "in use" in output
    assert pooler.client(address=pooler.socket_path).value("select 1") == "1"


def test_a_server_is_reached_over_a_unix_socket(cistern, pg):
    client = cistern(databases={"app": {"host": pg.dir}}).client()
    assert client.value("select inet_client_addr()") is None


def test_without_a_host_the_server_is_sought_in_unix_socket_dir(cistern, pg):
    client = cistern(databases={"app": {"host": None}}, unix_socket_dir=pg.dir).client()
    assert client.value("select inet_client_addr()") is None


@needs_ipv6
def test_a_server_is_reached_over_ipv6(cistern, pg, stand_in):
    way = stand_in(lambda connection: relay(connection, (pg.host, pg.port)), "::1")
    pooler = cistern(databases={"app": {"host": "::1", "port": way.port}})
    assert pooler.client().value("select 1") == "1"
    assert {row["addr"] for row in pooler.show("SERVERS")} == {"::1"}


@pytest.mark.parametrize("policy, shares", [("round-robin", [2, 2]), ("disable", [4, 0])])
def test_a_host_list_is_used_as_load_balance_hosts_says(cistern, pg, stand_in, policy, shares):
    port = free_port()
    hosts = ["127.0.0.2", "127.0.0.3"]
    for host in hosts:
        stand_in(lambda connection: relay(connection, (pg.host, pg.port)), host, port)
    entry = {"host": ",".join(hosts), "port": port, "load_balance_hosts": policy}
    pooler = cistern(databases={"app": entry})
    pooler.hold_servers(4)
    assert [len(pooler.show("SERVERS", addr=host)) for host in hosts] == shares


@pytest.mark.parametrize("policy", ["round-robin", "disable"])
def test_a_dead_host_in_a_list_is_passed_over(cistern, policy):
    entry = {"host": "127.0.0.2,127.0.0.1", "load_balance_hosts": policy}
    pooler = cistern(databases={"app": entry}, server_login_retry=0.1)
    pooler.hold_servers(3)
    assert len(pooler.show("SERVERS", addr="127.0.0.1", state="active")) == 3


def test_keepalive_settings_reach_the_sockets_on_both_sides(cistern, pg):
    pooler = cistern(tcp_keepalive=1, tcp_keepidle=500)
    pooler.client().query("begin")
    [server] = pooler.show("SERVERS")

    def seconds_to_probe(port):
        """Of the established socket with that local port, if its keepalive timer is running."""
        with open("/proc/net/tcp") as table:
            for _, local, _, state, _, timer, *_ in map(str.split, list(table)[1:]):
                if local.endswith(f":{port:04X}") and state == "01" and timer.startswith("02:"):
                    return int(timer[3:], 16) / os.sysconf("SC_CLK_TCK")

    for port in (pooler.port, server["local_port"]):
        assert 400 < wait_until(lambda: seconds_to_probe(port)) <= 500
