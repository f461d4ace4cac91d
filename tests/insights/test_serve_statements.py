"""What `serve` tells of single statements."""

import pytest
from insights_tools import finding, run_until_sampled, top, watch

LOCK = "pg_advisory_xact_lock"


@pytest.fixture
def counted(server):
    server.sql("create extension pg_stat_statements")
    return server


def rows_with(view, word):
    return [row for name, row in top(view, "sql").items() if word in name.lower()]


def test_spellings_of_one_statement_are_one_row(counted, history):
    with watch(counted, history) as serve:
        serve.wait_for_samples()
        one = f"select {LOCK}(1)"
        for sql in one, one.upper(), f"select 1; {one}":
            run_until_sampled(serve, counted, sql)
        view = serve.wait_for(lambda view: any(r.get("calls") == 3 for r in view["top"]["sql"]))
        assert {row["name"]: row.get("calls") for row in rows_with(view, LOCK)} == {
            f"select {LOCK}(?)": 3,
            f"select ?; select {LOCK}(?)": None,
        }


def test_do_blocks_are_told_apart(server, history):
    with watch(server, history) as serve:
        serve.wait_for_samples()
        for column in "a", "b":
            block = f"do $$ begin perform {LOCK}(1), 'secret' as {column}; end $$"
            run_until_sampled(serve, server, block)
        assert {row["name"] for row in rows_with(serve.overview(), LOCK)} == {
            f"DO $$ begin perform {LOCK}(?), ? as {column}; end $$" for column in "ab"
        }


@pytest.mark.parametrize("entries", [0, 3000])
def test_the_calls_of_a_spike_stay_within_it(counted, history, background, tmp_path, entries):
    """With many entries the server is read only every ten seconds."""
    patterns = (",".join(f"{n:b}").replace("0", "0.0") for n in range(entries + 1))
    counted.sql(";".join(f"select {pattern}" for pattern in patterns))
    script = tmp_path / "script.sql"
    script.write_text(f"select {LOCK}_shared(1), pg_sleep(0.25)")
    with watch(counted, history) as serve:
        serve.wait_for_samples(3)
        # The first calls are held until a sample has them, however late it comes.
        with counted.connect() as gate:
            gate.execute("select pg_advisory_lock(1)")
            spike = background("pgbench", "-n", "-c3", "-t48", "-f", script, counted.dsn())
            serve.wait_for(lambda view: "Lock:advisory" in top(view, "wait"))
        spike.wait()
        view = serve.wait_for(lambda view: rows_with(view, "pg_sleep")[0].get("calls") == 144)
        series = {each["name"]: each["values"] for each in view["load"]["series"]}
        loads = zip(series["Lock:advisory"], series["Timeout:PgSleep"])
        busy = [view["from"] + i for i, pair in enumerate(loads) if any(pair)]
        [row] = rows_with(serve.overview(f"from={busy[0]}&to={busy[-1] + 1}"), "pg_sleep")
        assert row["calls"] >= 144 - 12  # The last second's sample may fall between calls.


def test_a_statements_page_has_its_blocks_and_temporary_files(counted, history):
    counted.sql("create table t as select generate_series(1, 30000) as n")
    sql = f"select {LOCK}(1), (select count(*) from (select from t order by -n offset 0) s)"
    with watch(counted, history) as serve:
        serve.wait_for_samples()
        run_until_sampled(serve, counted, sql, options="-c work_mem=64kB")
        view = serve.wait_for(lambda view: any("calls" in r for r in rows_with(view, LOCK)))
        page = serve.wait_for(
            lambda view: view["statement"]["calls"] == 1,
            f"statement={rows_with(view, LOCK)[0]['id']}",
        )["statement"]
    hit, read, temporary = counted.sql(
        "select shared_blks_hit, shared_blks_read, temp_blks_written from pg_stat_statements"
        f" where query like 'select {LOCK}%'"
    )[0]
    figures = {name: metric["value"] for name, metric in page["metrics"].items()}
    assert figures["temp_blocks_per_call"] == temporary > 0
    assert (figures["blocks_hit_per_call"], figures["blocks_read_per_call"]) == (hit, read)
    assert any(page["metrics"]["calls_per_second"]["values"])


@pytest.mark.parametrize(
    "destination, form", [("stderr", "text"), ("stderr", "json"), ("csvlog", "text")]
)
def test_a_change_of_plan_that_slows_a_statement(server, history, destination, form):
    def run_five_times():
        with server.connect(options="-c auto_explain.log_min_duration=0") as connection:
            for _ in range(5):
                connection.execute("select n\nfrom t where note = 'card 4111'")

    server.configure({"shared_preload_libraries": "auto_explain", "auto_explain.log_format": form})
    server.configure({"logging_collector": True, "log_destination": destination})
    server.restart()
    server.sql("create table t as select n, 'card ' || n as note from generate_series(1, 3e5) n")
    server.sql("create index by_note on t (note); analyze t")
    with watch(server, history, "--log", server.data_dir / "log") as serve:
        serve.wait_for_samples(2)
        run_five_times()
        serve.wait_for_samples(3)
        server.sql("drop index by_note")
        run_five_times()
        view = serve.wait_for(lambda view: finding(view, "plan_changed"))
        found = finding(view, "plan_changed")
        page = serve.wait_for(
            lambda view: [plan["runs"] for plan in view["statement"]["plans"]] == [5, 5],
            f"statement={found['statement']}",
        )["statement"]
        stored = b"".join(path.read_bytes() for path in history.parent.glob("history.db*"))
    assert page["name"] == "select n from t where note = ?"
    assert page["plans"][0]["plan"] == "Index Scan using by_note on t"
    assert "Seq Scan on t" in page["plans"][1]["plan"] and b"card 4111" not in stored
