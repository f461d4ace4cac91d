"""What the report says of logs whose contents are known."""

import csv
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from insights_tools import BINARY, churn, refusal, run_insights, totals
from log_samples import in_order, session, stderr, story


def report_of(entries, *arguments, prefix="%m [%p] "):
    return churn(*arguments, stdin=stderr(entries, prefix).encode())


def output_of(entries, *arguments):
    status, output, errors = run_insights("churn", *arguments, stdin=stderr(entries).encode())
    assert status == 0, errors
    return output


def steady(per_second, seconds, length, start=0):
    count = round(per_second * seconds)
    return [e for n in range(count) for e in session(start + n / per_second, length, n + 1)]


def test_rates_and_bursts():
    storm = [e._replace(pid=e.pid + 1000) for e in steady(50, 3, 0.01, start=70)]
    report = report_of(in_order(steady(1, 120, 0.5), storm))
    assert report["rates"]["connections"] == {
        "per_second": 270 / 120,
        "per_minute": 135,
        "peak_second": {"count": 51, "time": "2026-03-02T10:01:10Z"},
        "peak_minute": {"count": 210, "time": "2026-03-02T10:01:00Z"},
    }
    [burst] = report["bursts"]
    assert (burst["start"], burst["seconds"]) == ("2026-03-02T10:01:10Z", 3)
    assert (burst["connections"], burst["peak_per_second"]) == (153, 51)


def test_percentiles():
    lengths = report_of(in_order(*(session(0, n, n) for n in range(1, 101))))["session_ms"]
    expected = {"p50": 50e3, "p90": 90e3, "p95": 95e3, "p99": 99e3, "max": 100e3}
    assert lengths == pytest.approx(expected, rel=0.004)


@pytest.mark.parametrize("prefix", ["%m [%p] ", "%t "])
def test_sessions_older_than_the_log_count_towards_concurrency(prefix):
    older = [session(-500, 600, pid)[2] for pid in (1, 2, 3)]
    report = report_of(in_order(older, session(0, 1, 4)), prefix=prefix)
    assert report["peak_concurrency"] == {"count": 4, "time": "2026-03-02T10:00:00Z"}


def test_a_crash_ends_every_session():
    lost = [e for pid in (1, 2, 3) for e in session(0, 9, pid)[:2]]
    crash = session(5, 0, 9)[0]._replace(message="all server processes terminated; reinitializing")
    report = report_of([*lost, crash, *in_order(session(9, 1, 4), session(9, 1, 5))])
    assert report["peak_concurrency"]["count"] == 3


@pytest.mark.parametrize(
    "since, until",
    [
        ("2026-03-02 11:00:10", "2026-03-02 11:01"),
        ("2026-03-02T10:00:10Z", "2026-03-02 12:01 +02"),
        ("1772445610", "1772445660"),
    ],
)
def test_since_and_until(since, until):
    log = stderr(in_order(steady(1, 120, 0.5), session(0, 100, 999)), zone=("CET", 1)).encode()
    report = churn("--since", since, "--until", until, stdin=log)
    assert totals(report) == (50, 50, 0)
    assert report["peak_concurrency"]["count"] == 2


def test_heavy_churn_gets_a_pool_sized_by_littles_law():
    verdict = report_of(in_order(steady(20, 70, 0.45)))["verdict"]
    assert (verdict["code"], verdict["pool_size"]) == ("use_pooler", 9)
    assert "default_pool_size = 9" in verdict["configuration"]
    assert "9 short sessions" in verdict["method"]


def test_other_verdicts():
    assert report_of(in_order(steady(2, 60, 0.1)))["verdict"]["code"] == "consider_pooler"
    assert report_of(in_order(steady(0.01, 9000, 600)))["verdict"]["code"] == "no_pooler_needed"
    full = session(1, 0, 9)[0]._replace(severity="FATAL", message="sorry, too many clients already")
    assert report_of([*session(0, 1, 1), full])["verdict"]["code"] == "use_pooler"


def test_half_a_log_says_what_is_missing():
    no_ends = report_of(e for e in story() if not e.message.startswith("disconnection"))
    assert no_ends["peak_concurrency"] is None and "log_disconnections" in no_ends["notes"][0]
    only_ends = report_of(e for e in story() if e.message.startswith("disconnection"))
    assert only_ends["connections"] == 3 and "log_connections" in only_ends["notes"][0]
    no_times = report_of(story(), prefix="[%p] ")
    assert totals(no_times) == (3, 3, 1) and "log_line_prefix" in no_times["notes"][0]
    assert "%m" in refusal("churn", "-f", "csv", stdin=stderr(story(), "").encode())


def test_csv_has_every_second_or_minute():
    rows = list(csv.reader(output_of(story(), "-f", "csv").splitlines()))
    assert rows[0] == ["time", "connections", "disconnections", "failed_logins", "peak_concurrency"]
    assert rows[1] == ["2026-03-02T10:00:00Z", "1", "0", "0", "1"]
    assert [row[4] for row in rows[1:]] == list("12212211111")
    minutes = output_of(story(), "-f", "csv", "--interval", "minute").splitlines()
    assert minutes[1:] == ["2026-03-02T10:00:00Z,3,3,1,2"]


def test_a_long_log_falls_back_to_minutes_and_keeps_its_peaks():
    storm = [e._replace(pid=e.pid + 9000) for e in steady(40, 1, 0.001, start=90)]
    entries = in_order(steady(1 / 60, 3 * 86400, 1), storm)
    report = report_of(entries)
    assert report["rates"]["connections"]["peak_second"]["time"] == "2026-03-02T10:01:30Z"
    assert [burst["peak_per_second"] for burst in report["bursts"]] == [40]
    assert len(output_of(entries, "-f", "csv").splitlines()) == 3 * 1440 + 1


def test_names_stay_text():
    entries = session(0, 1, 1, user="<script>x</script>", application="\x1b[2Jred")
    page = output_of(entries, "-f", "html")
    assert "&lt;script&gt;x" in page and "<script" not in page
    assert not re.search(r"\b(src|href)=|url\(|@import", page)
    terminal = output_of(entries)
    assert r"\x1b[2Jred" in terminal and "\x1b" not in terminal
    assert "█" in terminal and "Verdict" in terminal


def test_a_terminal_gets_a_progress_bar(tmp_path):
    log = tmp_path / "postgresql.log"
    log.write_text(stderr(story()))
    ours, theirs = pty.openpty()
    subprocess.run([BINARY, "churn", log], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Its end reads as EIO.
        while piece := terminal.read(4096):
            shown += piece
    assert re.search(r"Reading [█░]{30} +\d+%", shown.decode())
    assert run_insights("churn", log)[2] == ""
