"""Real drivers and load generators, in transaction mode, over TLS and with SCRAM on both sides.

Each driver runs the same small application on two connections that share one server. The writer
inserts 1 to 10, each in a transaction, and after each the reader gives the sum so far. Then the
writer gives the SQLSTATE of a duplicate, and 11 is added, by COPY where the driver has it.
"""

import asyncio
import io
import os
import re
from pathlib import Path

import asyncpg
import psycopg
import psycopg2
import pytest

from harness.system import ROOT, run

DRIVERS = Path(__file__).parent / "drivers"
INSERT = "insert into t values (%s)"
SUM = "select sum(n) from t where n <= %s"


@pytest.fixture
def pooler(cistern, pg, client_tls):
    return cistern(
        **{**client_tls, "client_tls_sslmode": "require"},
        auth_type="scram-sha-256",
        passwords={"by_scram": pg.value("select passwd from pg_shadow where usename = 'by_scram'")},
        default_pool_size=1,
    )


@pytest.fixture
def url(pooler, authority):
    trust = f"sslmode=verify-full&sslrootcert={authority.cert}"
    return f"postgresql://by_scram:sesame@localhost:{pooler.port}/app?{trust}"


def with_psql(url, pg):
    script = "\\set VERBOSITY sqlstate\n"
    for n in range(1, 11):
        script += f"begin; {INSERT % n}; commit;\n\\connect\n{SUM % n};\n"
    script += f"{INSERT % 1};\n\\echo :SQLSTATE\ncopy t from stdin;\n11\n\\.\n"
    return pg.run("psql", "-XAtq", url, input=script).split()


def with_psycopg2(url, pg):
    writer, reader = psycopg2.connect(url), psycopg2.connect(url)
    for n in range(1, 11):
        with writer, writer.cursor() as cursor:
            cursor.execute(INSERT, [n])
        with reader, reader.cursor("on_the_server") as cursor:
            cursor.execute(SUM, [n])
            yield cursor.fetchone()[0]
    with pytest.raises(psycopg2.Error) as failure, writer:
        writer.cursor().execute(INSERT, [1])
    yield failure.value.pgcode
    with writer:
        writer.cursor().copy_from(io.StringIO("11\n"), "t")
    writer.close()
    reader.close()


def with_psycopg3(url, pg):
    with psycopg.connect(url) as writer, psycopg.connect(url, autocommit=True) as reader:
        for n in range(1, 11):  # The driver prepares a statement from its fifth use.
            with writer.pipeline():
                writer.execute(INSERT, [n])
                writer.commit()
            yield reader.execute(SUM, [n]).fetchone()[0]
        with pytest.raises(psycopg.Error) as failure:
            writer.execute(INSERT, [1])
        yield failure.value.sqlstate
        writer.rollback()
        with writer.cursor().copy("copy t from stdin") as copy:
            copy.write_row([11])


def with_asyncpg(url, pg):
    async def application():
        writer, reader = await asyncpg.connect(url), await asyncpg.connect(url)
        results = []
        for n in range(1, 11):
            async with writer.transaction():
                await writer.executemany(INSERT % "$1", [(n,)])
            results.append(await reader.fetchval(SUM % "$1", n))
        with pytest.raises(asyncpg.PostgresError) as failure:
            await writer.execute(INSERT % "$1", 1)
        await writer.copy_records_to_table("t", records=[(11,)])
        await writer.close()
        await reader.close()
        return [*results, failure.value.sqlstate]

    return asyncio.run(application())


def with_jdbc(url, pg):
    url = url.replace("by_scram:sesame@", "") + "&user=by_scram&password=sesame"
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar"]
    return run([*java, DRIVERS / "JdbcClient.java", f"jdbc:{url}"]).split()


def with_node_postgres(url, pg):
    modules = {"NODE_PATH": str(ROOT / "build/unpacked/usr/share/nodejs")}
    # Node.js 18 tries only the first address of localhost, which may be ::1.
    command = ["node", "--dns-result-order=ipv4first", DRIVERS / "node_client.js", url]
    return run(command, env={**os.environ, **modules}).split()


def with_pgx(url, pg):
    debian = {"GOPATH": "/usr/share/gocode", "GO111MODULE": "off", "CGO_ENABLED": "0"}
    debian["GOCACHE"] = str(ROOT / "build/go-cache")
    return run(["go", "run", DRIVERS / "pgx_client.go", url], env={**os.environ, **debian}).split()


PYTHON_DRIVERS = [with_psycopg2, with_psycopg3, with_asyncpg]


@pytest.mark.timeout(600)  # On a new machine, Go first compiles its standard library.
@pytest.mark.parametrize(
    "application", [with_psql, *PYTHON_DRIVERS, with_jdbc, with_node_postgres, with_pgx]
)
def test_the_application_works(url, pg, direct, application):
    owner = direct()
    owner.query("create table t (n int primary key); grant all on t to by_scram")
    sums = [str(n * (n + 1) // 2) for n in range(1, 11)]
    assert [str(result) for result in application(url, pg)] == [*sums, "23505"]
    assert owner.value("select count(*) from t") == "11"


@pytest.mark.threaded
@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_pgbench_keeps_its_books(pooler, url, pg, direct, mode):
    pooler.admin("SET default_pool_size = 3")
    pg.run("pgbench", "--initialize", "--init-steps=dtp", url)
    direct().query(
        "insert into pgbench_branches values (1, 0);"
        "insert into pgbench_tellers select n, 1, 0 from generate_series(1, 10) n"
    )
    # pgbench blocks its thread while it prepares, so each client has a thread of its own.
    assert "processed: 200/200" in pg.run("pgbench", "-M", mode, "-c8", "-j8", "-t25", url)
    balance = direct().value("select sum(tbalance) from pgbench_tellers")
    history = direct().query("select count(*), sum(delta) from pgbench_history")
    assert history.rows == [("200", balance)]


def test_sysbench(pooler):
    pooler.admin("SET default_pool_size = 2")
    command = ["sysbench", "oltp_read_write", "--db-driver=pgsql", "--table-size=1000"]
    command += [f"--pgsql-host={pooler.host}", f"--pgsql-port={pooler.port}", "--pgsql-db=app"]
    command += ["--pgsql-user=by_scram", "--pgsql-password=sesame", "--rand-type=uniform"]
    run([*command, "prepare"])
    report = run([*command, "--threads=4", "--events=40", "--time=0", "run"])
    assert re.search(r"transactions: +40 ", report) and re.search(r"reconnects: +0 ", report)
