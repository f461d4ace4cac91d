"""Files as people write them, and what is said about files that are wrong."""

import re

import pytest

CLEAN = """\
[databases]
app = host={pg.host} port={pg.port} user=by_scram password=sesame connect_query='select 1; select 2'
[pgbouncer]
listen_addr = {pooler.host}
listen_port = {pooler.port}
unix_socket_dir = {pooler.dir}
auth_type = md5
auth_file = userlist.txt
admin_users = postgres
pool_mode = transaction
default_pool_size = 7
server_reset_query = reset all; select 1 # 2
ignore_startup_parameters = extra_float_digits, options
"""
USERS = '"postgres" "admin-secret"\n"alice" "se;sa#me"\n'


def swap(old, new):
    return lambda text: text.replace(old, new)


HABITS = {
    "a byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": swap("\n", "\r\n"),
    "tabs": lambda text: text.replace(" = ", "\t=\t").replace('" "', '"\t"').replace("\n", "\t\n"),
    "no last newline": str.rstrip,
    "letter case": swap("pool_mode = transaction", "Pool_Mode = Transaction"),
    "a comment after a keyword": swap("transaction", "transaction ; for the web"),
    "a comment after a number": swap("size = 7", "size = 7  # was 20"),
    "a quoted list": swap("extra_float_digits, options", '"extra_float_digits, options"'),
    "a second header": swap("server_reset_query", "[users]\n[pgbouncer]\nserver_reset_query"),
    "comments and blank lines": swap("\n", "\n\n# a note\n; another\n"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_files_written_with_a_habit_read_like_clean_ones(new_pooler, pg, habit):
    pooler = new_pooler()
    clean = CLEAN.format(pg=pg, pooler=pooler)
    pooler.write_file("pgbouncer.ini", HABITS[habit](clean))
    pooler.write_file("userlist.txt", HABITS[habit](USERS))
    pooler.start()
    assert pooler.client("app", "alice", "se;sa#me").value("select current_user") == "by_scram"
    assert pooler.show("CONFIG", key="server_reset_query", value="reset all; select 1 # 2")

    config = pooler.show("CONFIG")
    pooler.write_file("pgbouncer.ini", clean)
    pooler.admin("RELOAD")
    assert pooler.show("CONFIG") == config


def test_included_files_are_read_in_place(new_pooler):
    pooler = new_pooler(default_pool_size=1)
    pooler.write_file("pools.ini", "default_pool_size = 7\n%include more.ini\n")
    pooler.write_file("more.ini", "min_pool_size = 1\nreserve_pool_size = 2\n")
    with pooler.ini_path.open("a") as ini:
        ini.write("%include pools.ini\nreserve_pool_size = 3\n")
    config = {row["key"]: row["value"] for row in pooler.start().show("CONFIG")}
    assert [config[f"{name}_pool_size"] for name in ("default", "min", "reserve")] == [7, 1, 3]


def test_every_setting_that_is_shown_can_be_written_back(cistern):
    pooler = cistern()
    config = pooler.show("CONFIG")
    assert len(config) > 101
    pooler.reload(**{row["key"]: row["value"] for row in config})
    assert pooler.show("CONFIG") == config


@pytest.mark.parametrize(
    "line, advice",
    [
        ("default_pool_sise = 5", "did you mean default_pool_size"),
        ("pool_size = 5", r"belongs in \[databases\] or \[users\]"),
        ("pool_mode = transactoin", "transaction"),
        ("max_client_conn = many", "max_client_conn"),
        ("%include missing.ini", "missing.ini"),
    ],
)
def test_a_wrong_line_stops_the_start_with_its_place_and_advice(new_pooler, line, advice):
    pooler = new_pooler()
    text = pooler.ini_path.read_text() + line
    pooler.write_file("pgbouncer.ini", text)
    status, output = pooler.run("pgbouncer.ini")
    assert status != 0
    assert re.search(rf"pgbouncer\.ini:{len(text.splitlines())}: .*{advice}", output)


def test_check_passes_a_good_file_beside_a_running_pooler(cistern, client_tls):
    pooler = cistern(**client_tls)
    assert pooler.run("--check", "pgbouncer.ini")[0] == 0
    assert pooler.client(address=pooler.socket_path).value("select 1") == "1"


def test_check_reports_the_problems_of_every_file_at_once(new_pooler):
    pooler = new_pooler(
        databases={"app": {"pool_sice": 1}},
        pool_mode="sometimes",
        auth_type="hba",
        auth_hba_file="hba.conf",
        auth_ident_file="missing.conf",
        client_tls_sslmode="require",
        client_tls_cert_file="missing.crt",
        client_tls_key_file="missing.key",
    )
    pooler.write_file("hba.conf", "local all all trust\nhost all all 300.0.0.0/8 md5\n")
    pooler.write_file("userlist.txt", '"alice" "sesame"\nbob hidden\n')
    status, output = pooler.run("--check", "pgbouncer.ini")
    assert status != 0 and "hidden" not in output
    for problem in "pool_sice sometimes hba.conf:2 missing.conf missing.crt userlist.txt:2".split():
        assert problem in output


def test_check_finds_a_key_that_does_not_fit_its_certificate(new_pooler, client_tls, authority):
    pooler = new_pooler(**{**client_tls, "client_tls_key_file": authority.issue().key})
    status, output = pooler.run("--check", "pgbouncer.ini")
    assert status != 0 and "key" in output
