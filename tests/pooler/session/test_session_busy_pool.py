"""Applications that keep their state in functions and triggers, with more clients than servers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.system import ROOT, run

CLIENTS = 8
REQUESTS = 25
GRANT = """; grant all on all tables in schema public to alice;
    grant all on all sequences in schema public to alice"""


@pytest.fixture
def pooler(cistern):
    return cistern(default_pool_size=3, max_client_conn=200)


def side_by_side(work, count=CLIENTS):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def pins_so_far(pooler):
    rows = [list(row.values()) for row in pooler.show("PIN_COUNTS", database="app")]
    return {reason for _, reason, count in rows if count}


@pytest.mark.parametrize(("tenants", "requests"), [(CLIENTS, REQUESTS), (100, 7)])
def test_tenants_read_their_own_rows_and_share_the_servers(pooler, direct, tenants, requests):
    direct().query(
        """create table note as select n as tenant from generate_series(0, 99) n;
        create function set_tenant(id int) returns void language plpgsql
        as $$ begin perform set_config('app.tenant', id::text, false); end $$;
        create function tenant() returns int language plpgsql stable
        as $$ begin return current_setting('app.tenant'); end $$;
        alter table note enable row level security;
        create policy own on note using (tenant = tenant())"""
        + GRANT
    )

    def work(tenant):
        connection = pooler.connect(user="alice")
        connection.prepare_threshold = 2
        connection.execute("select set_tenant(%s)", [tenant])
        read = "select tenant, pg_backend_pid() from note"
        return [row for _ in range(requests) for row in connection.execute(read)]

    seen = side_by_side(work, tenants)
    for tenant, rows in enumerate(seen):
        assert [row[0] for row in rows] == [tenant] * requests
    assert len({pid for rows in seen for _, pid in rows}) <= 3
    assert pins_so_far(pooler) == set()


def test_an_audit_trigger_records_the_actor_that_a_function_chose(pooler, direct):
    admin = direct()
    admin.query(
        """create table account (owner text);
        create table audit (id serial, actor text, owner text);
        create procedure act_as(who text) language sql
        as $$ select set_config('audit.actor', who, false) $$;
        create function record() returns trigger language plpgsql as $$ begin
            insert into audit (actor, owner) values (current_setting('audit.actor'), new.owner);
            return new; end $$;
        create trigger record after insert on account for each row execute function record()"""
        + GRANT
    )

    def work(number):
        connection = pooler.connect(user="alice")
        connection.execute("call act_as(%s)", [f"user {number}"])
        for _ in range(REQUESTS):
            connection.execute("insert into account values (%s)", [f"user {number}"])

    side_by_side(work)
    recorded = admin.query("select actor = owner, count(*) from audit group by 1")
    assert recorded.rows == [("t", str(CLIENTS * REQUESTS))]


def test_a_job_that_a_function_has_locked_runs_once(pooler, direct):
    admin = direct()
    admin.query(
        """create table job as select generate_series(1, 40) as id, 0 as runs;
        create function claim() returns int language plpgsql as $$ declare n int; begin
            for n in select id from job where runs = 0 order by id loop
                continue when not pg_try_advisory_lock(n);
                if exists (select from job where id = n and runs = 0) then return n; end if;
                perform pg_advisory_unlock(n);
            end loop;
            return null; end $$;
        create function let_go(id int) returns bool return pg_advisory_unlock(id)"""
        + GRANT
    )

    def work(_):
        client = pooler.client(user="alice")
        while job := client.value("select claim()"):
            client.query(f"update job set runs = runs + 1 where id = {job}")
            assert client.value(f"select let_go({job})") == "t"

    side_by_side(work)
    assert admin.query("select runs, count(*) from job group by 1").rows == [("1", "40")]
    pooler.wait_for("PINS", 0)


@pytest.mark.parametrize("program", ["php pdo_client.php", "perl dbi_client.pl"])
@pytest.mark.parametrize("cache", [1, 20])
def test_a_driver_learns_the_id_of_its_own_row(pooler, direct, program, cache):
    admin = direct()
    admin.query(
        f"""create table orders (id serial primary key, label text);
        alter sequence orders_id_seq cache {cache}"""
        + GRANT
    )
    language, script = program.split()
    dsn = f"host={pooler.host};port={pooler.port};dbname=app;user=alice"
    command = [language, ROOT / "tests/pooler/drivers" / script, dsn]
    outputs = side_by_side(lambda number: run([*command, f"client{number}", REQUESTS]))
    told = [tuple(line.split()) for output in outputs for line in output.splitlines()]
    assert len(told) == CLIENTS * REQUESTS
    assert sorted(told) == sorted(admin.query("select label, id from orders").rows)
    assert int(admin.value("select max(id) from orders")) <= 2 * len(told)
