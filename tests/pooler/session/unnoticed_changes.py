"""Replaces code behind the pooler's back, runs it at once, and looks for its state as others.

Whether the pooler has noticed a change by then makes no difference to what must hold. The client
that runs the code may lose its state, so its replies are not compared.
"""

import random

import random_code
from harness import messages as m
from harness.client import Client
from harness.pooler import Pooler
from random_programs import SCHEMA

CHANGES = 8  # In each round.
ACTIONS = [
    *random_code.ACTIONS,
    "execute 'declare held cursor with hold for select 1'",
    "set session authorization pg_monitor",
]
HARMLESS = "; ".join(
    [
        *(
            f"create or replace function {name}(given text) returns text"
            " language plpgsql as 'begin return given; end'"
            for name in random_code.FUNCTIONS
        ),
        "create or replace view public.window as select text '' as r",
        "drop trigger if exists hook on public.events",
    ]
)
TRACES = [
    "select current_user, session_user",
    *(
        f"select coalesce(current_setting('{name}', true), '')"
        for name in ["app.tenant", "app.other", "work_mem", "search_path", "TimeZone"]
    ),
    "select to_regclass('scratch')",
    "select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()",
    "select count(*) from pg_cursors where is_holdable",
    "select count(*) from pg_listening_channels()",
    "select lastval()",
    "select currval('public.counter')",
]
# What another client does first. It reaches none of the code.
OPENINGS = [None, None, "select a from public.shaped", "insert into public.log values (1)"]


def send(chance, client, sql):
    """In one of the ways that a transaction can be sent. Returns its rows and its error."""
    way = chance.choice(["simple", "extended", "block"])
    if way == "block":
        client.query("begin")
    reply = client.ask(m.extended(sql) + m.SYNC if way == "extended" else m.query(sql))
    if way == "block":
        client.ask(m.query(chance.choice(["commit", "commit", "rollback"])))
    return reply.rows, reply.error and reply.error.sqlstate


class UnnoticedChanges:
    def __init__(self, server, cleanup, **settings):
        server.sql("drop database if exists changing with (force)")
        server.sql("create database changing")
        self._admin = cleanup.enter_context(Client((server.host, server.port), timeout=20))
        self._admin.login("postgres", "changing")
        self._admin.query(f"{SCHEMA} {HARMLESS}")
        self._clean = self._traces()
        self._settings = {"pool_mode": "transaction", "default_pool_size": 1, **settings}
        self._databases = {"changing": {"host": server.host, "port": server.port}}
        self.stateful = 0  # How many of the calls leave state on a direct connection.

    def _traces(self):
        replies = {sql: self._admin.ask(m.query(sql)) for sql in TRACES}
        return {sql: (it.rows, it.error and it.error.sqlstate) for sql, it in replies.items()}

    def play_round(self, seed):
        """Raises AssertionError, with all that was sent, if a client finds another's state."""
        chance = random.Random(seed)
        self._admin.query(HARMLESS)
        history = []
        # A new pooler reads the catalog at once, where a running one would take a second.
        with Pooler(self._settings, self._databases) as pooler, pooler.client("changing") as other:
            pooler.wait_for("CATALOGS", state="current")
            for step in range(CHANGES):
                make = random_code.change if step else random_code.all_code
                change, call = make(chance, ACTIONS), chance.choice(random_code.CALLS)
                history += [change, call]
                self._admin.query(change)
                with pooler.client("changing") as owner:
                    send(chance, owner, call)
                    if chance.random() < 0.5:
                        owner.close()
                    self._look(chance, other, f"seed {seed}:\n" + "\n".join(history))
                self._admin.ask(m.query(call))
                self.stateful += self._traces() != self._clean
                self._admin.query("discard all")

    def _look(self, chance, client, story):
        if opening := chance.choice(OPENINGS):
            client.query(opening)
        for sql in chance.sample(TRACES, len(TRACES)):
            found = send(chance, client, sql)
            assert found == self._clean[sql], f"{story}\nthen another's {sql} gave {found}"
