"""Runs the commands of the getting-started page, and compares what they print with the page."""

import os
import re
import shutil
import subprocess

from harness.system import ROOT, as_server, free_port, wait_until

PAGE = ROOT / "docs/getting-started/getting-started.md"


def test_the_page_works_as_written(new_pooler, new_postgres, cleanup):
    server = new_postgres(hba="local all all trust\nhost all app,ann,cistern_auth all md5")
    home = new_pooler()
    (home.dir / "userlist.txt").unlink()
    shutil.copy(home.binary, home.dir / "cistern")
    variables = {
        "PATH": f"{home.dir}:{server.bin_dir}:{os.defpath}",
        "PGHOST": str(server.dir),
        "PGPORT": str(server.port),
        "PGUSER": "postgres",
        "CISTERN_UNIX_SOCKET_DIR": str(home.dir),
        "CISTERN_LISTEN_PORT": str(port := free_port()),
        **{name: f"log_path={home.dir}/sanitizer" for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")},
    }
    text = PAGE.read_text().replace("sudo -u postgres ", "").replace("6432", str(port))
    text = text.replace("localhost:5432", f"localhost:{server.port}")
    text = text.replace("-h /tmp", f"-h {home.dir}")
    blocks = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.S)
    assert "scripts/setup" in blocks.pop(0)[0] and len(blocks) >= 7

    pooler = None
    for commands, expected in blocks:
        stays = "keeps running" in commands
        if stays and pooler:
            pooler.terminate()
            assert pooler.wait(30) == 0
        with home.log_path.open("w") as log:
            options = {**as_server(), "cwd": home.dir, "env": variables, "stdout": log}
            shell = subprocess.Popen(["bash", "-ec", commands], stderr=log, **options)
        cleanup.callback(shell.kill)
        if stays:
            pooler = shell
            wait_until(lambda: "process up" in home.log() or shell.poll() is not None)
        assert (shell.poll() is None if stays else shell.wait(60) == 0), home.log()
        for line in expected.splitlines():
            home.wait_for_log(".*".join(map(re.escape, line.strip().split("..."))))
        home.log_path.unlink()
    home.log_path.touch()
