"""A short run of differential.py, with fixed seeds."""

import os

import pytest

from differential import Stage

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
