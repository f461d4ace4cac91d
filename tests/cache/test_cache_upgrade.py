"""From release 0.1.0: its SQL objects, and the files that it wrote."""

import subprocess

import psycopg
import pytest
from cache_server import RESIZED, SCRIPTS, definitions

from harness.postgres import pg_bin
from harness.system import ROOT, build_dir, run

RELEASE = "436a071"
OBJECTS = r"""
    select oid::regprocedure::text, pg_get_function_result(oid), proacl::text
    from pg_proc where proname like 'cistern\_cache%'
    union all
    select relname, pg_get_viewdef(oid), relacl::text
    from pg_class where relname like 'cistern\_cache%' order by 1"""


def has_extensions(server):
    return server.installation.relocated or server.version >= 18


def create_released_objects(server):
    if has_extensions(server):
        server.sql("create extension cistern_cache version '1.0'")
    else:
        server.sql(definitions("cistern_cache", SCRIPTS[:1]))


def update_objects(server):
    if has_extensions(server):
        server.sql("alter extension cistern_cache update")
    else:
        server.sql(definitions("cistern_cache", SCRIPTS[1:]))


def test_the_released_objects_work_before_and_after_the_update(make_server, server):
    old = make_server().start()
    create_released_objects(old)
    old.make_table()
    old.warm()
    columns = old.stats()._fields
    assert len(columns) == 25 and old.hits_in(old.total) > 0

    update_objects(old)
    assert old.stats()._fields[:25] == columns and old.stats().tier_share > 0
    assert old.sql("select * from cistern_cache_sizing")
    assert old.sql(OBJECTS) == server.sql(OBJECTS)


def test_the_update_keeps_what_users_built_and_granted(make_server):
    server = make_server().start()
    create_released_objects(server)
    server.script(
        "create view mine as select * from cistern_cache_stats",
        "create role watcher login",
        "grant select on mine, cistern_cache_stats to watcher",
        "grant execute on function cistern_cache_stats() to watcher",
    )
    update_objects(server)
    assert server.value("select state from mine", user="watcher") == "on"
    assert server.value("select suspensions from cistern_cache_stats", user="watcher") == 0
    server.sql("revoke execute on function cistern_cache_stats() from watcher")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        server.sql("select * from cistern_cache_more_stats()", user="watcher")


@pytest.fixture(scope="module")
def released_library():
    source = build_dir() / f"released-{RELEASE}"
    library = source / "build/lib/cistern_cache.so"
    if not library.exists():
        archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
        if archive.returncode != 0:
            pytest.skip(f"this checkout does not have commit {RELEASE}")
        source.mkdir(exist_ok=True)
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        options = [f"-DCISTERN_{part}=OFF" for part in ("POOLER", "INSIGHTS", "TESTS")]
        options += [f"-DPG_CONFIG={pg_bin()}/pg_config", "-DCMAKE_UNITY_BUILD=ON"]
        run(["cmake", "-S", source, "-B", source / "build", *options])
        run(["cmake", "--build", source / "build"])
    return library.read_bytes()


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("stop, size", [("fast", 64), ("immediate", 64), ("fast", 16)])
def test_a_cache_that_the_release_wrote_starts_warm(make_server, released_library, stop, size):
    server = make_server()
    library = server.write_file("cistern_cache.so", released_library)
    server.configure({"shared_preload_libraries": library})
    create_released_objects(server.start())
    server.make_table()
    server.warm()
    server.sql("checkpoint")
    server.stop(stop)

    server.configure({"shared_preload_libraries": "cistern_cache", "cistern_cache.size": size})
    assert "starts warm" in server.start().log()
    if size != 64:
        server.wait_for_log(RESIZED)
    assert server.hits_in(server.total) > 0.9 * server.pages("t")
    stats = server.stats()
    assert (stats.checksum_errors, stats.verify_failures) == (0, 0)
