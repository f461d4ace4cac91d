"""Two instances behind HAProxy, as in docs/guides/load-balancers.md, with Prometheus watching."""

import csv
import itertools
import json
import re
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from harness.client import Client
from harness.monitoring import Scrape, fetch, metrics_address
from harness.system import LOOPBACK, ROOT, free_port, wait_until

CLIENT_HOST = "127.0.0.77"


def example(page, language, replacements):
    """The page's block in that language, with this test's addresses."""
    text = re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def launch(cleanup, *command):
    process = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)


class Balancer:
    def __init__(self, instances, folder, cleanup, send):
        self.address = (LOOPBACK, free_port())
        self._socket = str(folder / "admin.sock")
        replacements = {
            "/run/haproxy/admin.sock": self._socket,
            "bind :5432": f"bind {LOOPBACK}:{self.address[1]}",
            "send-proxy-v2": send,
            "inter 1s": "inter 100ms",
            "timeout connect 2s": "timeout connect 20s\n    timeout check 20s",
        }
        for host, pooler in zip(["10.0.0.11", "10.0.0.12"], instances.values()):
            check = pooler.settings["metrics_listen"].split(":")[1]
            replacements[f"{host}:6432 port 9127"] = f"{LOOPBACK}:{pooler.port} port {check}"
        config = example("guides/load-balancers.md", "haproxy", replacements)
        (folder / "haproxy.cfg").write_text(config)
        launch(cleanup, "/usr/sbin/haproxy", "-db", "-n", 100, "-f", folder / "haproxy.cfg")
        for name in instances:
            self.wait_for(name, status="UP", check_status="L7OK")

    def command(self, text):
        with socket.socket(socket.AF_UNIX) as admin:
            if admin.connect_ex(self._socket) != 0:
                return ""
            admin.sendall(f"{text}\n".encode())
            return admin.makefile().read()

    def wait_for(self, name, **wanted):
        def matches():
            rows = csv.DictReader(self.command("show stat").splitlines())
            return any({"svname": name, **wanted}.items() <= row.items() for row in rows)

        wait_until(matches, what=f"HAProxy to see {name} with {wanted}")

    def client(self):
        return Client(self.address, source=CLIENT_HOST).login("alice", "app")


@pytest.fixture
def instances(new_pooler):
    """They, HAProxy and the peers' forwarding all use one address, which is the hardest case."""
    poolers = [
        new_pooler(
            databases={"app": {"target_session_attrs": "read-write"}},
            host_check_timeout=30,
            peer_id=number,
            proxy_protocol_networks=LOOPBACK,
            metrics_listen=metrics_address(),
            auth_type="hba",
            auth_hba_file="hba.conf",
        )
        for number in (1, 2)
    ]
    peers = {str(p.settings["peer_id"]): {"host": p.host, "port": p.port} for p in poolers}
    for pooler in poolers:
        pooler.peers = peers
        pooler.write_config()
        pooler.write_file("hba.conf", f"local all all trust\nhost all all {CLIENT_HOST}/32 trust\n")
        pooler.start()
    return dict(zip(["one", "two"], poolers))


@pytest.fixture
def balancer(request, instances, cleanup):
    send = getattr(request, "param", "send-proxy-v2")
    return Balancer(instances, instances["one"].dir, cleanup, send)


@pytest.mark.parametrize("balancer", ["send-proxy", "send-proxy-v2"], indirect=True)
def test_a_cancel_through_the_wrong_instance_arrives(balancer, instances, gate):
    with balancer.client() as client:
        [shown] = [row for each in instances.values() for row in each.show("CLIENTS", user="alice")]
        assert (shown["addr"], shown["port"]) == client.socket.getsockname()
        before = [Scrape(each)("accepted_connections_total") for each in instances.values()]
        client.begin(gate.sql)
        gate.wait_for()
        client.cancel()
        assert client.reply().error.sqlstate == "57014"
    # One had the request from HAProxy, and the other from its peer.
    after = [Scrape(each)("accepted_connections_total") for each in instances.values()]
    assert after == [count + 1 for count in before]


def test_a_rolling_restart_fails_no_client(balancer, instances, direct):
    direct().query("create table done (n int); grant all on done to alice")
    stop = threading.Event()

    def work():
        for count in itertools.count():
            if stop.is_set():
                return count
            with balancer.client() as client:
                for sql in ["begin", "insert into done values (1)", "commit"]:
                    client.query(sql)

    def wait_for_work(pooler):
        served = 'cistern_transactions_total{database="app"'
        wait_until(lambda: served in Scrape(pooler).text or any(job.done() for job in jobs))

    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(work) for _ in range(3)]
        try:
            for name, pooler in instances.items():
                wait_for_work(pooler)
                balancer.command(f"set server cistern/{name} state drain")
                balancer.wait_for(name, status="DRAIN", scur="0")
                pooler.signal(signal.SIGTERM)
                assert pooler.wait() == 0
                balancer.wait_for(name, status="DOWN")
                pooler.start()
                balancer.command(f"set server cistern/{name} state ready")
                balancer.wait_for(name, status="UP")
                wait_for_work(pooler)
        finally:
            stop.set()
    assert direct().value("select count(*) from done") == str(sum(job.result() for job in jobs))


def test_a_stopping_instance_keeps_its_clients_and_gets_no_more(balancer, instances):
    with balancer.client() as first, balancer.client() as second:
        instances["one"].signal(signal.SIGTERM)
        balancer.wait_for("one", status="DOWN", check_code="503")
        for _ in range(3):
            balancer.client().close()
        assert [client.value("select 1") for client in (first, second)] == ["1", "1"]
    assert instances["one"].wait() == 0


def test_prometheus_scrapes_both_and_answers_the_dashboard(balancer, instances, cleanup, tmp_path):
    for _ in range(4):
        cleanup.enter_context(balancer.client()).query("select 1")
    monitoring = ROOT / "packaging/monitoring"
    replacements = {
        "/usr/share/cistern/monitoring": monitoring,
        '["127.0.0.1:9127"]': [each.settings["metrics_listen"] for each in instances.values()],
    }
    config = tmp_path / "prometheus.yml"
    timing = "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"
    config.write_text(timing + example("reference/metrics.md", "yaml", replacements))
    address = metrics_address()
    flags = {"config.file": config, "storage.tsdb.path": tmp_path, "web.listen-address": address}
    launch(cleanup, "prometheus", *(f"--{flag}={value}" for flag, value in flags.items()))

    def values(query):
        status, body = fetch(address, "/api/v1/query?" + urlencode({"query": query}))
        assert status in (0, 200, 503), body
        results = json.loads(body)["data"]["result"] if status == 200 else []
        return [float(each["value"][1]) for each in results]

    wait_until(lambda: values("cistern_queries_total") == [2, 2], timeout=60)
    for panel in json.loads((monitoring / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = re.sub(r"\$\w+", ".*", target["expr"].replace("$__rate_interval", "1m"))
            wait_until(lambda: values(query), what=query)

    instances["two"].signal(signal.SIGQUIT)
    wait_until(lambda: values('ALERTS{alertname="CisternDown"}') == [1])
