"""Replication connections, which get a server of their own."""

import pytest

from harness.system import wait_until


@pytest.mark.parametrize(
    "kind, shown", [("true", "physical"), ("Y", "physical"), ("database", "logical")]
)
def test_a_replication_client_keeps_one_server_that_ends_with_it(cistern, backends, kind, shown):
    pooler = cistern()
    client = pooler.client(replication=kind, application_name="standby")
    assert len(client.query("IDENTIFY_SYSTEM").rows[0]) == 4
    senders = backends("backend_type = 'walsender' and application_name = 'standby'")
    assert len(senders) == 1
    assert pooler.client().backend_pid() not in senders
    client.query("IDENTIFY_SYSTEM")
    assert pooler.show("CLIENTS", replication=shown) and pooler.show("SERVERS", replication=shown)
    client.close()
    wait_until(lambda: not backends("backend_type = 'walsender'"))


def test_a_replication_client_takes_the_place_of_an_idle_server_in_a_full_pool(cistern):
    pooler = cistern(default_pool_size=1)
    pooler.client().query("select 1")
    assert pooler.client(replication="database").query("IDENTIFY_SYSTEM").rows


def test_pg_basebackup(cistern, new_postgres, tmp_path):
    server = new_postgres()
    pooler = cistern(server=server, databases={"replication": {}})
    target = ["-h", pooler.host, "-p", pooler.port]
    server.run("pg_basebackup", *target, "--checkpoint=fast", "--no-sync", "-D", tmp_path / "copy")
    assert "successfully verified" in server.run("pg_verifybackup", tmp_path / "copy")


def test_pg_recvlogical(cistern, pg, direct):
    pooler, writer = cistern(), direct()
    slot = ["-d", pooler.dsn(), "--slot", "changes"]
    pg.run("pg_recvlogical", *slot, "--create-slot", "--plugin", "test_decoding")
    writer.query("create table t (word text); insert into t values ('streamed')")
    end = writer.value("select pg_current_wal_lsn()")
    changes = pg.run("pg_recvlogical", *slot, "--start", "--no-loop", "--endpos", end, "-f", "-")
    assert "table public.t: INSERT: word[text]:'streamed'" in changes
    wait_until(lambda: writer.value("select active from pg_replication_slots") == "f")
    pg.run("pg_recvlogical", *slot, "--drop-slot")
