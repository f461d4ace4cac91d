"""What the cache says that it gains, and what it would gain at another size."""

import itertools
import random

import pytest
from cache_server import evict_from_os_cache

MEGABYTE = 1 << 20
NO_DISK = {"cistern_cache.directory": None}
PAGES = 14_000  # 109 MB


def make_wide_table(server):
    server.script(
        "create table t (id int, padding text) with (fillfactor = 10)",
        f"insert into t select id, repeat('x', 700) from generate_series(1, {PAGES}) id",
        "checkpoint",
    )
    assert server.pages("t") == PAGES


def accesses(skew, count):
    """Zipf's law with this exponent, over pages in no order."""
    chance = random.Random(1)
    blocks = chance.sample(range(PAGES), PAGES)
    weights = itertools.accumulate(rank**-skew for rank in range(1, PAGES + 1))
    return chance.choices(blocks, cum_weights=list(weights), k=count)


def warm_up_and_read(server, blocks):
    """Counts the last third. The pauses keep the filler from being outrun by reads from memory."""
    batches = [blocks[start:][:2000] for start in range(0, len(blocks), 2000)]
    for number, batch in enumerate(batches):
        if number == len(batches) * 2 // 3:
            server.sql("select cistern_cache_reset_stats()")
        server.read_blocks(batch)
        server.settle()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("skew", [0, 0.9], ids=["uniform", "skewed"])
def test_the_curve_is_within_five_points_of_real_runs(start_server, skew):
    server = start_server({**NO_DISK, "shared_buffers": "8MB"})
    make_wide_table(server)
    server.restart()
    blocks = accesses(skew, 48_000)
    warm_up_and_read(server, blocks)
    expected = dict(server.sql("select size, hit_ratio from cistern_cache_sizing"))

    for size in (16 * MEGABYTE, 48 * MEGABYTE, 96 * MEGABYTE):
        server.configure(
            {"cistern_cache.directory": server.dir / str(size), "cistern_cache.size": size >> 20}
        )
        server.configure({"cistern_cache.refill_rate": 0})
        server.restart()
        warm_up_and_read(server, blocks)
        real = server.stats().hit_ratio
        print(f"{size >> 20} MB: expected {expected[size]:.3f}, real {real:.3f}")
        assert abs(real - expected[size]) < 0.05


def test_one_can_ask_before_there_is_a_disk(start_server):
    server = start_server(NO_DISK)
    server.make_table(rows=150_000)  # 20 MB
    blocks = random.Random(1).choices(range(server.pages("t")), k=20_000)
    server.read_blocks(blocks)
    server.sql("select cistern_cache_reset_stats()")
    server.read_blocks(blocks)

    stats = server.stats()
    assert (stats.state, stats.size, stats.tier_hits) == ("off", 0, 0)
    assert stats.storage_reads >= 20_000 and stats.storage_read_time > 0
    sizes, reads, hits, ratios, saved = zip(*server.sql("select * from cistern_cache_sizing"))
    assert sizes[:2] == (16 * MEGABYTE, 24 * MEGABYTE) and sizes[-1] <= 64 * MEGABYTE
    assert ratios[0] < 0.9 < 0.97 < ratios[-1] and list(ratios) == sorted(ratios)
    assert ratios[-1] == hits[-1] / reads[-1] and min(saved) >= 0
    assert "WARNING" not in server.log()


def test_the_curve_reaches_the_present_size(warm_server):
    warm_server.total()
    assert warm_server.value("select max(size) from cistern_cache_sizing") == 64 * MEGABYTE


def test_a_few_hits_among_reads_from_memory_make_no_ratio(start_server):
    server = start_server({"cistern_cache.verify": False})
    for table in ("t", "cold"):
        server.make_table(table)
        server.warm(table)
    evict_from_os_cache(server.file_of("cold"))
    server.file_of("t").read_bytes()
    server.sql("select cistern_cache_reset_stats()")
    server.read_blocks([200, 100, 300, 50], "cold")
    assert server.value("select hit_ratio from cistern_cache_relations where relname = 'cold'") == 1
    server.read_blocks(random.Random(1).choices(range(300), k=7000))

    stats = server.stats()
    assert stats.tier_hits >= 4 and stats.hit_ratio is None
    share = stats.tier_hits / (stats.tier_hits + stats.storage_reads)
    assert stats.tier_share == pytest.approx(share, rel=0.01) and share < 0.01
