"""Plays a script of several clients on direct connections and through a pool of one."""

from harness.messages import query

SCHEMAS = [f"s{number}" for number in range(1, 7)]
CLEAR = f"""
drop schema if exists public, {", ".join(SCHEMAS)} cascade;
create schema public; grant all on schema public to public;
"""
BYSTANDERS_TABLE = "create table other (id serial); grant all on other, other_id_seq to public;"


def plpgsql(head, body):
    creation = f"create function {head} language plpgsql as $f${body}$f$"
    return f"set check_function_bodies = off; {creation};"


def by(client, *requests):
    """Steps of one client, each SQL or bytes. It connects at its first."""
    return [(client, request) for request in requests]


def _play(connect, steps, bystander):
    clients, answers = {}, []
    for name, request in steps:
        if name not in clients:
            clients[name] = connect()
        reply = clients[name].ask(query(request) if isinstance(request, str) else request)
        answers.append((name, request, reply.rows, reply.error and reply.error.sqlstate))
        if bystander and reply.status == "I":
            bystander.query("insert into other default values")
    for client in clients.values():
        client.close()
    return answers


def compare(
    cistern, direct, setup, steps, user="postgres", busy=True, catalog="current", options="", **more
):
    """If `busy`, another client writes between any two transactions. Returns the pooler."""
    startup = {"options": options} if options else {}
    admin = direct()
    try:
        admin.query(CLEAR + BYSTANDERS_TABLE + setup)
        expected = _play(lambda: direct(user, **startup), steps, None)
        admin.query(CLEAR + BYSTANDERS_TABLE + setup)
        pooler = cistern(default_pool_size=1, **more)
        bystander = pooler.client(user=user)
        pooler.wait_for("CATALOGS", state=catalog)
        answers = _play(lambda: pooler.client(user=user, **startup), steps, busy and bystander)
        for ours, theirs in zip(answers, expected):
            assert ours == theirs, f"{ours} through the pooler, but {theirs[2:]} directly"
        return pooler
    finally:
        admin.query(CLEAR)
