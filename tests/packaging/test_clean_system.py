"""The packages and the README's commands, each in a new minimal Debian. These download packages."""

import os
import platform
import shutil
import socket

import pytest

from harness.system import ROOT, free_port, run

HERE = ROOT / "tests/packaging"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(2 * 3600),
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root"),
]


@pytest.fixture
def release():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


@pytest.fixture
def root(tmp_path, release):
    folder = tmp_path / "root"
    # No mount leaves its namespace, so the folder is safe to remove even after a failure.
    try:
        run(["unshare", "--mount", "debootstrap", "--variant=minbase", release, folder])
        hosts = f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n"
        (folder / "etc/hosts").write_text(hosts)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def run_inside(root, script, *arguments):
    shutil.copy(HERE / script, root / "tmp")
    return run([HERE / "enter_root.sh", root, "bash", f"/tmp/{script}", *arguments])


def test_the_packages_work_in_a_clean_system(packages, root):
    for package in packages:
        shutil.copy(package, root / "tmp")
    output = run_inside(root, "try_packages.sh", free_port(), free_port())
    assert output.endswith("all is well\n")


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_a_new_user_can_clone_the_last_commit_and_follow_the_readme(root):
    run(["git", "clone", "--bare", "--no-local", ROOT, root / "srv/cistern.git"])
    output = run_inside(root, "try_readme.sh", os.environ.get("CLEAN_FILTER", ""))
    assert output.endswith("all is well\n")
