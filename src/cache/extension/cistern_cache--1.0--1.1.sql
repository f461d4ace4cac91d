\echo Use "ALTER EXTENSION cistern_cache UPDATE" to load this file. \quit

-- A function's columns cannot change while views depend on it, so the new ones come from a second
-- function. It admits exactly those who may call cistern_cache_stats(), which it checks itself, so
-- that grants made under 1.0 go on working.
CREATE FUNCTION cistern_cache_more_stats(
    OUT tier_share float8, OUT time_saved float8,
    OUT resize_progress float8, OUT refill_progress float8, OUT pages_refilled bigint,
    OUT suspensions bigint)
RETURNS SETOF record ROWS 1 AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE OR REPLACE VIEW cistern_cache_stats AS
SELECT * FROM cistern_cache_stats(), cistern_cache_more_stats();

CREATE FUNCTION cistern_cache_sizing(
    OUT size bigint, OUT disk_reads bigint, OUT expected_hits bigint,
    OUT hit_ratio float8, OUT time_saved float8)
RETURNS SETOF record ROWS 20 AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE VIEW cistern_cache_sizing AS SELECT * FROM cistern_cache_sizing();

REVOKE ALL ON FUNCTION cistern_cache_sizing() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION cistern_cache_more_stats() TO PUBLIC;
GRANT EXECUTE ON FUNCTION cistern_cache_sizing() TO pg_read_all_stats;
GRANT SELECT ON cistern_cache_sizing TO pg_read_all_stats;
