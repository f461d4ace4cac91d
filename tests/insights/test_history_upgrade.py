"""A history that release 0.1.0 wrote, beside the answers that it gave from it.

Both are in data/. For two minutes across the top of an hour, the users `app` and `reports` slept
in queries, the first through a pooler with too small a pool.
"""

import gzip
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from insights_tools import start_waiting, top, watch

DATA = Path(__file__).parent / "data"
ANSWERS = json.loads(gzip.decompress((DATA / "answers-0.1.0.json.gz").read_bytes()))


@pytest.fixture
def released(history):
    history.write_bytes(gzip.decompress((DATA / "history-0.1.0.db.gz").read_bytes()))
    return history


def like(new, old):
    """`new` without the fields that `old` lacks."""
    if isinstance(old, dict):
        return {key: like(new[key], value) for key, value in old.items()}
    if isinstance(old, list) and len(new) == len(old):
        return [like(*pair) for pair in zip(new, old)]
    return new


def test_it_gives_the_answers_that_the_release_gave(server, released):
    server.stop()
    for _ in "migrating", "migrated":
        with watch(server, released) as serve:
            serve.wait_for(lambda view: view["status"]["database"]["error"])
            for query, answer in ANSWERS.items():
                assert like(serve.overview(query), answer) == answer, query


def move_to_yesterday(history):
    """So that a test does not depend on the date. Returns the new start and end."""
    first = next(iter(ANSWERS.values()))
    shift = (int(time.time()) - first["to"] - 86400) // 3600 * 3600
    with closing(sqlite3.connect(history)) as file, file:
        file.execute("update frames set time = time + ?", [shift])
        file.execute("update levels set rolled_until = rolled_until + ?", [shift])
        file.execute("update names set last_seen = last_seen + ?", [shift])
    return first["from"] + shift, first["to"] + shift


def test_filters_say_where_they_start(server, released):
    start, end = move_to_yesterday(released)
    sleeper = start_waiting(server, "select pg_sleep(600)")
    with watch(server, released) as serve:
        serve.wait_for_samples(2)
        old = serve.overview(f"from={start}&to={end}&user=app")
        assert start < old["unfilterable_until"] <= end and old["load"]["series"] == []
        assert {"app", "reports", "postgres"} <= set(top(serve.overview("last=2d"), "user"))
        assert serve.overview("last=2d&user=postgres")["load"]["average"] == 1
    sleeper.close()


def test_a_long_history_keeps_its_length_without_the_flag(server, released):
    start, _ = move_to_yesterday(released)
    with closing(sqlite3.connect(released)) as file, file:
        file.execute(
            "insert into frames select level, time - 29 * 86400 - 43200, data"
            " from frames where level > 1"
        )
    with watch(server, released) as serve:
        view = serve.wait_for_samples()
        assert view["status"]["retention"] == 30 * 86400
        assert view["history_start"] < start - 29 * 86400
