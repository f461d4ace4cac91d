"""The set-up that PgBouncer's tutorials give, with Cistern in its place."""

import os

import pytest

from harness.client import scram_secret
from harness.system import run

INI = """\
[databases]
* = host=localhost port={server_port}
[pgbouncer]
listen_addr = localhost
listen_port = {port}
pool_mode = transaction
max_client_conn = 5000
auth_type = md5
auth_file = userlist.txt
admin_users = postgres
unix_socket_dir = {dir}
io_backend = {io_backend}
"""


def test_a_thousand_clients_work_on_a_server_that_takes_a_hundred(new_postgres, new_pooler):
    server = new_postgres({"max_connections": 100})
    # With the usual 4096 rounds, pgbench would spend seconds on its side of the logins.
    server.sql(f"alter role postgres password '{scram_secret('sesame', rounds=16)}'")
    secret = server.value("select passwd from pg_shadow")
    server.write_file("data/pg_hba.conf", "host all all all scram-sha-256\n")
    server.restart()
    pooler = new_pooler(passwords={"postgres": secret})
    values = {**pooler.settings, "port": pooler.port, "dir": pooler.dir}
    pooler.write_file("pgbouncer.ini", INI.format(server_port=server.port, **values))
    pooler.start()

    def pgbench(port):
        command = [server.bin_dir / "pgbench", "-h", server.host, "-p", port, "-U", "postgres"]
        command += ["-n", "-c", 1000, "-j", 4, "-t", 3, "-f", "-", "postgres"]
        return run(command, input="select 1", env={**os.environ, "PGPASSWORD": "sesame"})

    assert "processed: 3000/3000" in pgbench(pooler.port)
    with pytest.raises(RuntimeError, match="too many clients"):
        pgbench(server.port)
