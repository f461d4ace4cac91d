import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from container import Container

from harness.client import scram_secret
from harness.postgres import Postgres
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


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """The container image, unpacked."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("running the image needs root")
    folder = tmp_path_factory.mktemp("image")
    environment = {**os.environ, "CISTERN_BUILD": str(build_dir())}
    archive = run([ROOT / "scripts/image", folder], env=environment).strip()
    run(["tar", "-xf", archive, "--one-top-level=layout"], cwd=folder)
    [tag] = run(["umoci", "list", "--layout", folder / "layout"]).split()
    run(["umoci", "unpack", "--image", f"layout:{tag}", "bundle"], cwd=folder)
    return folder / "bundle"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def container(bundle, tmp_path_factory, cleanup):
    """Starts containers. Takes the variables, and the other options of `Container`."""

    def start(variables, **options):
        started = Container(bundle, tmp_path_factory.mktemp("container"), variables, **options)
        cleanup.callback(started.destroy)
        return started

    return start


@pytest.fixture
def volume(tmp_path_factory):
    """Makes a folder of the image's user from {name: text}."""

    def make(files=None):
        folder = tmp_path_factory.mktemp("volume")
        for name, text in (files or {}).items():
            (folder / name).write_text(text)
        run(["chown", "-R", "998:996", folder])
        return folder

    return make


@pytest.fixture(scope="session")
def server():
    """Its superuser `app` and its user `ann` have the password sesame."""
    with Postgres(hba="host all postgres all trust\nhost all all all scram-sha-256\n") as started:
        for role in ("app superuser", "ann"):
            started.sql(f"create role {role} login password '{scram_secret('sesame')}'")
        started.sql("create database app")
        yield started


@pytest.fixture(scope="session")
def tools():
    """The folder of helm and docker-compose."""
    command = [ROOT / "scripts/conda-install", "containers", "kubernetes-helm", "docker-compose"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 3:
        pytest.skip("installing helm needs micromamba")
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())
