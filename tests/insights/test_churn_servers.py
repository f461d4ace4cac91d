"""Counts from the logs of real servers under pgbench."""

import re
from pathlib import Path

import psycopg
import pytest
from harness.pooler import Pooler, pooler_binary
from harness.postgres import TRUST_ALL, Postgres
from harness.system import run, wait_until
from insights_tools import PGBOUNCER, churn, connections_by, totals
from log_samples import FORGED, STATEMENT

LOGGING = {"log_connections": "on", "log_disconnections": "on", "log_statement": "all"}
HBA = "host all locked 127.0.0.1/32 scram-sha-256\n" + TRUST_ALL


def pgbench(target, server, tmp_path, database="postgres"):
    """Makes 41 connections: one to look at the server, and one for each transaction."""
    script = tmp_path / "script.sql"
    script.write_text("select 1")
    dsn = target.dsn(database, application_name="bench")
    run([server.bin_dir / "pgbench", "-n", "-C", "-c", 2, "-t", 20, "-f", script, dsn])


def fail_to_connect(target, database="postgres", **options):
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(target.dsn(database, **options))


def test_every_destination_gives_the_same_true_counts(tmp_path):
    with Postgres(LOGGING | {"logging_collector": "on", "log_filename": "x.log"}, hba=HBA) as pg:
        endings = ["log", "csv", "json"][: 3 if pg.version >= 15 else 2]
        pg.configure({"log_destination": ",".join(["stderr", "csvlog", "jsonlog"][: len(endings)])})
        pg.restart()
        with pg.connect() as connection:
            connection.execute("create role locked login password 'right'")
            connection.execute(f"select $text${STATEMENT}$text$")
            connection.execute(f"do $$ begin raise log '{FORGED}'; end $$")
        pgbench(pg, pg, tmp_path)
        fail_to_connect(pg, user="locked", password="wrong")
        fail_to_connect(pg, "missing")  # Authorized, and refused after that.
        folder = pg.data_dir / "log"
        for path in *(folder / f"x.{ending}" for ending in endings), folder:
            wait_until(lambda: totals(churn(path)) == (43, 42, 2), what=f"the counts of {path}")
            report = churn(path)
            assert report["skipped_lines"] == 0
            assert connections_by(report, "application")["bench"] == 41
            assert connections_by(report, "host") == {"127.0.0.1": 43}


def test_counts_agree_with_pgbadger(tmp_path):
    prefix = "%t:%r:%u@%d:[%p]:"
    with Postgres(LOGGING | {"log_line_prefix": prefix}) as pg:
        pgbench(pg, pg, tmp_path)
        wait_until(lambda: totals(churn(pg.log_path)) == (41, 41, 0))
        options = ["-q", "-f", "stderr", "--prefix", prefix, "-x", "text", "-o", "-"]
        text = run(["pgbadger", *options, pg.log_path])
    assert re.findall(r"Total number of (?:sessions|connections): (\d+)", text) == ["41", "41"]


@pytest.mark.parametrize(
    "stages", ["all", "receipt", "authentication", "authorization", "setup_durations"]
)
def test_each_stage_of_postgresql_18_counts_a_connection_once(tmp_path, stages):
    pg = Postgres({"log_connections": stages, "log_disconnections": "on"})
    if pg.version < 18:
        pg.destroy()
        pytest.skip("log_connections has stages from PostgreSQL 18")
    with pg:
        pgbench(pg, pg, tmp_path)
        wait_until(lambda: totals(churn(pg.log_path)) == (41, 41, 0))
        report = churn(pg.log_path)
    assert connections_by(report, "user") == {"postgres": 41}
    assert (report["median_setup_ms"] is not None) == (stages in ("all", "setup_durations"))


@pytest.mark.parametrize("binary", [Path(PGBOUNCER), pooler_binary()], ids=lambda path: path.name)
def test_a_poolers_own_log(tmp_path, binary):
    if not binary.exists():
        pytest.skip(f"{binary} is not built")
    with Postgres(LOGGING) as pg:
        databases = {"app": {"host": pg.host, "port": pg.port, "dbname": "postgres"}}
        settings = {"pool_mode": "transaction", "default_pool_size": 1}
        with Pooler(settings, databases, binary=binary) as pooler:
            pgbench(pooler, pg, tmp_path, "app")
            fail_to_connect(pooler, "missing")
            fail_to_connect(pooler, "app", user="nobody")
            wait_until(lambda: totals(churn(pooler.log_path)) == (41, 41, 2))
            report = churn(pooler.log_path)
            assert (report["source"], report["server_connections"]) == ("pooler", 1)
            assert (report["verdict"]["code"], report["skipped_lines"]) == ("already_pooled", 0)
            assert churn(pooler.log_path, pg.log_path)["connections"] == 1
            assert churn(pooler.log_path, pg.log_path, "--source", "pooler")["connections"] == 41


@pytest.mark.parametrize("verbosity", ["terse", "verbose"])
def test_every_kind_of_refused_login_counts(verbosity):
    attempts = [
        {"dbname": "gone"},
        {"dbname": "template0"},
        {"user": "nobody"},
        {"user": "few"},
        {"user": "plain", "replication": "true"},
        {"user": "plain", "options": "-c log_statement=all"},
        {"options": "-c shared_buffers=1000"},
        {"options": "-c work_mem=1"},
        {"options": "nonsense"},
    ]
    with Postgres({"log_connections": True, "log_error_verbosity": verbosity}) as server:
        server.sql("create role few login connection limit 0; create role plain login")
        for options in attempts:
            with pytest.raises(psycopg.OperationalError):
                server.connect(**options)
        server.stop()
        report = churn(server.log_path)
    assert (report["failed_logins"], report["skipped_lines"]) == (len(attempts), 0)
