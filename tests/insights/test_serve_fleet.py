"""Several servers in one process, and what Prometheus gets."""

import json
from pathlib import Path

import pytest
from harness.replicas import catch_up, replicated
from harness.system import run, wait_until
from insights_tools import Serve, refusal, sampled, start_query, start_waiting, top, watch

MONITORING = Path(__file__).parents[2] / "packaging/monitoring"
SLEEP = "select pg_sleep(600)"


def label(server):
    return f"{server.host}:{server.port}"


def test_a_primary_and_its_standby(history):
    def listed():
        return {each["label"]: each for each in json.loads(serve.get("api/servers")[1])["servers"]}

    def lag():
        return listed()[label(standby)]["status"]["database"]["lag_seconds"]

    with replicated(1) as (primary, standby):
        primary.sql("create role monitor login in role pg_monitor; create table t (n int)")
        catch_up(primary, standby)
        with watch(primary, history, "--db", standby.dsn(user="monitor")) as serve:
            serve.wait_for_samples(2)
            wait_until(lambda: lag() == 0)
            for server, sql, times in [
                (primary, "select 1", 1000),
                (standby, "select 1", 3000),
                (primary, "insert into t values (1)", 2000),
            ]:
                server.sql(f"begin; {sql}; commit;" * times)
            wait_until(lambda: 0.7 < (listed()[label(standby)]["read_share"] or 0) < 0.8)

            standby.sql("select pg_wal_replay_pause()")
            primary.sql("insert into t values (2)")
            wait_until(lambda: lag() >= 2)
            assert f'lag_seconds{{server="{label(standby)}"}}' in serve.get("metrics")[1]
            standby.sql("select pg_wal_replay_resume()")
            wait_until(lambda: lag() == 0)

            sleeper = start_query(standby.connect(application_name="report"), SLEEP)
            on_standby = f"server={label(standby)}"
            serve.wait_for(lambda view: "report" in top(view, "application"), on_standby)
            assert "report" not in top(serve.overview(), "application")
            sleeper.close()

        with Serve(history, standby.dsn()) as serve:
            assert "report" in top(serve.overview(), "application")

        # The order of the flags does not decide whose history is whose.
        with Serve(history, standby.dsn(), "--db", primary.dsn()) as serve:
            assert "report" not in top(serve.overview(f"server={label(primary)}"), "application")
            assert sampled(serve.overview(f"server={label(standby)}")) > 5


def test_metrics_and_the_example_rules_pass_promtool(server, history):
    sleeper = start_waiting(server, SLEEP)
    with watch(server, history) as serve:
        serve.wait_for_samples(3)
        text = serve.get("metrics")[1]
        assert f'wait_load{{server="{label(server)}",wait_class="Timeout"}} 1\n' in text
        run(["promtool", "check", "metrics"], input=text)
        server.stop()
        wait_until(lambda: f'insights_up{{server="{label(server)}"}} 0' in serve.get("metrics")[1])
    sleeper.close()
    assert "SUCCESS" in run(["promtool", "test", "rules", "insights_test.yml"], cwd=MONITORING)


@pytest.mark.parametrize("password, part", [("hunter/2", "port"), ("2@hunter", "host")])
def test_no_part_of_a_password_becomes_a_servers_label(history, password, part):
    url = f"postgresql://monitor:{password}@127.0.0.1:1/postgres"
    message = refusal("serve", "--db", url, "--history", history, "--listen", 0)
    assert f"--db: its {part} is not valid" in message and "hunter" not in message
