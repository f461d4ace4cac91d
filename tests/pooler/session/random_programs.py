"""Random requests that use every kind of session state, in every way that SQL can be sent.

They never wait for a lock. "Checking it" in docs/guides/session-state.md has what they leave out.
"""

from harness import messages as m
from harness.messages import SYNC
from random_code import CALLS

SCHEMA = """
create schema one; create table one.item as select 'one' as origin;
create schema two; create table two.item as select 'two' as origin;
create table public.item as select 'public' as origin;
create table public.log (n int);
create table public.shaped as select 1 as a;
create table public.events (n int);
create view public.window as select text '' as r;
create sequence public.counter;
create function public.run(q text) returns void language plpgsql as 'begin execute q; end';
create function public.last() returns int8 language plpgsql as 'begin return lastval(); end';
create function public.get(k text) returns text language plpgsql
    as 'begin return current_setting(k, true); end';
create function public.forget() returns void language plpgsql
    as 'begin reset work_mem; end';
grant all on schema public, one, two to public;
grant all on all tables in schema public, one, two to public;
grant all on public.counter to public;
"""
STARTUPS = [
    {},
    {"application_name": "it's a \\ name", "TimeZone": "Asia/Kathmandu"},
    {"options": "-c search_path=two -c app.tenant=startup --work-mem=9MB"},
    {"DateStyle": "German", "client_encoding": "LATIN1", "options": "-c role=pg_monitor"},
]
VALUES = {
    "search_path": ["one", "two", "public"],
    "work_mem": ["1MB", "7168"],
    "TimeZone": ["UTC", "Europe/Paris"],
    "DateStyle": ["SQL, DMY", "ISO"],
    "application_name": ["a", "b''c"],
    "statement_timeout": ["1h", "0"],
    "standard_conforming_strings": ["on", "off"],
    "client_encoding": ["UTF8", "LATIN1"],
    "app.tenant": ["1", "", "x y"],
    "app.other": ["2", "é"],
    "role": ["pg_monitor", "pg_read_all_data", "none"],
}
SPELLINGS = [
    "set time zone 'Asia/Tokyo'",
    "set time zone -7",
    "set schema 'one'",
    "set names 'LATIN1'",
    "set role pg_monitor",
    "set role none",
    "set session authorization pg_read_all_data",
    "set session characteristics as transaction isolation level repeatable read",
    "set xml option document",
    'SET "work_mem" TO 2048',
    "set work_mem = 'nonsense'",
    "set no_such_setting = 1",
    "update pg_settings set setting = '3000' where name = 'work_mem'",
]
RESETS = ["reset all", "reset role", "reset time zone", "set time zone local"]
SHOW = "select current_user, session_user, " + ", ".join(
    f"coalesce(current_setting('{name}', true), '')"
    for name in [*VALUES, "xmloption", "default_transaction_isolation"]
)
BODIES = ["select 1", "select 2, 3", "select origin from item", "insert into public.log values (1)"]
BODIES += ["select set_config('app.tenant', 'prepared', false)", SHOW, CALLS[2]]
NAMES = ["a", "b", "c"]
CHANNELS = ["news", '"Odd name"']
MAY_PIN = [
    "create temp table scratch as select 1 as n",
    "select 2 as n into temporary scratch",
    "create temp table brief (n int) on commit drop",
    "create function pg_temp.f() returns int language sql as 'select 1'",
    "select pg_try_advisory_lock(1)",
    "select pg_catalog.pg_try_advisory_lock_shared(2)",
    "declare held cursor with hold for select generate_series(1, 9)",
]
USES_PIN = [
    "select to_regclass('pg_temp.scratch') is null, to_regproc('pg_temp.f') is null",
    "drop table if exists pg_temp.scratch",
    "discard temp",
    "select pg_advisory_unlock(1)",
    "select pg_advisory_unlock_all()",
    "select pg_try_advisory_xact_lock(1), pg_try_advisory_xact_lock(2)",
    "fetch 2 from held",
    "close held",
    "close all",
]
TRANSACTIONS = ["begin", "begin", "commit", "commit", "rollback", "commit and chain"]
TRANSACTIONS += ["savepoint s", "rollback to s", "release s", "select 1/0"]
READ_ONLY = ["begin read only"] * 3 + ["start transaction isolation level read committed read only"]
READ_ONLY += ["set transaction read write", "set local app.tenant = 'local'", "commit", "rollback"]
READS = ["select origin from item", "select count(*) from public.log", "table public.shaped"]
READS += ["select coalesce(current_setting('app.tenant', true), ''), current_user"]
READS += ["table public.window"]
READS += ["select date '2001-02-03', timestamptz 'epoch', 'é'", "select pg_is_in_recovery()"]


class Program:
    """One client's requests. Each is its bytes and the number of ReadyForQuery that answer it."""

    def __init__(self, random, new_setting, reads_much=False):
        """No session has heard of `new_setting`, a custom one."""
        self.random = random
        self._new_setting = new_setting
        self.pick = random.choice
        self.startup = random.randrange(len(STARTUPS))
        # A program dwells on a few features, so that its requests meet.
        topics = [self._setting, self._statement, self._channel, self._pin, self._data]
        self._topics = [*random.sample([*topics, self._code], 2), self._transaction]
        self._topics += [self._reading] * reads_much
        self._reads_much = reads_much
        self._uses_statements = self._statement in self._topics

    def request(self, alone, is_free):
        """`alone` says that no client is in a transaction, so DDL cannot wait. `is_free` says that
        this one may take any server.
        """
        if is_free and self.random.random() < 0.1:
            return self._of_new_setting()
        if alone and self._uses_statements and self.random.random() < 0.05:
            change = self.pick(["add if not exists b int default 2", "drop if exists b"])
            return m.query(f"alter table public.shaped {change}"), 1
        count = self.pick([1, 1, 1, 2, 3])
        return b"".join(self._batch() for _ in range(count)), count

    def inspection(self):
        """Shows all that the session holds."""
        sql = f"{SHOW}; select c from pg_listening_channels() c order by 1"
        if self._uses_statements:
            sql += "; select name from pg_prepared_statements order by 1"
        return m.query(sql), 1

    def _of_new_setting(self):
        name = self._new_setting
        changes = [f"set {name} = 1", f"reset {name}", f"select set_config('{name}', '2', true)"]
        reads = [f"show {name}", *[f"select current_setting('{name}', true)"] * 3]
        sql = self.pick([*changes, *reads, *[f"select public.get('{name}')"] * 2])
        steps = self.pick([[sql], [sql], ["begin", "set local work_mem = 99", sql, "commit"]])
        send = self.pick([m.query, lambda step: m.extended(step) + SYNC])
        return b"".join(map(send, steps)), len(steps)

    def _batch(self):
        if self._reads_much and self.random.random() < 0.6:
            sql = self._reading()
            return self.pick([m.query(sql), m.extended(sql) + SYNC])
        roll = self.random.random()
        if roll < 0.03:
            table = self.pick(["log", "events"])
            return m.query(f"copy public.{table} from stdin") + self._copy_data()
        if roll < 0.06:
            return self.pick([m.query("discard all"), m.extended("discard all") + SYNC])
        if roll < 0.09:
            sql = "select public.forget()"
            return self.pick([m.query(sql), m.extended(sql) + self._extended() + SYNC])
        if roll < 0.55:
            return m.query("; ".join(self._dressed() for _ in range(self.pick([1, 1, 2, 3]))))
        return b"".join(self._extended() for _ in range(self.pick([1, 1, 2, 4]))) + SYNC

    def _copy_data(self):
        rows = m.copy_data(self.pick([b"1\n2\n", b"wrong\n"]))
        return rows + self.pick([m.COPY_DONE, m.COPY_DONE, m.copy_fail("no")])

    def _extended(self):
        roll = self.random.random()
        if self._uses_statements and roll < 0.6:
            return self._statement_message() + self.pick([b"", b"", m.FLUSH])
        if 0.6 < roll < 0.65:
            return m.call()  # Whatever the unnamed statement is by now.
        if roll > 0.9:
            name = self.pick(list(VALUES))
            return m.extended("select set_config($1, $2, false)", name, self.pick(VALUES[name]))
        if roll > 0.87:
            return m.extended("discard all")
        sql = self._dressed()
        if roll > 0.75:
            return m.close_statement("once") + m.parse(sql, "once") + m.call("once")
        return m.extended(sql)

    def _statement_message(self):
        name = self.pick(NAMES)
        return self.pick(
            [
                m.parse(self.pick([*BODIES, "selec"]), name),
                m.parse(self.pick(BODIES), name) + m.describe_statement(name),
                m.call(name),
                m.bind(name, portal="p") + m.execute("p", 1) + m.close_portal("p"),
                m.close_statement(name),
                m.parse(self.pick(BODIES)),
                m.parse("select $1::int + 1", "sum") + m.call("sum", 1),
                m.call("sum", 2),
                m.close_statement("all") + m.parse("table public.shaped", "all") + m.call("all"),
                m.call("all"),
                m.parse(self.pick(BODIES)) + m.describe_statement(),
            ]
        )

    def _dressed(self):
        sql = self.pick(self._topics)()
        roll = self.random.random()
        if roll < 0.1:
            return f"/* set /* a.b */ = ' */ -- listen \"\n{sql} -- ;\n"
        if roll < 0.25 and self._fits_a_block(sql):
            if sql.startswith("select"):
                sql = "perform" + sql.removeprefix("select")
            elif roll < 0.17:
                sql = f"execute $sql${sql}$sql$"
            undo = self.pick(["", "", "perform 1/0; exception when division_by_zero then null;"])
            return f"do $$ begin {sql}; {undo} end $$"
        return sql

    def _fits_a_block(self, sql):
        """Whether PL/pgSQL takes it as a statement."""
        if sql.startswith(("fetch", "close", "declare", "copy", "execute", "table")):
            return False
        return sql not in TRANSACTIONS + READ_ONLY and " into temporary" not in sql

    def _transaction(self):
        return self.pick(TRANSACTIONS)

    def _reading(self):
        return self.pick(self.pick([READS, READS, READS, READ_ONLY]))

    def _setting(self):
        name = self.pick(list(VALUES))
        value = self.pick(VALUES[name])
        return self.pick(
            [
                f"set {name} = '{value}'",
                f"SET SESSION {name} TO '{value}'",
                f"set local {name} = '{value}'",
                f"select set_config('{name}', '{value}', {self.pick(['false', 'true'])})",
                f"reset {name}",
                f"set {name} to default",
                self.pick(SPELLINGS),
                self.pick([*RESETS, "reset session authorization"]),
                SHOW,
                "select origin from item",
            ]
        )

    def _statement(self):
        name = self.pick(NAMES)
        choices = [f"prepare {name} as {self.pick(BODIES)}"] * 3
        choices += [f"deallocate {name}", f"DEALLOCATE PREPARE {name.upper()}", "deallocate all"]
        choices += [f"execute {name}"] * 3
        choices += ["select name from pg_prepared_statements order by 1"]
        return self.pick(choices)

    def _channel(self):
        channel = self.pick(CHANNELS)
        payload = self.random.randrange(1000)
        return self.pick(
            [
                f"listen {channel}",
                f"listen {channel}",
                f"unlisten {self.pick([channel, '*'])}",
                f"notify {channel}, '{payload}'",
                f"select pg_notify('news', chr(233) || {payload})",
                "select count(*) from pg_listening_channels()",
            ]
        )

    def _pin(self):
        return self.pick(self.pick([MAY_PIN, USES_PIN]))

    def _code(self):
        return self.pick([*CALLS, SHOW])

    def _data(self):
        return self.pick(
            [
                "select nextval('public.counter')",
                "select nextval('public.counter'), currval('public.counter'), lastval()",
                self.pick(["select lastval()", "select currval('public.counter')"]),
                "select public.last()",
                "insert into public.log values (1)",
                "select count(*) from public.log",
                "copy (select origin from item) to stdout",
            ]
        )
