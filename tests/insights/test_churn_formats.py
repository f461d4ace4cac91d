"""Logs as people have them all give the report that the clean one gives."""

import io
import json
import random
import subprocess
import zipfile

import log_samples as samples
import pytest
from insights_tools import check_story, churn, connections_by, refusal, totals
from log_samples import START, TOTALS, session, stderr, story

PREFIXES = [
    "%m [%p] ",
    "%m [%p] %q%u@%d ",
    "%t:%r:%u@%d:[%p]:",
    "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h ",
    "%t [%p-%l] %q%u@%d ",
    "[%p] %u %d %m ",
    "%u@%d %h %t ",
    "%n %p ",
    "%n ",
    "%m ",
    "< %m > ",
    "%t-%c-",
    "%s %m %v %x %e %p ",
    "%m,%u,%d,%p,%h,",
    "%7p %-12u %m 100%% ",
    '{"time":"%m","line":%l,"pid":%p,"user":"%u"} ',
    '{"time":"%t","pid":"%p"}',
    "[{%m} %p] ",
    '%t,"%u","%d",%p,',
    '"%m";"%u";"%d";"%p"; ',
    '%m,"%u","%d",%p,"%r",%c,%l,"%a",%s,%v,%x,%e,',
]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_any_prefix_is_detected_and_can_be_given(log, prefix):
    path = log(stderr(story(), prefix))
    for report in churn(path), churn(path, f"--prefix={prefix}"):
        check_story(report)
        assert report["period"]["start"] == "2026-03-02T10:00:00Z"


@pytest.mark.parametrize(
    "zone, start",
    [
        (("CET", 1), "11:00:00+01:00"),
        (("PST", -8), "02:00:00-08:00"),
        (("-03", -3), "07:00:00-03:00"),
        (("+0545", 5.75), "15:45:00+05:45"),
        (("+05:30", 5.5), "15:30:00+05:30"),
    ],
)
def test_zones_in_the_rds_prefix(log, zone, start):
    report = churn(log(stderr(story(), "%t:%r:%u@%d:[%p]:", zone)))
    check_story(report)
    assert report["period"]["start"] == f"2026-03-02T{start}"


@pytest.mark.parametrize(
    "header, prefix",
    [
        ("", "%m %h "),
        ("", "%m %r %p "),
        ("", "%m 5432 %p "),
        ("Mar 02 10:00:00 db postgres[55]: ", "%m "),
        ("Mar 02 10:00:00 db postgres[55]: ", "[%p] "),
    ],
)
@pytest.mark.parametrize("order", ["abcabcabc", "aababccbc"])
def test_logins_that_overlap_all_count_when_a_number_is_no_process_id(log, header, prefix, order):
    sessions = {name: iter(session(0, 0, ord(name), host="::1")) for name in "abc"}
    lines = stderr((next(sessions[name]) for name in order), prefix).splitlines(keepends=True)
    report = churn(log("".join(header + line for line in lines)))
    assert totals(report) == (3, 3, 0)
    assert connections_by(report, "host") == {"::1": 3}


def test_a_carriage_return_in_the_first_statement_is_not_the_line_ending(log):
    first = session(0, 1, 50)[1]._replace(message="statement: select 1\rfrom t")
    check_story(churn(log(stderr([first, *story()]))))


@pytest.mark.parametrize(
    "reason, expected",
    [
        ("not allowed", (0, 0, 1)),
        ("transaction blocks not allowed in statement pooling mode", (1, 1, 0)),
    ],
)
def test_a_poolers_refusal_of_a_statement_is_not_a_failed_login(log, reason, expected):
    line = "2026-03-02 10:00:00.000 UTC [9] {} C-0x55d5: shop/app@10.0.0.7:5000 {}\n".format
    text = line("LOG", "login attempt: db=shop user=app tls=no")
    text += line("LOG", f"closing because: {reason} (age=0s)")
    text += line("WARNING", f"pooler error: {reason}")
    assert totals(churn(log(text))) == expected


def test_an_ambiguous_zone_is_flagged_and_tz_settles_it(log):
    path = log(stderr(story(), zone=("CST", 8)))
    assert "CST is ambiguous" in churn(path)["notes"][0]
    report = churn(path, env={"TZ": "CST-8"})
    assert (report["notes"], report["period"]["start"]) == ([], "2026-03-02T18:00:00+08:00")


FORMATS = {
    **{f"csvlog of {n} columns": samples.csvlog(story(), n) for n in (22, 23, 24, 26)},
    "csvlog from a spreadsheet": samples.csvlog(story()).replace(",", ";").replace("\n", "\r"),
    "jsonlog": samples.jsonlog(story()),
    "CloudNativePG": samples.cloudnative_pg(story()),
    "Cloud SQL lines": samples.json_lines(samples.cloud_sql(story())),
    "Cloud SQL without times": samples.json_lines(samples.cloud_sql(story(), "[%p]: [%l-1] ")),
    "gcloud, newest first": json.dumps(samples.cloud_sql(story())[::-1], indent=2),
    "gcloud on one line": json.dumps(samples.cloud_sql(story())),
    "Cloud SQL lines, newest first": samples.json_lines(samples.cloud_sql(story())[::-1]),
    "text, newest first": stderr(story()[::-1]),
    "jsonPayload of jsonlog": samples.json_lines(samples.cloud_logging(samples.jsonlog(story()))),
    "jsonPayload of CloudNativePG, newest first": json.dumps(
        samples.cloud_logging(samples.cloudnative_pg(story()))[::-1], indent=2
    ),
    "jsonPayload of text": samples.json_lines(
        {"jsonPayload": {"message": text}} for _, text in samples.stderr_entries(story())
    ),
    "syslog": samples.syslog(story()),
    "syslog that drops tabs": samples.syslog(story(), tab=""),
    "syslog without sequence numbers": samples.syslog(
        story(), "{t:%b %e %H:%M:%S} db postgres[{pid}]: [{chunk}] ", tab=""
    ),
    "rsyslog": samples.syslog(
        story(), "{t:%Y-%m-%dT%H:%M:%S.%f}+00:00 db postgres[{pid}]: [{seq}-{chunk}] "
    ),
    "RFC 5424": samples.syslog(
        story(), "<134>1 {t:%Y-%m-%dT%H:%M:%S}Z db postgres {pid} - - [{seq}-{chunk}] "
    ),
    "journalctl": samples.syslog(story(), "{t:%b %d %H:%M:%S} db postgres[{pid}]: ", " " * 8),
    "journalctl short-iso": samples.syslog(
        story(), "{t:%Y-%m-%dT%H:%M:%S}+0000 db postgresql@15-main[{pid}]: ", " " * 8
    ),
    "journalctl json": samples.journald_json(story()),
    "docker compose": "".join(f"db-1  | {line}\n" for line in stderr(story()).splitlines()),
    **{
        f"SQLSTATE {code}": stderr(samples.tagged(story(), f"{code}: "))
        for code in ("00000", "3D000", "XX000", "F0000")
    },
    "source tags": stderr(samples.tagged(story(), "[postinit.c:300]  ")),
    "source tags, verbose": stderr(samples.tagged(story(), "00000: [libpq/auth.c:7] ")),
    "source tags in csvlog": samples.csvlog(samples.tagged(story(), "[postinit.c:300]  ")),
    "Azure": samples.json_lines(samples.azure(story())),
    "Azure's event hub": samples.json_lines({"records": [r]} for r in samples.azure(story())),
    "Azure's records, indented": json.dumps({"records": samples.azure(story())}, indent=2),
    "Azure's single server": samples.json_lines(samples.azure_single_server(story())),
    "Azure's Log Analytics": json.dumps(samples.log_analytics(story()), indent=2),
    "CloudWatch": json.dumps(
        {"events": [{"message": text} for _, text in samples.stderr_entries(story())]}, indent=4
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format(log, name):
    report = churn(log(FORMATS[name]))
    check_story(report)
    assert report["period"]["start"] == "2026-03-02T10:00:00Z"


POD = "[pod/db-1/postgres] "
NANOSECONDS = "{t:%Y-%m-%dT%H:%M:%S.%f}123Z "


@pytest.mark.parametrize("header", [POD, NANOSECONDS, POD + NANOSECONDS, "{t:%FT%T}.5Z "])
@pytest.mark.parametrize("render", [stderr, samples.csvlog, samples.cloudnative_pg])
def test_kubectl_headers(log, header, render):
    path = log(samples.kubectl(story(), render, header))
    check_story(churn(path))
    check_story(churn(path, "--prefix=%m [%p] %q%u@%d "))


def test_kubectl_gives_the_time_that_a_prefix_lacks(log):
    check_story(churn(log(samples.kubectl(story(), lambda e: stderr(e, "[%p] "), NANOSECONDS))))


def test_pods_may_share_process_ids(log):
    pods = [
        samples.kubectl(session(0, 1, 7, user), stderr, f"[pod/{user}/postgres] ").splitlines(True)
        for user in "ab"
    ]
    report = churn(log("".join(a + b for a, b in zip(*pods))))
    assert {row["name"]: row["disconnections"] for row in report["by_user"]} == {"a": 1, "b": 1}
    assert [row["disconnections"] for row in report["by_application"]] == [2]


POOLER_LINE = "2026-03-02 10:00:00.000 UTC [9] LOG C-0x55d5: shop/app@10.0.0.7:5000 {}\n"
POOLER_LOGIN = POOLER_LINE.format("login attempt: db=shop user=app tls=no")


@pytest.mark.parametrize("reason", ["Auth failed", "No such user: app", "no such database: shop"])
def test_the_log_of_an_old_pgbouncer(log, reason):
    line = "2018-09-12 16:08:5{}.775 3392 {} C-0x1f{}: shop/app@10.0.0.7:5000 {}\n".format
    text = line(4, "LOG", 1, "login attempt: db=shop user=app tls=no")
    text += line(6, "LOG", 1, "closing because: client close request (age=2)")
    text += line(7, "LOG", 2, f"closing because: {reason} (age=0)")
    text += line(7, "WARNING", 2, f"Pooler Error: {reason}")
    report = churn(log(text))
    assert (totals(report), report["skipped_lines"]) == ((1, 1, 1), 0)
    assert report["period"]["start"] == "2018-09-12T16:08:54Z"


@pytest.mark.parametrize("render", [stderr, samples.syslog, samples.journald_json, samples.csvlog])
@pytest.mark.parametrize("severity", ["STATEMENT", "QUERY", "DETAIL", "LOG"])
def test_a_message_may_start_on_the_next_line(log, render, severity):
    entry = story()[0]._replace(pid=50, severity=severity, message="\n  select 1")
    check_story(churn(log(render([entry, *story()]))))


def test_a_poolers_log_from_kubectl(log):
    assert totals(churn(log((POD + NANOSECONDS).format(t=START) + POOLER_LOGIN))) == (1, 0, 0)


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_a_poolers_two_lines_on_a_failed_login_count_once(log, order):
    closing = POOLER_LINE.format("closing because: no such user (age=0s)")
    error = POOLER_LINE.format("pooler error: no such user")
    lines = [POOLER_LOGIN, closing, error] * 2
    lines = [line.replace(".000", f".00{n}") for n, line in enumerate(lines)]
    assert totals(churn(log("".join(lines[::order])))) == (0, 0, 2)


def test_a_statement_in_a_cut_object_or_a_bare_column_is_not_an_event(log):
    entry = session(0, 1, 50)[1]._replace(message=f"statement: \\' LOG:  {samples.FORGED} x")
    cut = samples.jsonlog([entry._replace(message='"' + entry.message)])[:-3]
    assert totals(churn(log(stderr(story()) + cut))) == TOTALS
    assert totals(churn(log(stderr(story()) + samples.csvlog([entry]).replace('"', "")))) == TOTALS


def compressed(program):
    return lambda text: subprocess.check_output([program, "-c"], input=text.encode())


SAVINGS = {
    "gzip": compressed("gzip"),
    "zstd": compressed("zstd"),
    "xz": compressed("xz"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "big-endian UTF-16": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "joined, each with a mark": lambda text: "\n".encode("utf-8-sig")
    + text.encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "zeros from copytruncate": lambda text: bytes(3_000_000) + text.encode(),
    "a huge statement": lambda text: text.replace("select", "select" + " 1," * 10**6).encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("render", [stderr, samples.csvlog, samples.jsonlog])
def test_however_it_was_saved(log, render, saving):
    content = SAVINGS[saving](render(story()))
    check_story(churn(log(content, "no-telling-name")))
    check_story(churn("-", stdin=content))


@pytest.mark.parametrize("render", [stderr, samples.csvlog, samples.jsonlog])
def test_mixed_encodings(log, render):
    content = render(session(0, 1, 1, "zoë")).encode()
    content += render(session(2, 1, 2, "rené")).encode("latin-1")
    assert connections_by(churn(log(content)), "user") == {"zoë": 1, "ren%XE9": 1}


@pytest.mark.parametrize("render", [stderr, samples.csvlog, samples.jsonlog])
def test_a_cut_last_line_is_skipped_and_shown(log, render):
    last = render([session(20, 1, 200)[1]])
    report = churn(log(render(story()) + last[: last.index("user=app") + 7]))
    assert (totals(report), report["skipped_lines"]) == (TOTALS, 1)
    assert "Skipped 1 line" in report["notes"][0]


@pytest.mark.parametrize(
    "last",
    [
        stderr([session(20, 1, 200)[1]]),
        stderr([session(20, 1, 200)[2]]),
        stderr(e for e in story() if e.severity == "FATAL"),
        samples.syslog([session(20, 1, 200)[1]]),
        samples.kubectl([session(20, 1, 200)[1]], stderr, POD),
        POOLER_LOGIN,
    ],
    ids=["login", "disconnection", "refusal", "syslog", "kubectl", "pooler"],
)
@pytest.mark.timeout(600)  # The program starts once for each character.
def test_wherever_the_last_line_is_cut_it_is_counted_or_skipped(last):
    first = POOLER_LOGIN if last == POOLER_LOGIN else stderr([session(0, 1, 1)[1]])
    for length in range(1, len(last)):
        report = churn("-", stdin=(first + last[:length]).encode())
        assert sum(totals(report)) + report["skipped_lines"] == 2, last[:length]


def test_a_whole_last_line_needs_no_newline(log):
    check_story(churn(log(stderr(story()) + "2026-03-02 10:00:11 UTC [5] LOG:  checkpoint done")))


def test_csvlog_recovers_from_a_record_cut_in_the_middle(log):
    cut = samples.csvlog([session(0, 1, 200)[1]]).split("database=")[0]
    report = churn(log(cut + "\n" + samples.csvlog(story())))
    assert (totals(report), report["skipped_lines"]) == (TOTALS, 1)


def test_a_cut_archive_gives_what_it_has_and_says_so(log):
    whole = compressed("gzip")(stderr(e for n in range(9000) for e in session(n, 1, n + 1)))
    report = churn(log(whole[: len(whole) // 2]))
    assert 3000 < report["connections"] < 6000
    assert "could be read only as far as" in report["notes"][0]


def test_summer_time_ending_is_not_a_jump(log):
    summer = stderr(session(0, 1, 1), zone=("CEST", 2))
    report = churn(log(summer + stderr(session(9, 1, 2), zone=("CET", 1))))
    assert (report["period"]["seconds"], report["notes"]) == (11, [])


def test_a_clock_set_back_loses_nothing(log):
    report = churn(log(stderr(session(600, 1, 1) + session(0, 1, 2))))
    assert (totals(report), report["period"]["seconds"]) == ((2, 2, 0), 602)
    assert "time goes back" in report["notes"][0]


def test_syslog_across_new_year(log):
    header = "{} db postgres[7]: [5-1] LOG:  connection authorized: user=a database=b\n"
    report = churn(log(header.format("Dec 31 23:59:59") + header.format("Jan  1 00:00:01")))
    assert report["period"]["start"] == "2025-12-31T23:59:59Z"
    assert report["period"]["seconds"] == 3


def test_a_severity_in_an_application_name_is_not_an_event(log):
    line = f"2026-03-02 10:00:02 UTC [101] app=LOG:  {samples.FORGED} LOG:  statement: select 1\n"
    assert totals(churn(log(stderr(story()) + line))) == TOTALS


@pytest.mark.parametrize(
    "line",
    [
        "LOG:  Verbindung autorisiert: Benutzer=app Datenbank=shop".encode(),
        "LOG:  connexion autorisée : utilisateur=app base de données shop".encode("latin-1"),
        "СООБЩЕНИЕ:  подключение авторизовано: пользователь=app".encode("cp1251"),
        "LOG:  接続の認証完了: ユーザー=app".encode(),
        f"ANWEISUNG:  select 'LOG:  {samples.FORGED}'".encode(),
    ],
)
def test_translated_messages_name_the_setting(log, line):
    assert "lc_messages" in refusal("churn", log(b"2026-03-02 10:00:00 CET [5] " + line + b"\n"))


@pytest.mark.parametrize(
    "content",
    ["", "2026-03-02 10:00:00 UTC [5] LOG:  checkpoint starting: time\n"],
    ids=["empty", "no connections"],
)
def test_a_log_without_connection_lines_names_the_setting(log, content):
    assert "log_connections" in refusal("churn", log(content))


def zipped(method):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", method) as writer:
        writer.writestr("postgresql.log", stderr(story()))
    return archive.getvalue()


UNREADABLE = {
    "zip": (zipped(zipfile.ZIP_DEFLATED), "zip archive"),
    "stored zip": (zipped(zipfile.ZIP_STORED), "zip archive"),
    "binary": (random.Random(1).randbytes(99_999) + b"\n\xff\xfe:  x\n", "no format"),
    "UTF-16 without a mark": (stderr(story()).encode("utf-16-le"), "iconv -f UTF-16LE"),
    "other JSON": ('{"level": "info", "message": "listening"}\n' * 9, "no format"),
    "a JSON document": (json.dumps({"a": [1, 2]}, indent=2), "no format"),
    "another program's syslog": ("Mar  2 10:00:00 db sshd[5]: Accepted key\n", "no format"),
    "indented text": ("<html>\n" + "\t<p>Sign in</p>\n" * 9, "no format"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_format_that_cannot_be_read_is_named_as_the_cause(log, name):
    content, cause = UNREADABLE[name]
    piped = log(content).read_bytes()
    for message in refusal("churn", log(content)), refusal("churn", stdin=piped):
        assert cause in message
        assert "log_connections" not in message and "lc_messages" not in message
    report = churn(log(content, "other"), log(stderr(story())))
    assert totals(report) == TOTALS and cause in " ".join(report["notes"])


def test_bad_arguments_name_their_cause(log, tmp_path):
    path = log(stderr(story()))
    assert "No such file" in refusal("churn", tmp_path / "missing")
    assert "%z is not an escape" in refusal("churn", path, "--prefix", "%z")
    assert "do not match --prefix" in refusal("churn", log("a b\n", "x"), "--prefix", "%n ")
    assert "is not a time" in refusal("churn", path, "--since", "02/03/2026")
    assert "the log runs from" in refusal("churn", path, "--since", "2027-01-01")
    assert "would overwrite" in refusal("churn", path, "--output", path)
