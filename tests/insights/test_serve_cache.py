"""What `serve` tells of cistern_cache."""

import shutil

import pytest
from cache.cache_server import CacheServer, Installation
from harness.system import build_dir, run, server_folder
from insights_tools import finding, watch


@pytest.fixture(scope="module")
def installation():
    if not (build_dir() / "lib/cistern_cache.so").exists():
        pytest.skip("cistern_cache is not built")
    root = server_folder("cistern-install-")
    yield Installation(root)
    shutil.rmtree(root)


def prepare(server, version):
    if not server.installation.relocated and server.version < 18:
        pytest.skip("this PostgreSQL cannot be shown an extension outside its own folders")
    server.sql(f"create extension cistern_cache version '{version}'")
    server.sql("create role monitor login in role pg_monitor")
    server.make_table()


def cache(view):
    return view["status"]["database"]["cache"]


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_the_cache_shows_its_hit_ratio_latency_and_time_saved(installation, history, version):
    with CacheServer(installation) as server:
        prepare(server, version)
        server.warm()
        with watch(server, history) as serve:
            assert serve.wait_for_samples(2)["status"]["database"]["has_cache"]
            assert server.hits_in(server.total) > 0
            view = serve.wait_for(lambda view: view["metrics"]["cache_hit_ratio"]["value"])
            assert view["metrics"]["cache_read_ms"]["value"] > 0
            assert view["status"]["database"]["cache_problem"] == ""
            assert (cache(view)["time_saved_ms"] is not None) == (version == "1.1")
            assert cache(view)["has_sizing"] == (version == "1.1")
            metrics = serve.get("metrics")[1]
            assert "cistern_insights_cache_read_seconds{" in metrics
            run(["promtool", "check", "metrics"], input=metrics)


def test_a_cache_that_is_off_has_a_curve_and_a_size_to_try(installation, history):
    with CacheServer(installation, {"cistern_cache.directory": None}) as server:
        prepare(server, "1.1")
        for _ in range(30):
            server.total()
        with watch(server, history) as serve:
            view = serve.wait_for(lambda view: cache(view) and cache(view)["curve"])
        sizes = server.sql("select size from cistern_cache_sizing")
        assert [(point["size"],) for point in cache(view)["curve"]] == sizes
        assert view["metrics"]["cache_hit_ratio"]["value"] is None
        assert "A cache of 16MB would serve 9" in finding(view, "cache_size")["title"]
