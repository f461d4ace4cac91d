"""A cache disk that is damaged, failing, full or missing."""

import os
import random
import shutil
import stat
import subprocess

import pytest
from cache_server import PAGE, evict_from_os_cache, overwrite

from harness.system import as_server, give_to_server, run, server_folder

SPILL = "select sum(id) from (select id from t order by padding, id desc offset 0) sorted"


@pytest.fixture
def small_disk():
    """A file system of 16 MB. Ask for it before any server, so that it is unmounted after."""
    mount = server_folder("cistern-disk-")
    command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", mount]
    if subprocess.run(command, capture_output=True).returncode != 0:
        mount.rmdir()
        pytest.skip("mounting a file system needs privileges")
    yield give_to_server(mount)
    run(["umount", mount])
    mount.rmdir()


@pytest.fixture
def unverified(start_server):
    """Reads its table from the cache with nothing but the checksums to protect it."""
    server = start_server({"cistern_cache.verify": False})
    server.make_table()
    server.warm()
    evict_from_os_cache(server.file_of("t"))
    return server


def fill_disk(folder):
    with pytest.raises(OSError, match="No space"), (folder / "ballast").open("wb", 0) as stream:
        while True:
            stream.write(bytes(PAGE))


def limit_filler(server, file_size):
    run(["prlimit", "--pid", server.filler_pid(), f"--fsize={file_size}:"], **as_server())


def assert_logged_once(server, text):
    server.wait_for_log(text)
    server.stop()
    assert server.log().count(text) == 1


def test_damaged_pages_are_read_from_storage(unverified):
    pages = unverified.folder / "pages"
    overwrite(pages, random.randbytes(pages.stat().st_size - PAGE), PAGE)
    assert unverified.total() == 20_000
    assert unverified.stats().checksum_errors > 0
    assert_logged_once(unverified, "damaged")


def test_a_disk_that_returns_older_pages(warm_server):
    pages = warm_server.folder / "pages"
    older = pages.read_bytes()
    warm_server.script("delete from t where id % 2 = 0", "checkpoint")
    warm_server.warm()
    overwrite(pages, older)
    assert warm_server.total() == 10_000
    stats = warm_server.stats()
    assert (stats.checksum_errors > 0, stats.verify_failures) == (True, 0)


def test_a_failing_disk_is_given_up_until_a_reset(warm_server):
    warm_server.settle()  # Or failed writes could end the disk's use before any read fails.
    # Reads fail at the end of the file, and writes at the filler's limit on file sizes.
    limit_filler(warm_server, PAGE)
    os.truncate(warm_server.folder / "pages", PAGE)
    warm_server.sql("select pg_prewarm('t', 'read')")
    assert warm_server.total() == 20_000
    warm_server.sql("update t set value = 2")
    assert warm_server.total() == 40_000
    stats = warm_server.stats()
    assert stats.state == "suspended" and stats.read_errors > 0
    warm_server.wait_for_log("has stopped using its disk")

    limit_filler(warm_server, "unlimited")
    warm_server.sql("select cistern_cache_reset()")
    warm_server.warm()
    assert warm_server.hits_in(warm_server.total) > 0
    assert_logged_once(warm_server, "could not read from its disk")


@pytest.mark.parametrize("damage", ["slots", "header", "cut", "empty"])
def test_a_damaged_index_is_discarded(warm_server, damage):
    warm_server.stop()
    index = warm_server.folder / "index"
    if damage in ("slots", "header"):
        overwrite(index, b"\xff" * 4, 100_000 if damage == "slots" else 0)
    else:
        os.truncate(index, index.stat().st_size // 2 if damage == "cut" else 0)
    warm_server.start()
    assert "the saved index is damaged" in warm_server.log()
    assert warm_server.total() == 20_000


def test_a_directory_removed_under_a_running_server(warm_server):
    shutil.rmtree(warm_server.cache_dir)
    warm_server.sql("update t set value = 2")
    for _ in range(2):
        assert warm_server.value(SPILL, options="-c work_mem=64kB") == 200_010_000
    assert_logged_once(warm_server, "could not write a temporary file")
    warm_server.start()
    assert warm_server.total() == 40_000
    assert warm_server.stats().state == "on"


@pytest.mark.parametrize(
    "settings, problem",
    [
        ({"cistern_cache.directory": None}, "is not set"),
        ({"cistern_cache.directory": "relative"}, "must be an absolute path"),
        ({"cistern_cache.directory": "/no/such/disk"}, "No such file or directory"),
        ({"cistern_cache.size": "1000TB"}, "No space left on device"),
    ],
)
def test_a_server_starts_without_a_usable_disk(start_server, settings, problem):
    server = start_server(settings)
    server.make_table()
    assert server.total() == 20_000
    stats = server.stats()
    assert stats.state == "off" and problem in stats.problem
    assert_logged_once(server, problem)


def test_the_data_directory_is_refused(server):
    server.configure({"cistern_cache.directory": server.data_dir / "cache"})
    server.restart()
    assert "outside the data directory" in server.stats().problem


def test_a_second_server_does_not_share_the_directory(warm_server, start_server):
    second = start_server({"cistern_cache.directory": warm_server.cache_dir})
    assert "in use by another server" in second.stats().problem
    second.make_table(value=5)
    assert (warm_server.total(), second.total()) == (20_000, 100_000)


def test_the_default_size_follows_free_space(small_disk, start_server):
    server = start_server({"cistern_cache.directory": small_disk, "cistern_cache.size": None})
    stats = server.stats()
    assert stats.size == 11 << 20
    assert 3 << 20 < stats.temp_size < 4 << 20


def test_the_default_size_follows_a_containers_memory(make_server):
    contain = "unshare --map-current-user --mount --keep-caps sh -c"
    mount = "mount -t tmpfs tmpfs /sys/fs/cgroup"
    if subprocess.run(f"{contain} '{mount}'", shell=True, **as_server()).returncode != 0:
        pytest.skip("this user cannot make a mount namespace")
    server = make_server({"cistern_cache.size": None})
    program = server.bin_dir / "postgres"
    server.bin_dir = server.new_folder("bin")

    def start_with_limit(limit):
        files = "memory.max memory/memory.limit_in_bytes"  # Of versions 2 and 1.
        limits = f"cd /sys/fs/cgroup && mkdir memory && echo {limit} | tee {files}"
        script = f"#!/bin/sh\nexec {contain} '{mount} && {limits} && exec $0 $@' {program} $@\n"
        server.write_file("bin/postgres", script).chmod(0o700)
        server.restart()

    start_with_limit(4_000_000)
    server.create_extension()
    assert server.stats().size == 55 << 20  # An index of 28 bytes a page in 5%.
    start_with_limit(2_000_000)
    server.wait_for_log("has changed its size")
    assert server.stats().size == 27 << 20
    start_with_limit(200_000)
    assert "too little memory to resize" in server.log()
    assert server.stats().size == 2 << 20


def test_a_resize_needs_room_only_for_the_larger_size(small_disk, start_server):
    server = start_server({"cistern_cache.directory": small_disk, "cistern_cache.size": "12MB"})
    server.make_table(rows=50_000)
    server.sql("select cistern_cache_reset()")
    server.warm()
    for size in ("15MB", "11MB"):
        server.resize(size)
        assert server.cached_pages("t") == server.pages("t")
    assert (server.total(), server.stats().write_errors) == (50_000, 0)

    server.configure({"cistern_cache.size": "20MB"})
    server.reload()
    server.wait_for_log("stays at 11 MB: could not allocate")
    assert server.cached_pages("t") == server.pages("t")


def test_a_disk_that_fills_up(small_disk, start_server):
    sizes = {"cistern_cache.size": "8MB", "cistern_cache.temp_size": "1GB"}
    server = start_server({"cistern_cache.directory": small_disk, **sizes})
    server.make_table()
    # Reserved space cannot run out, except on a file system that copies on write.
    run(["fallocate", "-p", "-o", PAGE, "-l", 8 << 20, small_disk / "cistern_cache/pages"])
    fill_disk(small_disk)
    assert server.value(SPILL, options="-c work_mem=64kB") == 200_010_000
    server.sql("update t set value = 2")
    assert server.total() == 40_000
    assert_logged_once(server, "could not write to its disk: No space")
    assert server.start().total() == 40_000


def test_files_are_private(warm_server):
    def modes():
        paths = [warm_server.cache_dir, *warm_server.cache_dir.rglob("*")]
        return {path.name[:5]: stat.S_IMODE(path.stat().st_mode) for path in paths}

    with warm_server.connect() as connection:
        connection.execute("create temp table scratch (id int)")
        assert modes() == {"nvme": 0o700, "ciste": 0o700, "pages": 0o600, "temp%": 0o600}
    warm_server.stop()
    assert modes() == {"nvme": 0o700, "ciste": 0o700, "pages": 0o600, "index": 0o600}
