"""Fixtures for the cache's tests. CISTERN_IO_METHOD sets io_method, for PostgreSQL 18."""

import shutil

import pytest
from cache_server import STALE, CacheServer, Installation

from harness.system import build_dir, server_folder


@pytest.fixture(scope="session")
def installation():
    if not (build_dir() / "lib/cistern_cache.so").exists():
        pytest.skip(f"{build_dir()} has no cistern_cache.so; sanitizer builds leave it out")
    root = server_folder("cistern-install-")
    yield Installation(root)
    shutil.rmtree(root)


@pytest.fixture
def make_server(installation):
    """Makes servers, not yet started. Afterwards none may have served a page unlike storage's."""
    servers = []

    def make(settings=None, **options):
        servers.append(CacheServer(installation, settings, **options))
        return servers[-1]

    yield make
    logs = []
    for server in reversed(servers):
        server.stop("immediate")  # The postmaster logs any fault that is still waiting.
        if server.log_path.exists() and not server.expects_stale_pages:
            logs.append(server.log())
        server.destroy()
    for log in logs:
        assert STALE not in log
        assert "Segmentation fault" not in log


@pytest.fixture
def start_server(make_server):
    def start(settings=None, **options):
        server = make_server(settings, **options).start()
        server.create_extension()
        server.sql("create extension pg_prewarm")
        return server

    return start


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def warm_server(server):
    """Has a table `t` of 20,000 ones, wholly cached."""
    server.make_table()
    server.warm()
    assert server.cached_pages("t") >= server.pages("t")
    return server


@pytest.fixture
def start_standby(make_server):
    def start(writer, settings=None):
        standby = make_server(settings)
        standby.copy_from(writer)
        standby.follow(writer)
        return standby.start()

    return start
