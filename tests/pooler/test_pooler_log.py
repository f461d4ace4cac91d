"""The log, in PgBouncer's format."""

import json
import re
import signal
import socket
import struct
import time
from datetime import datetime

import pytest

from harness.client import ServerError
from harness.system import run, wait_until

LINE = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} \S+ \[%d\] (LOG|WARNING|ERROR|DEBUG|NOISE) \S"


def finished_log(pooler):
    pooler.signal(signal.SIGQUIT)
    pooler.wait()
    return pooler.log()


def test_a_connection_is_logged_from_login_to_close(cistern, pg):
    pooler = cistern()
    with pooler.client("app", "alice") as client:
        who = rf"LOG C-0x[0-9a-f]+: app/alice@127\.0\.0\.1:{client.socket.getsockname()[1]}"
    pooler.wait_for_log(f"{who} login attempt: db=app user=alice tls=no replication=no\n")
    pooler.wait_for_log(rf"{who} closing because: client close request \(age=\d+s\)\n")
    server = rf"LOG S-0x[0-9a-f]+: app/alice@127\.0\.0\.1:{pg.port}"
    pooler.wait_for_log(rf"{server} new connection to server \(from 127\.0\.0\.1:\d+\)\n")
    for line in finished_log(pooler).splitlines():
        assert re.match(LINE % pooler.pid, line)


def test_a_server_has_one_id_in_all_of_its_lines(cistern):
    pooler = cistern(default_pool_size=1)
    pooler.client().query("select 1")
    server = pooler.wait_for_log(r"(S-0x[0-9a-f]+): app/.* new connection to server")[1]
    pooler.admin("RECONNECT")
    pooler.wait_for_log(f"{server}: app/.* closing because")


@pytest.mark.parametrize(
    "setting, text",
    [
        ("log_connections", "login attempt"),
        ("log_disconnections", "closing because"),
        ("log_pooler_errors", "pooler error: no such database"),
    ],
)
@pytest.mark.parametrize("wanted", [0, 1])
def test_each_kind_of_line_can_be_turned_off(cistern, setting, text, wanted):
    pooler = cistern(**{setting: wanted})
    pooler.client().close()
    with pytest.raises(ServerError):
        pooler.client("missing")
    pooler.wait_for("CLIENTS", 0, database="app")
    assert (text in finished_log(pooler)) == bool(wanted)


def test_statistics_are_logged_each_stats_period(cistern):
    cistern(stats_period=1).wait_for_log(
        r"LOG stats: \d+ xacts/s, \d+ queries/s, .*in \d+ B/s, out \d+ B/s, "
        r"xact \d+ us, query \d+ us, wait \d+ us"
    )


def test_a_name_cannot_forge_a_line(cistern):
    pooler = cistern()
    with pytest.raises(ServerError):
        pooler.client("app", "{} %s%n\nforged")
    log = finished_log(pooler)
    assert "{} %s%n" in log and "\nforged" not in log


def test_the_logfile_is_reopened_on_reload(new_pooler):
    pooler = new_pooler(logfile="pooler.log").start("-q")
    path = pooler.dir / "pooler.log"
    pooler.client("app", "alice")
    wait_until(lambda: "user=alice" in path.read_text())
    rotated = path.rename(path.with_suffix(".1"))
    pooler.reload()
    pooler.client("app", "bob")
    wait_until(lambda: path.exists() and "user=bob" in path.read_text())
    assert "user=bob" not in rotated.read_text()
    assert pooler.log() == ""


def test_syslog_gets_the_facility_and_name(new_pooler, with_mounts):
    pooler = new_pooler(syslog=1, syslog_ident="shop", syslog_facility="local3")
    devices = pooler.dir / "dev"
    devices.mkdir()
    (devices / "null").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind(str(devices / "log"))
        daemon.settimeout(30)
        (devices / "log").chmod(0o666)
        pooler.start(**with_mounts({devices / "null": "/dev/null", "/dev": devices}))
        while "listening on" not in (entry := daemon.recv(4096).decode()):
            pass
    local3_info = 19 << 3 | 6
    assert re.match(rf"<{local3_info}>.* shop\[{pooler.pid}\]: listening on", entry)


def test_pgbadger_reads_the_log(cistern):
    pooler = cistern()
    for user in ["alice", "alice", "bob"] * 10:
        pooler.client("app", user).close()
    pooler.wait_for("CLIENTS", 0, database="app")
    log = pooler.write_file("pooler.log", finished_log(pooler))
    report = json.loads(run(["pgbadger", "--quiet", "--extension=json", "--outfile=-", log]))
    assert report["pgb_connection_info"]["user"] == {"alice": 20, "bob": 10, "postgres": 1}


def test_a_moved_logfile_is_followed_and_loses_no_line(new_pooler):
    pooler = new_pooler(logfile="pooler.log").start("-q")
    path = pooler.dir / "pooler.log"
    logins = 0
    for number in range(3):
        path.rename(path.with_suffix(f".log.{number}"))
        while not path.exists():
            pooler.client("app", "alice").close()
            logins += 1

    def logged():
        return "".join(each.read_text() for each in pooler.dir.glob("pooler.log*"))

    wait_until(lambda: logged().count("login attempt") == logins)


def test_json_lines_keep_any_name_as_text(cistern):
    pooler = cistern(log_format="json")
    name = b'a"\\\n\xff\xc3\xa9'
    body = struct.pack("!I", 3 << 16) + b"user\0" + name + b"\0\0"
    client = pooler.dial()
    client.send(struct.pack("!I", len(body) + 4), body)
    client.last_words()
    lines = [json.loads(line) for line in pooler.log_path.read_bytes().splitlines()]
    [refusal] = [line for line in lines if "pooler error" in line["message"]]
    assert (refusal["level"], refusal["pid"]) == ("warning", pooler.pid)
    assert r'/a"\\n\xffé@' in refusal["message"]
    assert abs(datetime.fromisoformat(refusal["time"]).timestamp() - time.time()) < 300
