"""The container image: alone, in the place of others, in the Compose file and the Helm chart."""

import json
import re
import signal
import urllib.request

import psutil
import pytest
import yaml
from container import own_address

from harness.certificates import Authority
from harness.client import Client, ServerError, scram_secret
from harness.monitoring import fetch
from harness.postgres import Postgres
from harness.system import ROOT, run, server_folder, wait_until

CHART = ROOT / "packaging/helm/cistern"

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def log_in(cleanup):
    def connect(address, user="app", database="app", password="sesame", tls=None):
        client = cleanup.enter_context(Client(address))
        if tls:
            client.start_tls(tls)
        return client.login(user, database, password)

    return connect


@pytest.fixture
def authority(cleanup):
    folder = server_folder("cistern-certificates-")
    cleanup.callback(run, ["rm", "-r", folder])
    return Authority(folder)


def test_the_image_is_small_and_pools_connections_as_no_root(bundle, container, server, log_in):
    assert int(run(["du", "--summarize", "--bytes", bundle / "rootfs"]).split()[0]) < 100e6
    host = own_address()
    url = f"postgres://app:sesame@{server.host}:{server.port}/app"
    pooler = container({"DATABASE_URL": url, "POOL_MODE": "transaction", "LISTEN_ADDR": host})
    pooler.wait_for_log()
    assert psutil.Process(pooler.pid).uids().effective == 998
    clients = [log_in((host, 5432)) for _ in range(2)]
    assert clients[0].backend_pid() == clients[1].backend_pid()
    with pytest.raises(RuntimeError, match="Read-only"):
        pooler.exec("touch", "/tmp/file")

    recipe = (ROOT / "packaging/container/Containerfile").read_text()
    assert pooler.exec(*json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", recipe)[1])) == "ok\n"
    assert "accepting" in pooler.exec("pg_isready", "-h", host, "-U", "app")
    for client in clients:
        client.close()
    psutil.Process(pooler.pid).terminate()
    assert pooler.wait() == 0


def test_it_takes_edoburus_variables(container, server, log_in):
    host = own_address()
    target = {"DB_HOST": server.host, "DB_PORT": server.port, "DB_USER": "app"}
    settings = {"AUTH_TYPE": "scram-sha-256", "ADMIN_USERS": "app", "MAX_CLIENT_CONN": 44}
    settings["USER"] = "no setting"
    container({**target, "DB_PASSWORD": "sesame", "LISTEN_ADDR": host, **settings}).wait_for_log()
    assert log_in((host, 5432), "ann", "postgres").value("select current_user") == "ann"
    rows = log_in((host, 5432), database="pgbouncer").query("SHOW CONFIG").rows
    assert {("max_client_conn", "44"), ("pool_mode", "session")} <= {row[:2] for row in rows}


def test_it_takes_bitnamis_variables(container, server, volume, log_in):
    host = own_address()
    variables = {
        "POSTGRESQL_HOST": server.host,
        "POSTGRESQL_PORT": server.port,
        "POSTGRESQL_USERNAME": "app",
        "POSTGRESQL_PASSWORD_FILE": "/run/secrets/password",
        "POSTGRESQL_DATABASE": "app",
        "PGBOUNCER_DATABASE": "shop",
        "PGBOUNCER_USERLIST": '"ann" "sesame"',
        "PGBOUNCER_POOL_MODE": "transaction",
        "PGBOUNCER_LISTEN_ADDRESS": host,
    }
    container(variables, mounts={"/run/secrets": volume({"password": "sesame\n"})}).wait_for_log()
    client = log_in((host, 6432), "ann", "shop")
    assert client.value("select current_database()") == "app"
    assert client.pooler_parameters["pgbouncer.pool_mode"] == "transaction"
    log_in((host, 6432), database="pgbouncer").query("RELOAD")


@pytest.mark.parametrize(
    "folder, named",
    [("/etc/pgbouncer",) * 2, ("/bitnami/pgbouncer/conf", "/opt/bitnami/pgbouncer/conf")],
)
def test_it_reads_the_files_mounted_for_either(container, server, volume, log_in, folder, named):
    host = own_address()
    ini = f"[databases]\napp = host={server.host} port={server.port}\n[pgbouncer]\n"
    ini += f"listen_addr = {host}\nuser = postgres\nauth_file = {named}/userlist.txt\n"
    files = volume({"pgbouncer.ini": ini, "userlist.txt": '"ann" "sesame"\n'})
    pooler = container({}, mounts={folder: files}, tmp=True).wait_for_log()
    assert log_in((host, 6432), "ann").value("select 1") == "1"
    assert pooler.exec("cistern", "--health") == "ok\n"


# What CloudNativePG writes when auth_user has a certificate, but for the addresses.
OPERATORS_INI = """
[databases]
* = host={server.host} port={server.port}

[pgbouncer]
pool_mode = transaction
auth_user = cnpg_pooler_pgbouncer
auth_query = SELECT usename, passwd FROM public.user_search($1)
auth_dbname = postgres
admin_users = pgbouncer
auth_hba_file = /controller/configs/pg_hba.conf
auth_type = hba
client_tls_ca_file = /controller/configs/ca.crt
client_tls_cert_file = /controller/configs/client.crt
client_tls_key_file = /controller/configs/client.key
client_tls_sslmode = prefer
ignore_startup_parameters = extra_float_digits,options
listen_addr = {host}
listen_port = 5432
log_stats = 0
server_tls_ca_file = /controller/configs/ca.crt
server_tls_cert_file = /controller/configs/auth.crt
server_tls_key_file = /controller/configs/auth.key
server_tls_sslmode = verify-ca
unix_socket_dir = /controller/run
"""
OPERATORS_HBA = """
local pgbouncer pgbouncer peer
host all all 0.0.0.0/0 md5
host all all ::/0 md5
"""
OPERATORS_SQL = f"""
create role cnpg_pooler_pgbouncer login;
create role ann login password '{scram_secret("sesame")}';
create function user_search(uname text) returns table (usename name, passwd text) language sql
  security definer as 'select usename, passwd from pg_catalog.pg_shadow where usename = $1';
"""


def test_it_runs_as_cloudnativepgs_pooler(container, volume, authority, cleanup, log_in):
    own, auth = authority.issue(), authority.issue("cnpg_pooler_pgbouncer")
    tls = {"ssl_cert_file": own.cert, "ssl_key_file": own.key, "ssl_ca_file": authority.cert}
    hba = "host all postgres all trust\nhostssl all cnpg_pooler_pgbouncer all cert\n"
    server = Postgres({"ssl": True, **tls}, hba=hba + "host all all all scram-sha-256\n")
    cleanup.enter_context(server).sql(OPERATORS_SQL)
    host = own_address()
    files = {"pgbouncer.ini": OPERATORS_INI.format(server=server, host=host)}
    files |= {"pg_hba.conf": OPERATORS_HBA, "ca.crt": authority.cert.read_text()}
    for name, identity in {"client": own, "auth": auth}.items():
        files |= {f"{name}.crt": identity.cert.read_text(), f"{name}.key": identity.key.read_text()}
    variables = {"POOLER_NAME": "pooler-rw", "PGHOST": "/controller/run"}
    pooler = container(
        {**variables, "PGUSER": "pgbouncer", "PGDATABASE": "pgbouncer"},
        command=["/usr/bin/pgbouncer", "/controller/configs/pgbouncer.ini"],
        mounts={"/controller/configs": volume(files), "/controller/run": volume()},
    ).wait_for_log()

    def console(command):
        output = pooler.exec("env", "PGDATESTYLE=ISO", "psql", "-At", "-c", command)
        return [line.split("|") for line in output.splitlines()]

    client = log_in((host, 5432), "ann", "postgres")
    assert client.value("select current_user") == "ann"
    # The exporter scans each column into a variable of a fixed type.
    assert all(items.isdigit() for _, items in console("SHOW LISTS;"))
    stats, pools = console("SHOW STATS;"), console("SHOW POOLS;")
    assert {len(row) for row in stats} == {23} and {len(row) for row in pools} == {17}
    assert all(each.isdigit() for row in stats for each in row[1:])
    assert all(each.isdigit() for row in pools for each in row[2:15])
    assert {row[16] for row in pools} == {""}

    console("PAUSE")
    client.begin("begin")
    assert client.silent()
    console("RELOAD")
    console("RESUME")
    assert client.reply().status == "T"
    psutil.Process(pooler.pid).send_signal(signal.SIGINT)
    pooler.wait_for_log("got SIGINT")
    client.query("commit")
    assert pooler.wait() == 0
    assert all(re.match(r".* \[\d+\] [A-Z]+ .", line) for line in pooler.log().splitlines())


def test_the_compose_file_gives_a_pooler_and_a_dashboard(tools, container, server, volume, log_in):
    passwords = {"POSTGRES_PASSWORD": "sesame", "DASHBOARD_PASSWORD": "open-sesame"}
    compose = tools / "docker-compose"
    text = run([compose, "-f", ROOT / "packaging/container/compose.yaml", "config"], env=passwords)
    host = own_address()
    for name, here in {
        "db:5432": f"{server.host}:{server.port}",
        "host=db port=5432": f"host={server.host} port={server.port}",
        "host=pooler": f"host={host}",
        "0.0.0.0": host,
        "'*'": host,
    }.items():
        assert name in text
        text = text.replace(name, here)
    services = yaml.safe_load(text)["services"]

    pooler = container(services["pooler"]["environment"], tmp=True).wait_for_log()
    assert pooler.exec(*services["pooler"]["healthcheck"]["test"][1:]) == "ok\n"
    assert log_in((host, 6432)).value("select 1") == "1"
    dashboard = services["dashboard"]
    mounts = {dashboard["volumes"][0]["target"]: volume()}
    container(dashboard["environment"], command=dashboard["command"], mounts=mounts, tmp=True)
    pooler.wait_for_log("db=pgbouncer user=app")
    wait_until(lambda: fetch(f"{host}:8432", "/")[0])
    headers = {"Authorization": "Bearer open-sesame"}
    request = urllib.request.Request(f"http://{host}:8432/api/overview", headers=headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        assert json.load(response)
    assert "pooler error" not in pooler.log()


def render(tools, *values):
    options = ["--set", ",".join(["image.repository=example/cistern", *values])]
    run([tools / "helm", "lint", "--strict", CHART, *options])
    objects = yaml.safe_load_all(run([tools / "helm", "template", "cistern", CHART, *options]))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects if each}


def test_the_charts_objects_fit_together(tools):
    objects = render(tools, "urlSecret=db", "monitoring.podMonitor=true", "monitoring.alerts=true")
    pod = objects.pop(("Deployment", "cistern"))["spec"]["template"]
    rules = objects.pop(("PrometheusRule", "cistern"))["spec"]
    assert rules == yaml.safe_load((ROOT / "packaging/monitoring/alerts.yml").read_text())
    assert {kind for kind, _ in objects} == {"Service", "PodDisruptionBudget", "PodMonitor"}
    for each in objects.values():
        selector = each["spec"]["selector"]
        assert selector.get("matchLabels", selector).items() <= pod["metadata"]["labels"].items()
    variables = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}
    peers = objects["Service", variables["CISTERN_PEER_DISCOVERY"].split(".")[0]]["spec"]
    assert peers["clusterIP"] == "None" and peers["publishNotReadyAddresses"]
    drain = int(variables["CISTERN_DRAIN_DELAY"]) + int(variables["CISTERN_DRAIN_TIMEOUT"])
    assert pod["spec"]["terminationGracePeriodSeconds"] > drain
    with pytest.raises(RuntimeError, match="either urlSecret or configSecret"):
        render(tools)


@pytest.mark.parametrize("source", ["urlSecret", "configSecret"])
def test_the_charts_pod_serves_and_drains(
    tools, container, server, volume, authority, log_in, source
):
    values = [f"{source}=db", "tlsSecret=tls", "drain.delay=1", "settings.max_packet_size=2000000"]
    pod = render(tools, *values)["Deployment", "cistern"]["spec"]["template"]["spec"]
    [spec] = pod["containers"]
    host = own_address()
    identity = authority.issue(hosts=[host])
    secrets = {
        "tls": {"tls.crt": identity.cert.read_text(), "tls.key": identity.key.read_text()},
        "db": {
            "DATABASE_URL": f"postgres://app:sesame@{server.host}:{server.port}/app",
            "userlist.txt": '"app" "sesame"',
            "cistern.ini": f"[databases]\napp = host={server.host} port={server.port}\n"
            "[pgbouncer]\nauth_file = userlist.txt\n",
        },
    }
    variables = {
        each["name"]: each.get("value", secrets["db"].get(each["name"])).replace("*", host)
        for each in spec["env"]
    }
    volumes = {
        each["name"]: volume(secrets.get(each.get("secret", {}).get("secretName")))
        for each in pod["volumes"]
    }
    mounts = {each["mountPath"]: volumes[each["name"]] for each in spec["volumeMounts"]}
    pooler = container(variables, mounts=mounts, cwd=spec["workingDir"]).wait_for_log()
    ports = {each["name"]: each["containerPort"] for each in spec["ports"]}

    def probe(kind):
        target = spec[kind]["httpGet"]
        return fetch(f"{host}:{ports[target['port']]}", target["path"])[0]

    assert (probe("readinessProbe"), probe("livenessProbe")) == (200, 200)
    with pytest.raises(ServerError, match="SSL required"):
        log_in((host, ports["postgresql"]))
    client = log_in((host, ports["postgresql"]), tls=authority.context())
    client.query("begin")
    psutil.Process(pooler.pid).terminate()
    pooler.wait_for_log("taking no more clients")
    assert (probe("readinessProbe"), probe("livenessProbe")) == (503, 200)
    client.query("commit")
    client.close()
    assert pooler.wait() == 0
    assert all(json.loads(line)["level"] != "error" for line in pooler.log().splitlines())
