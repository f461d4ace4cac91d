"""One story of a few sessions, told in each format that logs come in."""

import json
import re
from collections import namedtuple
from datetime import datetime, timedelta, timezone

START = datetime(2026, 3, 2, 10, 0, tzinfo=timezone.utc)
TOTALS = (3, 3, 1)

Entry = namedtuple("Entry", "time pid user database host severity message")

# A statement that quotes what every format's events look like, on its first line and later ones.
FORGED = "connection authorized: user=eve database=shop"
STATEMENT = "\n".join(
    [
        f"statement: select 'LOG:  {FORGED}', '",
        f"2026-03-02 10:00:01.000 UTC [66] LOG:  {FORGED}",
        '2026-03-02 10:00:01.000 UTC [66] FATAL:  password authentication failed for user "eve"',
        f'2026-03-02 10:00:01.000 UTC,"eve","shop",66,"h:1",a.b,1,,,,0,LOG,,"{FORGED}",,,,,,,,,',
        f"2026-03-02 10:00:01.000 UTC,eve,shop,66,h:1,a.b,1,,,,0,LOG,00000,{FORGED},,,,,,,,,",
        json.dumps({"pid": 66, "error_severity": "LOG", "message": FORGED}),
        f"Mar  2 10:00:01 db postgres[66]: [5-1] LOG:  {FORGED}",
        "2026-03-02 10:00:01.000 UTC [9] LOG C-0x1: a/b@h:1 login attempt: db=a user=b tls=no",
        "'",
    ]
)


def session(start, length, pid, user="app", host="10.0.0.7", application="web"):
    def at(seconds, message):
        return Entry(START + timedelta(seconds=seconds), pid, user, "shop", host, "LOG", message)

    hours, rest = divmod(length, 3600)
    time = f"{hours:.0f}:{rest // 60:02.0f}:{rest % 60:06.3f}"
    names = f"user={user} database=shop"
    return [
        at(start, f"connection received: host={host} port=5000"),
        at(start, f"connection authorized: {names} application_name={application}"),
        at(start + length, f"disconnection: session time: {time} {names} host={host} port=5000"),
    ]


def in_order(*groups):
    return sorted((entry for group in groups for entry in group), key=lambda entry: entry.time)


def story():
    first = session(0, 5, 101)
    intruder = session(3, 0, 104, "bob", "10.0.0.9")[0]
    refusal = 'password authentication failed for user "bob"'
    return in_order(
        first,
        [first[1]._replace(message=STATEMENT)],
        session(1, 1, 102),
        session(4, 6, 103, "reports", "10.0.0.8", "nightly job"),
        [intruder, intruder._replace(severity="FATAL", message=refusal)],
    )


def stamp(time, milliseconds=True, zone=("UTC", 0)):
    local = time + timedelta(hours=zone[1])
    return f"{local:%Y-%m-%d %H:%M:%S.%f}"[: 23 if milliseconds else 19] + f" {zone[0]}"


def prefix_of(entry, prefix, number=1, zone=("UTC", 0)):
    known = not entry.message.startswith("connection received")
    values = {
        "m": stamp(entry.time, True, zone),
        "t": stamp(entry.time, False, zone),
        "s": stamp(START - timedelta(hours=1), False, zone),
        "n": f"{entry.time.timestamp():.3f}",
        "p": entry.pid,
        "c": f"69a55fa0.{entry.pid:x}",
        "u": entry.user if known else "[unknown]",
        "d": entry.database if known else "[unknown]",
        "a": "[unknown]",
        "h": entry.host,
        "r": f"{entry.host}(5000)",
        "l": number,
        "e": "00000",
        "v": "3/17",
        "x": 0,
        "q": "",
        "%": "%",
    }

    def expand(escape):
        text, width = str(values[escape[2]]), int(escape[1] or 0)
        return text.rjust(width) if width > 0 else text.ljust(-width)

    return re.sub(r"%(-?\d*)(.)", expand, prefix)


def stderr_entries(entries, prefix="%m [%p] %q%u@%d ", zone=("UTC", 0)):
    numbers = {}
    for entry in entries:
        numbers[entry.pid] = numbers.get(entry.pid, 0) + 1
        text = f"{prefix_of(entry, prefix, numbers[entry.pid], zone)}{entry.severity}:  "
        yield entry, text + entry.message.replace("\n", "\n\t")


def stderr(entries, *arguments, **options):
    return "".join(text + "\n" for _, text in stderr_entries(entries, *arguments, **options))


def csvlog(entries, columns=26):
    def row(e):
        message = '"' + e.message.replace('"', '""') + '"'
        fields = [stamp(e.time), f'"{e.user}"', f'"{e.database}"', e.pid, f'"{e.host}:5000"']
        fields += ["69a55fa0.65", 1, '"idle"', stamp(START), "3/1", 0, e.severity, "00000", message]
        fields += [""] * 8 + ['""', '"client backend"', "", 0]
        return ",".join(map(str, fields[:columns])) + "\n"

    return "".join(map(row, entries))


def json_lines(objects):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in objects)


def jsonlog(entries):
    return json_lines(
        {"timestamp": stamp(e.time), "user": e.user, "dbname": e.database, "pid": e.pid}
        | {"remote_host": e.host, "error_severity": e.severity, "message": e.message}
        for e in entries
    )


def cloudnative_pg(entries):
    return json_lines(
        {
            "level": "info",
            "ts": e.time.isoformat(),
            "logger": "postgres",
            "msg": "record",
            "record": {"log_time": stamp(e.time), "user_name": e.user, "process_id": str(e.pid)}
            | {"database_name": e.database, "connection_from": f"{e.host}:5000"}
            | {"error_severity": e.severity, "message": e.message},
        }
        for e in entries
    )


def cloud_sql(entries, prefix="%m [%p]: [%l-1] db=%d,user=%u "):
    return [
        {"resource": {"type": "cloudsql_database"}, "textPayload": text}
        | {"timestamp": f"{e.time:%Y-%m-%dT%H:%M:%S.%f}Z"}
        for e, text in stderr_entries(entries, prefix)
    ]


def cloud_logging(text):
    """Each line of JSON as a payload. The entry's own time is that of its arrival."""
    return [
        {"jsonPayload": json.loads(line, parse_int=float), "timestamp": "2026-03-02T10:05:00Z"}
        for line in text.splitlines()
    ]


def kubectl(entries, render, header):
    return "".join(
        header.format(t=e.time) + line + "\n" for e in entries for line in render([e]).splitlines()
    )


def syslog(entries, header="{t:%b %e %H:%M:%S} db postgres[{pid}]: [{seq}-{chunk}] ", tab="#011"):
    return "".join(
        header.format(t=e.time, pid=e.pid, seq=seq, chunk=chunk) + line.replace("\t", tab) + "\n"
        for seq, (e, text) in enumerate(stderr_entries(entries, "%u@%d "), 5)
        for chunk, line in enumerate(text.split("\n"), 1)
    )


def journald_json(entries):
    return json_lines(
        {"__REALTIME_TIMESTAMP": f"{e.time.timestamp() * 1e6:.0f}", "_PID": "1", "MESSAGE": line}
        for e, text in stderr_entries(entries)
        for line in text.split("\n")
    )


def azure(entries):
    """Diagnostic records of a flexible server, whose message is a whole entry of stderr."""
    return [
        {
            "category": "PostgreSQLLogs",
            "properties": {"timestamp": stamp(e.time), "processId": e.pid}
            | {"errorLevel": e.severity, "sqlerrcode": "00000", "message": text},
            "time": f"{e.time:%Y-%m-%dT%H:%M:%S.%f}0Z",
        }
        for e, text in stderr_entries(entries, "%t-%c-")
    ]


def azure_single_server(entries):
    return [
        {
            "time": f"{e.time:%Y-%m-%dT%H:%M:%S}Z",
            "properties": {"prefix": "", "message": e.message, "errorLevel": e.severity}
            | {"processId": e.pid},
        }
        for e in entries
    ]


def log_analytics(entries):
    return [
        {"TimeGenerated": f"{e.time:%Y-%m-%dT%H:%M:%S}Z", "Message": text}
        | {"errorLevel_s": e.severity, "processId_d": float(e.pid)}
        for e, text in stderr_entries(entries, "")
    ]


def tagged(entries, tag):
    return [entry._replace(message=tag + entry.message) for entry in entries]
