\echo Use "CREATE EXTENSION cistern_cache" to load this file. \quit

-- Counts are in pages, sizes in bytes and times in milliseconds.

CREATE FUNCTION cistern_cache_stats(
    OUT state text, OUT problem text,
    OUT size bigint, OUT used bigint, OUT index_size bigint,
    OUT tier_hits bigint, OUT storage_reads bigint, OUT os_cache_reads bigint,
    OUT hit_ratio float8, OUT tier_read_time float8, OUT storage_read_time float8,
    OUT pages_written bigint, OUT pages_queued bigint, OUT pages_dropped bigint,
    OUT evictions bigint,
    OUT read_errors bigint, OUT write_errors bigint, OUT checksum_errors bigint,
    OUT pages_verified bigint, OUT verify_failures bigint,
    OUT temp_size bigint, OUT temp_used bigint, OUT temp_overflows bigint, OUT temp_errors bigint,
    OUT stats_reset timestamptz)
RETURNS SETOF record ROWS 1 AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION cistern_cache_contents(
    OUT tablespace oid, OUT dbid oid, OUT relfilenode oid, OUT used bigint)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION cistern_cache_database_reads(
    OUT dbid oid,
    OUT tier_hits bigint, OUT storage_reads bigint, OUT os_cache_reads bigint,
    OUT hit_ratio float8, OUT tier_read_time float8, OUT storage_read_time float8)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION cistern_cache_relation_reads(
    OUT tablespace oid, OUT dbid oid, OUT relfilenode oid,
    OUT tier_hits bigint, OUT storage_reads bigint, OUT os_cache_reads bigint,
    OUT hit_ratio float8, OUT tier_read_time float8, OUT storage_read_time float8)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION cistern_cache_query_reads(
    OUT userid oid, OUT dbid oid, OUT queryid bigint,
    OUT tier_hits bigint, OUT storage_reads bigint, OUT os_cache_reads bigint,
    OUT hit_ratio float8, OUT tier_read_time float8, OUT storage_read_time float8)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION cistern_cache_standby(
    OUT state text, OUT problem text, OUT passes bigint, OUT progress float8,
    OUT pages_listed bigint, OUT pages_found bigint, OUT pages_loaded bigint,
    OUT last_pass_listed bigint, OUT last_pass_found bigint, OUT last_pass_loaded bigint,
    OUT last_pass_end timestamptz)
RETURNS SETOF record ROWS 1 AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION cistern_cache_prewarm(relation regclass, fork text DEFAULT 'main')
RETURNS bigint AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION cistern_cache_reset() RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION cistern_cache_reset_stats() RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE VIEW cistern_cache_stats AS SELECT * FROM cistern_cache_stats();

CREATE VIEW cistern_cache_standby AS SELECT * FROM cistern_cache_standby();

CREATE VIEW cistern_cache_queries AS SELECT * FROM cistern_cache_query_reads();

-- The planner leaves out the walk over the cache's index when a query does not ask for `used`.
CREATE VIEW cistern_cache_databases AS
SELECT d.dbid, d.datname, coalesce(c.used, 0) AS used,
       coalesce(r.tier_hits, 0) AS tier_hits,
       coalesce(r.storage_reads, 0) AS storage_reads,
       coalesce(r.os_cache_reads, 0) AS os_cache_reads,
       r.hit_ratio,
       coalesce(r.tier_read_time, 0) AS tier_read_time,
       coalesce(r.storage_read_time, 0) AS storage_read_time
FROM (SELECT oid AS dbid, datname FROM pg_database UNION ALL SELECT 0::oid, NULL) d
LEFT JOIN cistern_cache_database_reads() r USING (dbid)
LEFT JOIN (SELECT dbid, sum(used)::bigint AS used FROM cistern_cache_contents() GROUP BY dbid) c
    USING (dbid);

CREATE VIEW cistern_cache_relations AS
SELECT t.oid AS relid, n.nspname AS schemaname, t.relname, coalesce(c.used, 0) AS used,
       coalesce(r.tier_hits, 0) AS tier_hits,
       coalesce(r.storage_reads, 0) AS storage_reads,
       coalesce(r.os_cache_reads, 0) AS os_cache_reads,
       r.hit_ratio,
       coalesce(r.tier_read_time, 0) AS tier_read_time,
       coalesce(r.storage_read_time, 0) AS storage_read_time
FROM cistern_cache_contents() c
FULL JOIN cistern_cache_relation_reads() r USING (tablespace, dbid, relfilenode)
JOIN (SELECT oid, relname, relnamespace FROM pg_class) t
    ON t.oid = pg_filenode_relation(tablespace, relfilenode)
JOIN pg_namespace n ON n.oid = t.relnamespace
WHERE dbid IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()));

REVOKE ALL ON FUNCTION
    cistern_cache_stats(), cistern_cache_contents(), cistern_cache_database_reads(),
    cistern_cache_relation_reads(), cistern_cache_query_reads(), cistern_cache_standby(),
    cistern_cache_prewarm(regclass, text), cistern_cache_reset(), cistern_cache_reset_stats()
FROM PUBLIC;

GRANT EXECUTE ON FUNCTION
    cistern_cache_stats(), cistern_cache_contents(), cistern_cache_database_reads(),
    cistern_cache_relation_reads(), cistern_cache_query_reads(), cistern_cache_standby()
TO pg_read_all_stats;

GRANT SELECT ON
    cistern_cache_stats, cistern_cache_databases, cistern_cache_relations, cistern_cache_queries,
    cistern_cache_standby
TO pg_read_all_stats;
