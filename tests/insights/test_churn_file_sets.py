"""Rotated, repeated and reversed files give the report that one clean log gives."""

import gzip
import json
import subprocess

import log_samples as samples
import pytest
from insights_tools import BINARY, check_story, churn, totals
from log_samples import in_order, session, stderr, story


def traffic(count, first_pid=100, start=0.001):
    """Seven logins a second, each for a second and a half."""
    return in_order(*(session(start + n / 7, 1.5, first_pid + n) for n in range(count)))


def test_rotated_files_in_any_order(log, tmp_path):
    entries = story()
    parts = [
        log(stderr(entries[8:]), "a.log"),
        log(gzip.compress(stderr(entries[:4]).encode()), "b.log.2.gz"),
        log(stderr(entries[4:8]), "c.log.1"),
    ]
    log("", "empty.log")
    check_story(churn(tmp_path))
    check_story(churn(*parts, parts[0]))


@pytest.mark.parametrize(
    "prefix, name, copy",
    [
        ("%m [%p] ", "monday.csv", samples.csvlog(story())),
        ("%m [%p] ", "other.json", samples.jsonlog(story())),
        ("%m [%p] ", "other.json", json.dumps(samples.cloud_sql(story())[::-1])),
        ("%m [%p] ", "backup.gz", gzip.compress(stderr(story()).encode())),
        ("%t [%p] ", "excerpt", stderr(story()[4:9])),
        ("%t ", "monday.csv", samples.csvlog(story())),
        ("%t ", "monday (1).log", stderr(story(), "%t ")),
    ],
    ids=["csvlog", "jsonlog", "export", "archive", "excerpt", "no pid, csvlog", "no pid, copy"],
)
def test_the_same_entries_count_once(log, tmp_path, prefix, name, copy):
    log(stderr(story(), prefix), "monday.log")
    log(copy, name)
    report = churn(tmp_path)
    check_story(report)
    assert report["input"]["files"] == 1 and "was left out" in report["notes"][0]


@pytest.mark.parametrize("prefix", ["%m [%p] ", "%t [%p] ", "%m "])
def test_formats_that_rotate_at_different_moments_count_once(log, tmp_path, prefix):
    entries = traffic(700)
    expected = churn("-", stdin=stderr(entries).encode())
    for at in range(0, len(entries), 800):
        log(stderr(entries[at:][:800], prefix), f"postgresql-{at}.log")
    for at in range(0, len(entries), 500):
        log(samples.csvlog(entries[at:][:500]), f"postgresql-{at}.csv")
    report = churn(tmp_path)
    # A session that starts in a file with no process ids cannot be joined to its end in the next.
    ignored = {"input", "notes"} | (set() if "%p" in prefix else {"by_application"})
    assert {key for key in report if report[key] != expected[key]} <= ignored


@pytest.mark.parametrize("prefix", ["%m [%p] ", "%t [%p] ", "%m ", "%t "])
def test_two_servers_with_like_traffic_add_up(log, tmp_path, prefix):
    log(stderr(traffic(100), prefix), "primary.log")
    log(stderr(traffic(90, first_pid=5000, start=0.002), prefix), "standby.log")
    report = churn(tmp_path)
    assert (totals(report), report["notes"]) == ((190, 190, 0), [])


@pytest.mark.parametrize("prefix", ["%t ", "%t 5432 "])
def test_like_entries_on_both_sides_of_a_rotation_all_count(log, tmp_path, prefix):
    entries = traffic(100)
    log(stderr(entries[:140], prefix), "a.log")
    log(stderr(entries[140:], prefix), "b.log")
    assert totals(churn(tmp_path)) == (100, 100, 0)


@pytest.mark.parametrize("render", [json.dumps, samples.json_lines])
def test_a_long_export_that_is_newest_first(render):
    entries = samples.cloud_sql(traffic(23_000))
    report = churn("-", stdin=render(entries[::-1]).encode())
    assert report == churn("-", stdin=render(entries).encode())


def test_with_no_room_to_turn_a_log_round_it_is_counted_and_a_note_says_so(log):
    path = log(stderr(traffic(6000)[::-1]))
    no_room = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh"]
    report = json.loads(subprocess.check_output([*no_room, BINARY, "churn", "-f", "json", path]))
    assert totals(report) == (6000, 6000, 0)
    assert any("had no room" in note for note in report["notes"])
