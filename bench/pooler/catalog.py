"""What it costs to know a database's code: for writes, and where the catalog is large."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.pooler.experiments import Sample, Turn
from bench.pooler.pgbench import PASSWORD, USER, Load
from bench.pooler.stage import Contender, Stage
from harness.client import Client
from harness.pooler import Pooler
from harness.system import wait_until

# pgbench's own tables have one branch, for which 20 servers would only queue.
BANK = """
drop schema if exists bank cascade; create schema bank;
create table bank.branches (id int primary key, balance int);
create table bank.tellers (like bank.branches including all);
create table bank.accounts (like bank.branches including all, filler char(84) default '');
create table bank.history (teller int, branch int, account int, delta int, made timestamp);
insert into bank.branches select generate_series(1, 100), 0;
insert into bank.tellers select generate_series(1, 1000), 0;
insert into bank.accounts select generate_series(1, 100000), 0;
analyze bank.branches, bank.tellers, bank.accounts;
"""
AUDIT = """
create table bank.audit (who name, account int, old_balance int, new_balance int);
create function bank.record() returns trigger language plpgsql as $$ begin
    insert into bank.audit values (current_user, new.id, old.balance, new.balance);
    return new; end $$;
create trigger record after update on bank.accounts for each row execute function bank.record();
"""
TRANSFER = r"""
\set account random(1, 100000)
\set branch random(1, 100)
\set teller random(1, 1000)
\set delta random(-5000, 5000)
begin;
update bank.accounts set balance = balance + :delta where id = :account;
select balance from bank.accounts where id = :account;
update bank.tellers set balance = balance + :delta where id = :teller;
update bank.branches set balance = balance + :delta where id = :branch;
insert into bank.history values (:teller, :branch, :account, :delta, current_timestamp);
end;
"""
TPC_B = Load(64, [(TRANSFER, 1)])

DATABASE = "tenants"
TABLES, FUNCTIONS = 20, 4  # In each schema.
QUERY_INTERVAL = 0.005
WATCHED_SECONDS = 20  # For each second of a slice: the costlier look is taken far less often.


def _schema_sql(number: int) -> str:
    statements = [f"create schema s{number}", f"set search_path = s{number}"]
    statements += [f"create table t{n} (id int, owner int)" for n in range(TABLES)]
    statements += [
        f"""create function f{number}_{n}(wanted int) returns int8 language plpgsql as $$ begin
            update t{n} set owner = {number} where id = wanted;
            return (select count(*) from t{n + 1} where owner = wanted); end $$"""
        for n in range(FUNCTIONS)
    ]
    return ";".join(statements)


def _peak_memory(pooler: Pooler) -> int:
    status = Path(f"/proc/{pooler.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


@dataclass(frozen=True)
class LargeCatalog:
    """Each slice has a new pooler read the catalog while a client works, and then watch it."""

    schemas: int

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        stage.server.sql(f"create database {DATABASE}")
        try:
            with stage.server.connect(DATABASE) as connection:
                for number in range(self.schemas):
                    connection.execute(_schema_sql(number))
                connection.execute("vacuum analyze")
                builder = connection.info.backend_pid
            # The server's CPU time is that of its present processes.
            wait_until(lambda: not Path(f"/proc/{builder}").exists())
            yield lambda: self._slice(stage, contender)
        finally:
            stage.server.sql(f"drop database {DATABASE} with (force)")

    def _slice(self, stage: Stage, contender: Contender) -> Sample:
        with stage.running(contender, {}, stage.spare_core, dbname=DATABASE) as pooler:
            pooler.admin("SHOW VERSION")
            before, cpu, start = pooler.memory(), stage.server_cpu_seconds(), time.monotonic()
            sample = self._load(pooler, pooler.client("postgres", USER, PASSWORD))
            sample["load"] = time.monotonic() - start
            sample["load cpu"] = stage.server_cpu_seconds() - cpu + pooler.cpu_seconds()
            sample["catalog memory"] = _peak_memory(pooler) - before
            seconds, cpu = WATCHED_SECONDS * stage.seconds, stage.server_cpu_seconds()
            time.sleep(seconds)
            sample["watching"] = (stage.server_cpu_seconds() - cpu) / seconds
        return sample

    def _load(self, pooler: Pooler, client: Client) -> Sample:
        latencies: list[float] = []
        while not latencies or not pooler.show("CATALOGS", state="current"):
            start = time.monotonic()
            client.query("select id from s0.t0")
            latencies.append(time.monotonic() - start)
            time.sleep(QUERY_INTERVAL)
        return {"p99": sorted(latencies)[len(latencies) * 99 // 100]}
