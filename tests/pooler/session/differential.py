"""Runs random programs on direct connections and through a pool of 3, and compares the replies.

    PYTHONPATH=tests /usr/bin/python3 tests/pooler/session/differential.py --programs 100000

A round interleaves the programs of several clients, in a database whose functions, views and
triggers change as it goes. Its seed decides all that is sent. Every tenth round is followed by
one of unnoticed_changes.py.
"""

import argparse
import random
import re
import sys
from contextlib import ExitStack, contextmanager, nullcontext

import random_code
from harness import messages as m
from harness.client import Client
from harness.pooler import Pooler
from harness.replicas import catch_up, host_list, replicated
from harness.system import wait_until
from random_programs import SCHEMA, SHOW, STARTUPS, Program
from unnoticed_changes import UnnoticedChanges

CLIENTS = 5  # In each round.
REQUESTS = 25
POOL_SIZE = 3
PINNED = """select exists (select from pg_depend where refobjid = pg_my_temp_schema()
    and refclassid = 'pg_namespace'::regclass) or exists (select from pg_cursors where is_holdable)
    or exists (select from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())"""
FRESH_TABLES = """truncate public.log, public.events; alter table public.shaped drop if exists b;
    select setval('public.counter', 1)"""
CROWD = "begin; set app.tenant = 'crowd'; select nextval('public.crowd')"
# Once the pooler lists this setting, it has read what was changed with it.
STAMP = """; create or replace function public.stamp() returns text
    language sql as $$ select set_config('stamp.n{}', '', false) $$ """


class Difference(AssertionError):
    pass


class Connection(Client):
    """Keeps of each reply what must be the same on both sides."""

    def __init__(self, address, database, startup):
        super().__init__(address, timeout=20)
        self.notifications = []
        self.status = b"I"
        self.login("postgres", database, parameters=STARTUPS[startup])

    def transcript(self, readies):
        lines = []
        while readies:
            kind, body = message = self.receive()
            if kind == "A":
                self.notifications.append(body[4:])
            elif kind in "EN":
                lines.append((kind, message.fields()["C"]))
            elif kind == "T":
                lines.append((kind, message.columns()))
            elif kind != "S":
                lines.append((kind, body))
                if kind == "Z":
                    self.status = body
                    readies -= 1
        return lines

    def exchange(self, request, readies=1):
        self.send(request)
        return self.transcript(readies)

    def by_channel(self):
        return sorted(self.notifications, key=lambda body: body.split(b"\0")[0])


class Actor:
    """One program, with its connection on each side."""

    def __init__(self, program, direct, pooled):
        self.program = program
        self.direct = direct
        self.pooled = pooled
        self.pinned = False

    @property
    def holds_server(self):
        return self.direct.status != b"I" or self.pinned

    def play(self, request, readies, obstacle):
        with obstacle:
            self.pooled.send(request)
        expected = self.direct.exchange(request, readies)
        compare("replies", expected, self.pooled.transcript(readies))
        compare("parameters", self.direct.parameters, self.pooled.parameters)
        if self.direct.status == b"I":
            aside = m.parse(PINNED, "aside") + m.call("aside") + m.close_statement("aside")
            self.pinned = ("D", b"\0\1\0\0\0\1t") in self.direct.exchange(aside + m.SYNC)

    def collect_notifications(self):
        """The pooled client must get them without asking."""
        if self.direct.status != b"I":
            return
        self.direct.exchange(m.SYNC)
        while len(self.pooled.notifications) < len(self.direct.notifications):
            kind, body = self.pooled.receive()
            compare("a message to an idle client", "A", kind)
            self.pooled.notifications.append(body[4:])
        compare("notifications", self.direct.by_channel(), self.pooled.by_channel())


def compare(what, direct, pooled):
    if direct != pooled:
        raise Difference(f"{what} differ\n  direct: {direct}\n  pooled: {pooled}")


def legible(request):
    """Each message's type and the text in it."""
    parts = []
    while request:
        end = 1 + int.from_bytes(request[1:5])
        text = b" ".join(re.findall(rb"[ -~]+", request[5:end])).decode()
        parts.append(f"{request[:1].decode()}({text.replace(SHOW, 'SHOW')})")
        request = request[end:]
    return " ".join(parts)


class Stage:
    """Two like databases: `direct` is the oracle, and `pooled` stands behind the pooler."""

    def __init__(self, server, cleanup, standbys=(), **settings):
        self._routes_reads = bool(standbys)
        self._server = server
        self._cleanup = cleanup
        self._janitors = []
        self._spare = [[] for _ in STARTUPS]  # Direct connections, which are slow to open.
        for name in ("direct", "pooled"):
            server.sql(f"drop database if exists {name} with (force)")
            server.sql(f"create database {name}")
            self._janitors.append(self._connect((server.host, server.port), name, 0))
            self._janitors[-1].query(f"{SCHEMA} create sequence public.crowd")
        settings = {
            "pool_mode": "transaction",
            "default_pool_size": POOL_SIZE,
            "max_prepared_statements": 3,
            "server_round_robin": 1,  # So that clients keep changing servers.
            "workers": 2,
            "query_wait_notify": 0,
            "log_connections": 0,
            "log_disconnections": 0,
            **settings,
        }
        entry = {"host": server.host, "port": server.port}
        if standbys:
            catch_up(server, *standbys)
            entry = host_list([server, *standbys], "primary", dbname="pooled", read_from="standbys")
            settings["host_check_timeout"] = 30
        self.pooler = cleanup.enter_context(Pooler(settings, {"pooled": entry}))
        self._migrator = self._connect(self.pooler.address, "pooled", 0)
        self._crowd = [self._connect(self.pooler.address, "pooled", 0) for _ in range(POOL_SIZE)]
        self._stamps = 0
        self.waits = 0  # How often a program has been seen to wait for a server.

    def _connect(self, *arguments):
        return self._cleanup.enter_context(Connection(*arguments))

    def _actor(self, program):
        spare = self._spare[program.startup]
        address = (self._server.host, self._server.port)
        direct = spare.pop() if spare else self._connect(address, "direct", program.startup)
        pooled = Connection(self.pooler.address, "pooled", program.startup)
        compare("parameters at login", direct.parameters, pooled.parameters)
        return Actor(program, direct, pooled)

    def play_round(self, seed):
        """Raises Difference, with all that was sent, if the sides disagree."""
        chance = random.Random(seed)
        for janitor in self._janitors:
            janitor.query(FRESH_TABLES)
        history = []
        self._migrate(random_code.all_code(chance), history)
        programs = [Program(chance, f"app.n{seed}", self._routes_reads) for _ in range(CLIENTS)]
        actors = [self._actor(program) for program in programs]
        try:
            self._interleave(actors, chance, history)
        except (Difference, OSError) as error:
            names = {None: "DDL", **{actor: number for number, actor in enumerate(actors)}}
            sent = "\n".join(f"  {names[who]}: {legible(what)}" for who, what in history)
            startups = [actor.program.startup for actor in actors]
            raise Difference(f"seed {seed}, startups {startups}:\n{sent}\n{error}") from None
        finally:
            for actor in actors:
                actor.pooled.close()
                actor.direct.exchange(m.query("rollback") + m.query("discard all"), 2)
                actor.direct.notifications.clear()
                self._spare[actor.program.startup].append(actor.direct)
            self._await_cleanup(actors)

    def _migrate(self, sql, history, behind_its_back=False):
        history.append((None, m.query(sql)))
        self._janitors[0].query(sql)
        if not behind_its_back:
            self._migrator.query(sql)
            return
        self._stamps += 1
        self._janitors[1].query(sql + STAMP.format(self._stamps))
        self.pooler.wait_for("STATEFUL", name="stamp", leaves=f"setting stamp.n{self._stamps}")

    def _waits(self, client):
        port = client.socket.getsockname()[1]
        return bool(self.pooler.show("CLIENTS", port=port, state="waiting"))

    @contextmanager
    def _crowded(self, actor):
        """Other clients hold every server that they can get, and leave their state on it."""
        for client in self._crowd:
            client.begin(CROWD)
            wait_until(lambda: self._waits(client) or not client.silent(0.002))
        yield
        wait_until(lambda: self._waits(actor.pooled) or not actor.pooled.silent(0.002))
        self.waits += self._waits(actor.pooled)
        for client in self._crowd:
            client.begin("commit")
        for client in self._crowd * 2:
            client.reply().checked()

    def _interleave(self, actors, chance, history):
        def play(actor, request):
            history.append((actor, request[0]))
            crowded = chance.random() < 0.15
            crowded &= not any(each.holds_server for each in actors if each is not actor)
            actor.play(*request, self._crowded(actor) if crowded else nullcontext())
            for each in actors:
                each.collect_notifications()

        for _ in range(REQUESTS):
            holders = [actor for actor in actors if actor.holds_server]
            # One server may be listening, and a client that has to wait would wait for ever.
            actor = chance.choice(holders if len(holders) >= POOL_SIZE - 1 else actors)
            alone = all(each.direct.status == b"I" for each in actors)
            if alone and chance.random() < 0.1:
                behind_its_back = chance.random() < 0.05 and not holders
                self._migrate(random_code.change(chance), history, behind_its_back)
            play(actor, actor.program.request(alone, not actor.holds_server))
        for actor in sorted(actors, key=lambda each: not each.holds_server):
            if actor.direct.status != b"I":
                play(actor, (m.query(chance.choice(["commit", "rollback"])), 1))
            play(actor, actor.program.inspection())
            if actor.holds_server:
                play(actor, (m.query("discard all"), 1))

    def _await_cleanup(self, actors):
        """After a difference, clients may have left locks that the next round would meet."""
        if any(actor.pooled.status != b"I" or actor.pinned for actor in actors):
            self._janitors[1].query("select pg_advisory_xact_lock(1), pg_advisory_xact_lock(2)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**9), help="of the first round; a new one"
    )
    parser.add_argument("--differences", type=int, default=1, help="stop after this many")
    parser.add_argument("--standbys", type=int, default=0, help="send reads to this many")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of the pooler"
    )
    options = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in options.set)
    programs = differences = 0
    print(f"seed {options.seed}", flush=True)
    with ExitStack() as cleanup:
        vacuum = {"autovacuum": True, "autovacuum_naptime": 5}
        server, *standbys = cleanup.enter_context(replicated(options.standbys, vacuum))
        stage = Stage(server, cleanup, standbys, **settings)
        unnoticed = UnnoticedChanges(server, cleanup, **settings)
        while programs < options.programs and differences < options.differences:
            try:
                stage.play_round(seed := options.seed + programs // CLIENTS)
                if seed % 10 == 0:
                    unnoticed.play_round(seed)
            except AssertionError as difference:
                print(difference, flush=True)
                differences += 1
            programs += CLIENTS
            if programs % 5000 == 0:
                print(f"{programs} programs so far", flush=True)
    print(f"{programs} programs, {stage.waits} waits, {differences} differences")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
