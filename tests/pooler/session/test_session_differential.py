"""A short run of differential.py, with fixed seeds."""

import os

import pytest

from differential import Stage
from harness.reads import places
from harness.replicas import replicated
from unnoticed_changes import UnnoticedChanges

pytestmark = pytest.mark.timeout(600)  # For a sanitizer on a busy machine.

ROUNDS = 25


@pytest.mark.threaded
@pytest.mark.parametrize(("statements", "shared"), [(3, "off"), (200, "off"), (100, "on")])
def test_random_programs_get_the_replies_of_direct_connections(pg, cleanup, statements, shared):
    backend = os.environ.get("CISTERN_IO_BACKEND", "auto")
    stage = Stage(
        pg, cleanup, max_prepared_statements=statements, shared_pipelines=shared, io_backend=backend
    )
    for seed in range(ROUNDS):
        stage.play_round(statements * 1000 + seed)
    assert stage.waits > 0


@pytest.mark.threaded
def test_they_do_so_too_when_reads_go_to_standbys(cleanup):
    primary, *standbys = cleanup.enter_context(replicated(2))
    backend = os.environ.get("CISTERN_IO_BACKEND", "auto")
    stage = Stage(primary, cleanup, standbys, shared_pipelines="on", io_backend=backend)
    # A busy machine keeps more reads on the writer.
    for seed in range(4 * ROUNDS):
        stage.play_round(seed)
        if places(stage.pooler)["standby"] >= 50:
            return
    pytest.fail(f"too few reads went to standbys: {places(stage.pooler)}")


def test_random_code_that_was_replaced_a_moment_ago_leaves_nothing_for_others(pg, cleanup):
    backend = os.environ.get("CISTERN_IO_BACKEND", "auto")
    changes = UnnoticedChanges(pg, cleanup, io_backend=backend)
    for seed in range(10):
        changes.play_round(seed)
    assert changes.stateful >= 20
