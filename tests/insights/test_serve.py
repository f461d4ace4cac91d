"""`serve` against a real server, through its API."""

import csv
import io
import signal
import sqlite3
from urllib.parse import urlparse

import psutil
import psycopg
import pytest
from insights_tools import (
    Serve,
    finding,
    refusal,
    run_until_sampled,
    sampled,
    start_query,
    start_waiting,
    top,
    watch,
)

SLEEP = "select pg_sleep(600), 'card 4111' /* hunter2 */"


def test_load_is_split_by_every_dimension(server, history):
    sleepers = [start_waiting(server, SLEEP, application_name="night") for _ in range(3)]
    with Serve(history, server.dsn(user="monitor"), "--cpus", 6) as serve:
        serve.wait_for_samples(3)
        view = serve.wait_for(lambda view: view["load"]["average"] == 3, "last=3s&by=application")
        assert {name: list(top(view, name)) for name in view["top"]} == {
            "sql": ["select pg_sleep(?), ?"],
            "user": ["postgres"],
            "host": ["127.0.0.1"],
            "application": ["night"],
            "database": ["postgres"],
            "wait": ["Timeout:PgSleep"],
        }
        assert view["top"]["sql"][0]["waits"] == [{"name": "Timeout:PgSleep", "load": 3}]
        assert [series["name"] for series in view["load"]["series"]] == ["night"]
        assert view["metrics"]["cpus"]["value"] == 6
        assert view["metrics"]["numbackends"]["value"] == len(sleepers) + 1
        stored = b"".join(path.read_bytes() for path in history.parent.glob("history.db*"))
    assert b"pg_sleep" in stored and b"4111" not in stored and b"hunter2" not in stored
    assert history.stat().st_mode & 0o077 == 0


def test_the_sampling_of_a_second_dashboard_is_not_load(server, history):
    sleepers = [
        start_waiting(server, SLEEP, user=user, application_name="cistern-insights")
        for user in ("monitor", "postgres")
    ]
    with watch(server, history) as serve:
        assert list(top(serve.wait_for_samples(3), "user")) == ["postgres"]
    for sleeper in sleepers:
        sleeper.close()


def test_literals_are_kept_when_asked_for(server, history):
    with Serve(history, server.dsn(user="monitor"), "--store-literals") as serve:
        sleeper = start_query(server.connect(), SLEEP)
        view = serve.wait_for(lambda view: view["top"]["sql"])
        assert view["top"]["sql"][0]["example"] == SLEEP
        sleeper.close()


def test_calls_and_latency_come_from_pg_stat_statements(server, history):
    server.sql('create schema "odd name"; create extension pg_stat_statements schema "odd name"')
    with Serve(history, server.dsn(user="monitor")) as serve:
        problem = serve.wait_for_samples()["status"]["database"]["statements_problem"]
        assert "permission denied" in problem
    server.sql('grant usage on schema "odd name" to monitor')
    with Serve(history, server.dsn(user="monitor")) as serve:
        serve.wait_for_samples()
        for _ in range(3):
            server.sql("select pg_sleep(1.1)")
        name = "select pg_sleep(?)"
        view = serve.wait_for(lambda view: top(view, "sql").get(name, {}).get("calls") == 3)
        assert top(view, "sql")[name]["mean_ms"] >= 1100


def test_calls_are_counted_once_whatever_is_reset(server, history):
    def call(times, user):
        with server.connect(user=user) as connection:
            for _ in range(times):
                connection.execute("select pg_advisory_xact_lock(2)")

    def calls(view):
        return top(view, "sql").get("select pg_advisory_xact_lock(?)", {}).get("calls")

    server.sql("create extension pg_stat_statements; create role app login")
    call(50, "postgres")
    call(10, "app")
    with Serve(history, server.dsn(user="monitor")) as serve:
        serve.wait_for_samples()
        run_until_sampled(serve, server, "select pg_advisory_xact_lock(1)")
        server.sql("select pg_stat_statements_reset('app'::regrole)")
        assert calls(serve.wait_for(calls)) == 1
        server.sql("select pg_stat_statements_reset()")
        call(60, "postgres")
        serve.wait_for(lambda view: calls(view) == 61)


@pytest.mark.parametrize("size", [100, 10_000, "1MB"])
def test_any_track_activity_query_size_will_do(server, history, size):
    server.configure({"track_activity_query_size": size})
    server.restart()
    with Serve(history, server.dsn(user="monitor")) as serve, server.connect() as sleeper:
        start_query(sleeper, "select pg_sleep(600)" + ", now()" * 30)
        [row] = serve.wait_for(lambda view: view["top"]["sql"])["top"]["sql"]
        assert row["name"].endswith("…") == (size == 100)
        sleeper.close()


def test_failed_logins_are_counted_across_a_rotation(server, history):
    def fail(times):
        for _ in range(times):
            with pytest.raises(psycopg.OperationalError):
                server.connect(user="nobody")

    def counted(view):
        return sum(value or 0 for value in view["metrics"]["failed_logins"]["values"])

    fail(20)  # Before we start, so not counted.
    with Serve(history, server.dsn(user="monitor"), "--log", server.log_path) as serve:
        serve.wait_for(lambda view: view["metrics"]["failed_logins"]["value"] == 0)
        fail(4)
        before = counted(serve.wait_for(lambda view: counted(view) > 1))
        server.log_path.rename(server.dir / "postgres.log.1")
        server.restart()
        serve.wait_for_samples(2)
        fail(4)
        view = serve.wait_for(lambda view: counted(view) > before + 2)
        assert counted(view) < 16
        assert view["metrics"]["total_auth_attempts"]["value"] > 0


def test_churn_is_found_and_then_seen_to_stop(server, history, background, tmp_path):
    script = tmp_path / "script.sql"
    script.write_text("select 1")
    with Serve(history, server.dsn(user="monitor")) as serve:
        load = background("pgbench", "-nC", "-c4", "-R40", "-T100", "-f", script, server.dsn())
        # How grave it is depends on how many logins the machine manages.
        view = serve.wait_for(lambda view: finding(view, "churn"))
        assert finding(view, "churn")["title"].startswith("Connection churn that a pooler")
        assert view["metrics"]["failed_logins"]["value"] is None
        assert view["metrics"]["xact_commit"]["value"] > 1
        load.kill()
        serve.wait_for(lambda view: finding(view, "churn")["severity"] == "resolved")


def test_an_outage_leaves_a_gap_and_sampling_resumes(server, history):
    with Serve(history, server.dsn(user="monitor")) as serve:
        serve.wait_for_samples(2)
        server.stop("immediate")
        down = serve.wait_for(lambda view: view["status"]["database"]["error"])["now"]
        serve.wait_for(lambda view: view["now"] > down + 2)
        server.start()
        view = serve.wait_for_samples(2)
        assert view["status"]["database"]["up"]
        for zoom in "3m", "1h", "24h", "7d":
            assert any(serve.overview(f"last={zoom}")["gaps"]), zoom
        values = view["metrics"]["numbackends"]["values"]
        assert values[down + 1 - view["from"]] is None and any(values[: down - view["from"]])


def test_a_backend_that_hangs_is_replaced(server, history):
    with Serve(history, server.dsn(user="monitor")) as serve:
        serve.wait_for_samples()
        pid = server.value("select pid from pg_stat_activity where usename = 'monitor'")
        backend = psutil.Process(pid)
        backend.send_signal(signal.SIGSTOP)
        try:
            serve.wait_for_samples(3)
        finally:
            backend.send_signal(signal.SIGCONT)
    assert "no answer within" in serve.errors.read_text()


def test_a_kill_loses_nothing_that_was_shown(server, history):
    with Serve(history, server.dsn(user="monitor")) as serve:
        before = sampled(serve.wait_for_samples(3))
        serve.process.kill()
        serve.process.wait()
    server.stop()
    with Serve(history, server.dsn(user="monitor")) as serve:
        assert sampled(serve.overview()) >= before


def test_a_role_without_pg_monitor_is_told(server, history):
    server.sql("create role plain login")
    with Serve(history, server.dsn(user="plain")) as serve:
        view = serve.wait_for(lambda view: "churn" in view["checked"])
        assert not view["status"]["database"]["sees_all_sessions"]
        assert "blocking" not in view["checked"] and "full pool" not in view["checked"]


def test_views_that_a_server_keeps_from_us_do_not_stop_sampling(server, history):
    server.sql("revoke all on pg_locks, pg_prepared_xacts, pg_replication_slots from public")
    server.sql("revoke all on function pg_control_system from public")
    holder = server.connect()
    holder.execute("select pg_advisory_lock(1)")
    waiter = start_waiting(server, "select pg_advisory_lock(1)")
    with holder, watch(server, history) as serve:
        view = serve.wait_for(lambda view: view["checked"])
        assert "Lock:advisory" in top(view, "wait") and "blocking" not in view["checked"]
        assert serve.errors.read_text() == ""
        waiter.close()


def test_csv_keeps_names_as_text(server, history):
    with Serve(history, server.dsn(user="monitor")) as serve:
        sleeper = start_query(server.connect(application_name='=cmd|"x",y'), SLEEP)
        serve.wait_for(lambda view: view["top"]["sql"])
        rows = list(csv.reader(io.StringIO(serve.get("api/top.csv?by=application")[1])))
        assert [row[0] for row in rows] == ["application", "'=cmd|\"x\",y"]
        sleeper.close()


def test_host_token_and_bad_requests(server, history):
    token = "correct horse"
    with Serve(history, server.dsn(), "--allow-host", "db.example", token=token) as serve:
        bearer = {"Authorization": f"Bearer {token}"}
        assert serve.link == serve.url
        assert serve.get("")[0] == serve.get("", bearer)[0] == 200
        for path in "", "main.js", "api/overview", "api/top.csv", "api/servers", "metrics":
            assert serve.get(path, {})[0] == 401
            assert serve.get(path, {"Authorization": "Bearer correct"})[0] == 401
        for host in "localhost:1", "[::1]:1", "DB.example":
            assert serve.get("", bearer | {"Host": host})[0] == 200
        for host in "other.example", "127.0.0.1.other.example", "localhost.other.example:1":
            assert serve.get("", bearer | {"Host": host})[0] == 403
        assert serve.get("api/overview", method="POST")[0] == 405
        assert serve.get("history.db")[0] == 404
        for query in "from=9&to=3", "from=x&to=3", "from=1", "last=-1h", "by=colour":
            assert serve.get(f"api/overview?{query}")[0] == 400
        for query in "rows=0", "at=soon", "statement=x", "compare=maybe", "server=other:1":
            assert serve.get(f"api/overview?{query}")[0] == 400
        assert serve.overview("from=0&to=253402300800")["step"] > 86400


def test_a_token_is_made_by_default_and_kept(server, history):
    kept = history.with_name("history.db.token")
    with watch(server, history) as serve:
        assert kept.read_text().strip() == serve.token and kept.stat().st_mode & 0o077 == 0
        assert serve.get("", {})[0] == serve.get("?token=", {})[0] == 401
        assert serve.get(f"?token={serve.token}", {})[0] == 200
        cookie = {"Cookie": f"cistern_insights_{urlparse(serve.url).port}=1"}
        assert serve.get("", cookie)[0] == 200
        for path in "api/overview", "api/top.csv", "api/servers", "metrics":
            assert serve.get(path, cookie)[0] == 401
    with watch(server, history) as again:
        assert again.token == serve.token
    kept.chmod(0o644)
    assert "other users" in refusal("serve", "--db", server.dsn(), "--history", history)


def test_filters_narrow_every_table_and_combine(server, history):
    server.sql("create role app login")
    sleepers = [
        start_waiting(server, sql, user=user, application_name=name)
        for user, name, sql in [
            ("app", "web", "select pg_sleep(600) /*route='%2Fcart',team='red'*/"),
            ("app", "jobs", "select pg_sleep(600), 1 /*team='red'*/"),
            ("postgres", "web", "select pg_sleep(600), 1"),
        ]
    ]
    with watch(server, history) as serve:
        view = serve.wait_for_samples(2)
        assert {name: row["load"] for name, row in top(view, "tag").items()} == {
            "team=red": 2,
            "route=/cart": 1,
        }
        statement = top(view, "sql")["select pg_sleep(?), ?"]["id"]
        for query, load, applications in [
            ("user=app", 2, {"web", "jobs"}),
            ("user=app&application=web", 1, {"web"}),
            ("tag=team%3Dred&wait=Timeout:PgSleep&host=127.0.0.1", 2, {"web", "jobs"}),
            (f"statement={statement}&user=app&database=postgres", 1, {"jobs"}),
            ("sql=select+pg_sleep(%3F)", 1, {"web"}),
            ("user=nobody", 0, set()),
        ]:
            view = serve.overview(query)
            assert (view["load"]["average"], set(top(view, "application"))) == (load, applications)
        assert "jobs" not in serve.get("api/top.csv?by=application&user=postgres")[1]
        cut = serve.overview("rows=1")
        assert (len(cut["top"]["sql"]), cut["row_counts"]["sql"]) == (1, 2)
    for sleeper in sleepers:
        sleeper.close()


def test_it_refuses_to_start_unsafely_or_to_harm_a_file(server, history):
    def start(*arguments):
        return refusal("serve", "--db", server.dsn(), "--history", history, *arguments)

    assert "token or password is required" in start("--listen", "0.0.0.0:0")
    assert "--retention" in start("--retention", "soon")
    assert "No such file" in start("--log", history.parent / "missing.log")
    assert "hunter2" not in refusal("serve", "--db", "postgresql://a:hunter2@[bad")
    with Serve(history, server.dsn()):
        assert "another cistern-insights" in start()
    sqlite3.connect(history).execute("pragma user_version = 99").connection.close()
    assert "a newer release" in start()
    history.write_text("notes that matter, and no database at all")
    assert "not a database" in start()
    assert history.read_text().startswith("notes that matter")
