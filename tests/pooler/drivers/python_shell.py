"""Obeys the commands that test_routed_drivers.py describes. Takes a driver and a URL."""

import asyncio
import sys

import asyncpg
import psycopg

READ = "select count(*) from t where n = %s"
WRITE = "insert into t values (%s)"


def with_psycopg(url):
    db = psycopg.connect(url, autocommit=True)

    def obey(command):
        if command == "read":
            return db.execute(READ, [1]).fetchone()[0]
        if command == "write":
            db.execute(WRITE, [1])
        elif command.startswith("begin"):
            db.autocommit, db.read_only = False, command != "begin"
        else:
            try:
                getattr(db, command)()
            finally:
                db.autocommit = True
        return "ok"

    return obey


def with_asyncpg(url):
    wait = asyncio.new_event_loop().run_until_complete
    db = wait(asyncpg.connect(url))
    transactions = []

    def obey(command):
        if command == "read":
            return wait(db.fetch(READ % "$1", 1))[0][0]
        if command == "write":
            wait(db.execute(WRITE % "$1", 1))
        elif command.startswith("begin"):
            transactions.append(db.transaction(readonly=command != "begin"))
            wait(transactions[-1].start())
        else:
            wait(getattr(transactions.pop(), command)())
        return "ok"

    return obey


obey = {"psycopg": with_psycopg, "asyncpg": with_asyncpg}[sys.argv[1]](sys.argv[2])
for line in sys.stdin:
    try:
        print(obey(line.strip()), flush=True)
    except (psycopg.Error, asyncpg.PostgresError) as error:
        print(error.sqlstate, flush=True)
