import os

import pytest

from harness.system import ROOT, build_dir, run


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """Copies, since other test processes may be making theirs."""
    folder = tmp_path_factory.mktemp("packages")
    script = 'files=$(scripts/package); for file in $files; do cp "$file" "$0"; done'
    environment = {**os.environ, "CISTERN_BUILD": str(build_dir())}
    run(["flock", build_dir(), "bash", "-ec", script, folder], cwd=ROOT, env=environment)
    files = sorted(folder.iterdir())
    assert len(files) == 3
    return files
