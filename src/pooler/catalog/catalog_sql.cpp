#include "pooler/catalog/catalog_sql.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "pooler/catalog/node_tree.h"
#include "pooler/sql/reading.h"
#include "pooler/sql/text.h"

namespace cistern {
namespace {

constexpr int kPartRelations = 1000;
constexpr int kPartFunctions = 1000;
// Where thousands of schemas have a table of one name, these many stand for all.
constexpr int kMostNamesakes = 200;

// Whatever the session's own settings are. Without conversion, text is in the server's encoding.
constexpr std::string_view kPreamble =
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '30s';"
    " SET LOCAL lock_timeout = '100ms'; SET LOCAL client_encoding = 'SQL_ASCII';"
    " SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0; ";
constexpr std::string_view kOwnPath = "SET LOCAL search_path = pg_catalog, pg_temp; ";

// `part` is each piece of an object that has dependencies of its own or a tree of nodes. Its kind
// is a Reach, or for a piece whose relations may be written as well as read, that in capitals.
// A relation's columns belong to the type of its rows, since even a read can give a constant a
// column's type. A domain's default is reached only by an insert.
// So is a trigger with none of the bits 56, for the other events, unless an update can insert too:
// by moving a row between partitions, or by a rule.
// In a tree, command type 1 is SELECT, and only a row lock has a strength.
// OIDs below 16384 are PostgreSQL's own. 1646 to 1653 are the triggers of foreign keys' actions.
constexpr std::string_view kObjects = R"sql(
SET LOCAL enable_seqscan = off;
WITH rel AS (SELECT oid, relname, relkind, relrowsecurity, relhasrules, relhastriggers,
    relhassubclass, relchecks, relpersistence, relispartition FROM pg_class
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND {relations}),
  own AS (SELECT * FROM rel WHERE oid >= 16384 AND relkind <> 'S'),
  fn AS (SELECT oid, proname, prolang, prokind, provolatile, proconfig, pronargs, pronamespace,
    prorettype, pronargdefaults, proargtypes, proargnames, proargmodes, proargdefaults, {bodies}
    FROM pg_proc WHERE {functions}),
  typ AS (SELECT oid, typname, typrelid, typdefaultbin FROM pg_type WHERE oid >= 16384
    AND (typtype IN ('c', 'd', 'r', 'm') OR typtype = 'b' AND typcategory <> 'A') AND {types}),
  part (kind, name, owner, class, object, tree) AS (
    SELECT 't', relname, oid, 'pg_class'::regclass, oid, NULL::text FROM own
    UNION ALL SELECT p.kind, relname, own.oid, p.class, p.oid, p.tree FROM own, LATERAL (
      SELECT CASE ev_type WHEN '1' THEN 'v' ELSE 'W' END, 'pg_rewrite'::regclass, oid,
        concat(ev_qual, ev_action) FROM pg_rewrite
        WHERE relhasrules AND relkind <> 'm' AND ev_class = own.oid
      UNION ALL SELECT 'r', 'pg_policy', oid, concat_ws(' ', polqual, polwithcheck) FROM pg_policy
        WHERE relrowsecurity AND polrelid = own.oid
      UNION ALL SELECT CASE WHEN tgtype::int4 & 56 <> 0 OR relkind = 'p' OR relispartition
          OR relhasrules THEN 'w' ELSE 'i' END, 'pg_trigger', oid, tgqual::text FROM pg_trigger
        WHERE relhastriggers AND tgrelid = own.oid AND NOT tgisinternal
      UNION ALL SELECT (SELECT CASE attgenerated WHEN '' THEN 'i' ELSE 'w' END FROM pg_attribute
          WHERE attrelid = adrelid AND attnum = adnum), 'pg_attrdef', oid, adbin::text
        FROM pg_attrdef WHERE adrelid = own.oid
      UNION ALL SELECT CASE WHEN {folds_call} THEN 'r' ELSE 'w' END, e.* FROM (
        SELECT 'pg_constraint'::regclass, oid, conbin::text FROM pg_constraint
          WHERE relchecks > 0 AND conrelid = own.oid AND contype = 'c'
        UNION ALL SELECT 'pg_class', indexrelid, concat(indexprs, indpred) FROM pg_index
          WHERE indrelid = own.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
      ) e (class, oid, tree)
      UNION ALL SELECT 'r', 'pg_statistic_ext', oid, NULL FROM pg_statistic_ext
        WHERE stxrelid = own.oid
      OFFSET 0) p (kind, class, oid, tree)
    UNION ALL SELECT CASE provolatile WHEN 'v' THEN 'F' ELSE 'f' END, proname, oid, 'pg_proc', oid,
      tree FROM fn WHERE oid >= 16384 AND prolang <> 13
    UNION ALL SELECT CASE WHEN typdefaultbin IS NULL THEN 't' ELSE 'i' END, typname, oid, 'pg_type',
      oid, typdefaultbin::text FROM typ
    UNION ALL SELECT 't', typname, oid, 'pg_class', typrelid, NULL FROM typ WHERE typrelid <> 0
    UNION ALL SELECT 't', typname, typ.oid, 'pg_constraint', c.oid, conbin::text FROM typ, LATERAL (
      SELECT oid, conbin FROM pg_constraint WHERE contypid = typ.oid OFFSET 0) c)
SELECT DISTINCT 'r'::text, relname::text, '='::text,
    CASE WHEN relkind = 'r' AND relpersistence = 'u' THEN 'u' ELSE relkind::text END,
    CASE WHEN relkind = 'S' THEN
    (SELECT (seqcache > 1)::text FROM pg_sequence WHERE seqrelid = rel.oid)
    ELSE relrowsecurity::text END FROM rel WHERE oid >= 16384
UNION ALL SELECT 'r', relname, '=', '', '' FROM rel WHERE oid < 16384
UNION ALL SELECT 't', typname, '=', '', '' FROM typ
UNION ALL SELECT DISTINCT 'f', proname, '=', '', '' FROM fn WHERE oid < 16384
UNION ALL SELECT DISTINCT 'f', proname, 'b', concat_ws(' ',
    CASE WHEN prokind = 'a' THEN 'aggregate' ELSE
      (SELECT lanname FROM pg_language WHERE oid = prolang) END, provolatile,
    (pronargs > 0 AND pronargs - pronargdefaults < 2)::text,
    CASE WHEN prolang < 14 THEN (SELECT extname FROM pg_depend, pg_extension e
      WHERE classid = 'pg_proc'::regclass AND objid = fn.oid AND deptype = 'e'
      AND e.oid = refobjid) END) || CASE WHEN proargmodes[1:pronargs] <@ '{{i,b}}' IS NOT FALSE
      AND concat(proargdefaults) COLLATE "C" !~ '{may_lock}'
    THEN concat(chr(10), proargtypes, chr(10), array_to_string(proargnames[1:pronargs], ','),
      chr(10), pg_get_expr(proargdefaults, 0)) ELSE '' END, prosrc FROM fn WHERE oid >= 16384
UNION ALL SELECT DISTINCT 'f', proname, 's', split_part(unnest(proconfig), '=', 1), '' FROM fn
  WHERE oid >= 16384
UNION ALL SELECT DISTINCT kind, name, 'n', tree, concat((class = 'pg_policy'::regclass)::text, (
    SELECT string_agg(concat(chr(10), p.oid, ' ', proname), '') FROM pg_depend, LATERAL (
      SELECT oid, proname FROM pg_proc WHERE oid = refobjid AND prolang > 13 OFFSET 0) p
    WHERE classid = class AND objid = object AND refclassid = 'pg_proc'::regclass)) FROM part
  WHERE tree COLLATE "C" ~ '{pattern}'
UNION ALL SELECT DISTINCT 'f', proname, 'l', m[1], '' FROM fn,
    regexp_matches(tree COLLATE "C", '[{{]CONST :consttype (?:19|25|1043) [^}}]*[}}]', 'g') m
  WHERE oid >= 16384 AND tree <> ''
UNION ALL SELECT DISTINCT 'f', t.proname, 'a', encode(tgargs, 'escape'), '' FROM own, LATERAL (
    SELECT (SELECT proname FROM pg_proc WHERE oid = tgfoid), tgargs FROM pg_trigger
    WHERE tgrelid = own.oid AND tgnargs > 0 OFFSET 0) t WHERE relhastriggers
UNION ALL SELECT DISTINCT kind, name, u.* FROM (SELECT DISTINCT kind, name, m[1], m[2]::oid FROM part,
    regexp_matches(tree COLLATE "C", '(funcid|:relid|:commandType|:strength) ([0-9]+)', 'g') m
    WHERE kind IN ('v', 'r', 'f', 'F', 't')) f (kind, name, field, n), LATERAL (
    SELECT 'c', proname, '' FROM pg_proc
      WHERE field = 'funcid' AND oid = n AND oid < 16384 AND proname ~ '{notable}'
    UNION ALL SELECT 'h', '', '' WHERE field = ':relid' AND n BETWEEN 1 AND 16383
    UNION ALL SELECT 'w', '', '' WHERE field = ':strength' OR field = ':commandType' AND n <> 1
    OFFSET 0) u
UNION ALL SELECT DISTINCT CASE WHEN t.a = 'i' THEN 'i'
    WHEN t.a = 't' AND class = 'pg_type'::regclass THEN 't' ELSE kind END, name, t.*
  FROM part, LATERAL (
    SELECT refclassid, refobjid FROM pg_depend WHERE classid = class AND objid = object
    AND refobjid >= 16384 AND refobjid <> owner AND refclassid <> 'pg_namespace'::regclass
    AND (deptype = 'n' OR class <> 'pg_class'::regclass) OFFSET 0) d, LATERAL (
    SELECT '>', 'f', proname FROM pg_proc
      WHERE refclassid = 'pg_proc'::regclass AND oid = refobjid
    UNION ALL SELECT '>', 'f', proname FROM pg_operator o, pg_proc p
      WHERE refclassid = 'pg_operator'::regclass AND o.oid = refobjid AND p.oid = oprcode
    UNION ALL SELECT '>', reach, e.typname FROM pg_type a, pg_type e, (VALUES ('t'), ('i')) r (reach)
      WHERE refclassid = 'pg_type'::regclass AND a.oid = refobjid
      AND (reach = 't' OR class = 'pg_class'::regclass AND a.typdefaultbin IS NOT NULL)
      AND e.oid = CASE WHEN a.typelem <> 0 AND a.typlen < 0 THEN a.typelem ELSE a.oid END
    UNION ALL SELECT CASE relkind WHEN 'S' THEN 'q' ELSE '>' END,
      CASE relkind WHEN 'S' THEN relnamespace::regnamespace::text ELSE 'r' END, relname
      FROM pg_class WHERE refclassid = 'pg_class'::regclass AND oid = refobjid
      AND class <> 'pg_class'::regclass OFFSET 0) t (what, a, b)
UNION ALL SELECT DISTINCT p.kind, relname, p.what, p.a, p.b FROM own, LATERAL (
    SELECT 'i', 'q', s.relnamespace::regnamespace::text, s.relname FROM pg_depend, pg_class s
      WHERE refclassid = 'pg_class'::regclass AND refobjid = own.oid AND refobjsubid > 0
      AND classid = 'pg_class'::regclass AND deptype = 'i' AND s.oid = objid AND s.relkind = 'S'
    UNION ALL SELECT 'v', '>', 'r', c.relname FROM pg_inherits, pg_class c
      WHERE own.relhassubclass AND inhparent = own.oid AND c.oid = inhrelid
    UNION ALL SELECT 'w', '>', CASE WHEN tgfoid > 1651 THEN 'i' ELSE 'w' END, c.relname
      FROM pg_trigger, pg_class c WHERE own.relhastriggers AND tgrelid = own.oid
      AND tgfoid IN (1646, 1647, 1650, 1651, 1652, 1653) AND c.oid = tgconstrrelid
    UNION ALL SELECT 'r', '>', 'r', c.relname FROM pg_rewrite w, pg_depend, pg_class c
      WHERE own.relkind = 'v' AND ev_class = own.oid AND classid = 'pg_rewrite'::regclass
      AND objid = w.oid AND refobjid < 16384 AND c.oid = refobjid
    OFFSET 0) p (kind, what, a, b)
)sql";

// Words that a function's declarations have, and that name types or columns which differ from one
// schema to another. A function with a copy in each schema, a trigger's (2279), and one with a
// search_path of its own each meet only one of those. 'Y' says that "$user" can mean such a schema.
constexpr std::string_view kDifferingTypes = R"sql(
UNION ALL SELECT 'f', proname, CASE WHEN of_role THEN 'Y' ELSE 'y' END, names, prosrc FROM (
  SELECT user_oid, string_agg(concat_ws('.', word, attname), chr(10)) AS names, bool_or(EXISTS (
    SELECT FROM pg_type WHERE typname = word
      AND to_regrole(typnamespace::regnamespace::text) IS NOT NULL)) AS of_role FROM (
    SELECT word::name, array_agg(DISTINCT oid) FROM fn,
      unnest((regexp_split_to_array(prosrc COLLATE "C", '[[:<:]]declare[[:>:]]', 'i'))[2:]) block,
      unnest((regexp_split_to_array(block, '[[:<:]]begin[[:>:]]', 'i'))[:1]) section,
      regexp_split_to_table(section || ' ' || lower(section), '[][:space:]%.;:="[]+') word
    WHERE oid >= 16384 AND prolang > 14 AND prorettype <> 2279 AND prosrc COLLATE "C" ~* 'declare'
      AND concat(proconfig) NOT LIKE '%search_path=%' AND (
        SELECT count(*) < 3 AND count(*) FILTER (WHERE p.prosrc = fn.prosrc) = 0 FROM (SELECT prosrc
          FROM pg_proc WHERE proname = fn.proname AND pronamespace <> fn.pronamespace LIMIT 3) p)
    GROUP BY 1) w (word, functions), LATERAL (
    WITH every AS (SELECT oid, typtype, typrelid, typbasetype, typtypmod FROM pg_type
        WHERE typname = word AND oid >= 16384 AND NOT pg_is_other_temp_schema(typnamespace)),
      namesake AS ((SELECT * FROM every ORDER BY oid LIMIT 100)
        UNION (SELECT * FROM every ORDER BY oid DESC LIMIT 100)),
      field AS (SELECT oid, a.* FROM namesake, LATERAL (
        SELECT attnum, attname, concat_ws(' ', atttypid, atttypmod) AS type FROM pg_attribute
        WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped OFFSET 0) a)
    SELECT attname FROM field GROUP BY 1 HAVING count(DISTINCT type) > 1
    UNION ALL SELECT NULL FROM (
      SELECT string_agg(concat(attname, ' ', type), ',' ORDER BY attnum) FROM field GROUP BY oid
      UNION ALL SELECT CASE typtype WHEN 'd' THEN concat(typbasetype, ' ', typtypmod)
        ELSE oid::text END FROM namesake WHERE typrelid = 0) s (shape)
    HAVING count(DISTINCT shape) > 1) d, unnest(functions) user_oid
  GROUP BY 1) u, LATERAL (SELECT proname, prosrc FROM pg_proc WHERE oid = user_oid OFFSET 0) f
)sql";

// Whether the planner may run a user's function in an index's or a check's `tree`, as it does for a
// read too. It runs a call that has only constants, after it has inlined functions in SQL and
// filled in default arguments. So only another call that begins with a column is safe from it.
constexpr std::string_view kFoldsCall = R"sql(
  tree COLLATE "C" ~ 'funcid [0-9]{5,} [^{]*:args (?![(]([{]RELABELTYPE :arg )?[{]VAR )' OR EXISTS (
    SELECT FROM regexp_matches(tree COLLATE "C", 'funcid ([0-9]{5,})', 'g') m, pg_proc f
    WHERE f.oid = m[1]::oid AND (prolang = 14 OR pronargdefaults > 0))
)sql";

// What no name in a statement leads to: event triggers, operators, casts, and the support functions
// of operator classes. An extension's own in C are left out. The planner may put an operator's
// commutator or negator in its place.
constexpr std::string_view kAmbient = R"sql(
UNION ALL SELECT 'f', {events}, '>', 'f', proname FROM pg_event_trigger, pg_proc p
  WHERE p.oid = evtfoid AND evtenabled <> 'D' AND evtevent <> 'login'
UNION ALL SELECT DISTINCT u.kind, u.name, '>', 'f', proname FROM (
    SELECT o.oprname, r.oprcode::oid, r.oprleft, r.oprright FROM pg_operator o, pg_operator r
      WHERE o.oid >= 16384 AND r.oid IN (o.oid, o.oprcom, o.oprnegate)
    UNION ALL SELECT NULL, castfunc, castsource, casttarget FROM pg_cast WHERE oid >= 16384
    UNION ALL SELECT NULL, amproc, amproclefttype, amprocrighttype FROM pg_amproc s
      WHERE oid >= 16384 AND (SELECT prolang > 13 FROM pg_proc WHERE oid = s.amproc)
  ) o (symbols, code, a, b), LATERAL (SELECT proname FROM pg_proc
    WHERE oid = code AND (oid >= 16384 AND prolang > 13 OR provolatile = 'v'
      OR oid < 16384 AND proname ~ '^pg_') OFFSET 0) p, LATERAL (
    SELECT 'o', coalesce(symbols, '') WHERE symbols IS NOT NULL OR greatest(a, b) < 16384
    UNION ALL SELECT 't', e.typname FROM pg_type t, pg_type e WHERE t.oid IN (a, b)
      AND t.oid >= 16384
      AND e.oid = CASE WHEN t.typelem <> 0 AND t.typlen < 0 THEN t.typelem ELSE t.oid END
  ) u (kind, name)
)sql";

constexpr std::string_view kWords = R"sql(
UNION ALL SELECT 'f', word, '=', '', '' FROM pg_get_keywords()
UNION ALL SELECT 't', typname, '=', '', '' FROM pg_type WHERE oid < 16384 AND typcategory <> 'A'
)sql";

constexpr std::string_view kSettingFunctions = R"sql(
SELECT DISTINCT 'f', '', 'm', '', concat('$cistern$', prosrc, '$cistern$') FROM pg_proc
  WHERE oid >= 16384 AND prosrc COLLATE "C" ~* 'set_config|set[[:space:]][^=;]*[.]'
)sql";
constexpr std::string_view kSettingBodies = R"sql(
UNION SELECT 'f', '', 'm', '', pg_get_function_sqlbody(oid) FROM pg_proc
  WHERE oid >= 16384 AND prosqlbody::text COLLATE "C" ~ ':funcid 2078 '
)sql";
// A specific name ends in its function's OID. A trigger's function runs for roles that may not
// execute it, and so do not see it among the routines.
constexpr std::string_view kVisibleSettingFunctions = R"sql(
SELECT DISTINCT 'f', '', 'm', '', code FROM (
    SELECT substring(specific_name FROM '[0-9]+$')::oid FROM information_schema.routines
      WHERE routine_type IS NOT NULL AND specific_schema NOT IN ('pg_catalog', 'information_schema')
    UNION SELECT to_regprocedure(name || '()')::oid FROM information_schema.triggers,
      substring(action_statement::text FROM 'EXECUTE FUNCTION ([^(]*)') name
      WHERE CASE WHEN name ~ '[.]' THEN has_schema_privilege((parse_ident(name))[1], 'USAGE') END
  ) f (oid), pg_get_functiondef(oid) code WHERE code COLLATE "C" ~* 'set'
)sql";

// What a view tells of the name `n` to a role that may not read the tables behind that view.
struct DescribingView {
  std::string_view schema;
  std::string_view name;
  std::string_view rows;
  bool reads_rules = false;  // with the caller's own right to pg_rewrite
};
constexpr auto kDescribingViews = std::to_array<DescribingView>({
    {"information_schema", "routines", R"sql(
SELECT 'f', n, 'd', '', pg_get_functiondef(substring(specific_name FROM '[0-9]+$')::oid)
  FROM information_schema.routines WHERE routine_name = n AND routine_type IS NOT NULL
  AND routine_schema NOT IN ('pg_catalog', 'information_schema'))sql"},
    {"information_schema", "triggers", R"sql(
SELECT u.* FROM information_schema.triggers,
  substring(action_statement::text FROM 'EXECUTE FUNCTION (.*)') call, parse_ident(call, false) f,
  LATERAL (VALUES ('w', n, 'd', '', concat_ws(', ', call, action_condition)),
    ('f', f[cardinality(f)]::name, 't', '', call)) u WHERE event_object_table = n)sql"},
    {"pg_catalog", "pg_policies", R"sql(
SELECT 'r', n, 'd', '', concat_ws(', ', qual, with_check) FROM pg_policies
  WHERE tablename = n)sql"},
    {"pg_catalog", "pg_rules", R"sql(
SELECT 'w', n, 'd', '', definition FROM pg_rules
  WHERE tablename = n AND schemaname <> 'pg_catalog')sql",
     true},
    {"pg_catalog", "pg_views", R"sql(
SELECT 'r', n, 'd', '', definition FROM pg_views
  WHERE viewname = n AND schemaname NOT IN ('pg_catalog', 'information_schema'))sql",
     true},
});
constexpr std::string_view kMayReadRules =
    "pg_catalog.has_table_privilege('pg_catalog.pg_rewrite', 'SELECT')";

// Every change to a row gives it a new xmin. pg_class changes for many other reasons, and other
// sessions' temporary tables are no business of anyone's.
// A sequence is known by its schema's name. A view or a policy also comes into use when its
// relation is renamed or gains row security.
// The first is also used under a client's search_path, so it qualifies every name.
constexpr std::string_view kCodeChecksum = R"sql(
SELECT pg_catalog.concat_ws(' ', pg_catalog.count(*),
  pg_catalog.sum(pg_catalog.hashtext(pg_catalog.concat(x, CASE WHEN relation IS NOT NULL THEN (
    SELECT pg_catalog.concat(relname, relrowsecurity) FROM pg_catalog.pg_class c
    WHERE c.oid OPERATOR(pg_catalog.=) relation) END)))) FROM (
  SELECT xmin, oid, NULL::pg_catalog.oid FROM pg_catalog.pg_proc
  UNION ALL SELECT xmin, oid, ev_class FROM pg_catalog.pg_rewrite
  UNION ALL SELECT xmin, oid, NULL FROM pg_catalog.pg_operator
  UNION ALL SELECT xmin, oid, NULL FROM pg_catalog.pg_cast
  UNION ALL SELECT xmin, oid, NULL FROM pg_catalog.pg_amproc
  UNION ALL SELECT xmin, oid, polrelid FROM pg_catalog.pg_policy
  UNION ALL SELECT xmin, contypid, NULL FROM pg_catalog.pg_constraint
  UNION ALL SELECT xmin, oid, NULL FROM pg_catalog.pg_event_trigger) t (x, id, relation)
  WHERE id OPERATOR(pg_catalog.>=) 16384::pg_catalog.oid
)sql";
constexpr std::string_view kRelationVersion = R"sql(
SELECT concat_ws(' ', count(*), sum(x)) FROM (
  SELECT hashname(relname) # oid::int4 # relrowsecurity::int4 # 2 * ascii(relpersistence::text)
    # hashoid(relnamespace) FROM pg_class WHERE relpersistence <> 't'
  UNION ALL SELECT hashname(nspname) # oid::int4 FROM pg_namespace
    WHERE NOT starts_with(nspname, 'pg_')
  UNION ALL SELECT hashtext(x::text) FROM (
    SELECT xmin, tgrelid FROM pg_trigger UNION ALL SELECT xmin, polrelid FROM pg_policy
    UNION ALL SELECT xmin, adrelid FROM pg_attrdef UNION ALL SELECT xmin, seqrelid FROM pg_sequence
    UNION ALL SELECT xmin, conrelid FROM pg_constraint WHERE contype = 'c'
    UNION ALL SELECT xmin, stxrelid FROM pg_statistic_ext
    UNION ALL SELECT xmin, inhrelid FROM pg_inherits) t (x, relation)
  WHERE relation NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')) t (x)
)sql";

// Turning such a tree back into source may lock a relation: one that it reads, or whose rows are
// one of its types. Only PostgreSQL's basic types have OIDs of under five digits.
constexpr std::string_view kMayLock = ":rtekind |type[a-z]* [0-9]{5}";

// A function's source, and its trees of nodes. A body in the SQL standard's form is a tree, which
// is turned back into source if it may compute a setting's name from a parameter.
std::string bodies_sql(int server_version) {
  if (server_version < 14) return "prosrc, concat(proargdefaults) AS tree";
  const std::string is_helper = fmt::format(R"sql(
    prosqlbody::text COLLATE "C" ~ ':funcid (2077|2078|3294) [^{{]*[{{][^C]' AND pronargs > 0
    AND prosqlbody::text COLLATE "C" !~ '{}' AND oid >= 16384)sql",
                                            kMayLock);
  return fmt::format(
      "CASE WHEN {0} THEN pg_get_function_sqlbody(oid) ELSE prosrc END AS prosrc,"
      " concat(proargdefaults, CASE WHEN {0} THEN NULL ELSE prosqlbody END) AS tree",
      is_helper);
}

std::string objects_sql(std::string_view relations, std::string_view functions,
                        std::string_view types, int server_version) {
  return fmt::format("{}{}", kPreamble, kOwnPath) +
         fmt::format(fmt::runtime(kObjects), fmt::arg("relations", relations),
                     fmt::arg("functions", functions), fmt::arg("types", types),
                     fmt::arg("bodies", bodies_sql(server_version)), fmt::arg("may_lock", kMayLock),
                     fmt::arg("notable", kNotableCalls), fmt::arg("folds_call", kFoldsCall),
                     fmt::arg("pattern", stateful_tree_pattern())) +
         std::string(kDifferingTypes);
}

std::string ambient_sql() {
  return fmt::format(fmt::runtime(kAmbient), fmt::arg("events", quote_literal(kEventTriggers)));
}

std::string array_of(std::span<const std::string> names) {
  std::vector<std::string> quoted;
  quoted.reserve(names.size());
  for (const std::string& name : names) quoted.push_back(quote_literal(name));
  return fmt::format("ARRAY[{}]::pg_catalog.name[]", fmt::join(quoted, ", "));
}

}  // namespace

std::string catalog_part_sql(const CatalogCursor& after, int server_version) {
  const bool first = after == CatalogCursor{};
  // The first part also has PostgreSQL's own objects, which cost little.
  const auto next = [&](std::uint32_t last, int count, int built_in) {
    return fmt::format("oid > {}::oid ORDER BY oid LIMIT {}", last, count + (first ? built_in : 0));
  };
  constexpr std::string_view kNoRowType =
      "(typrelid = 0 OR (SELECT relkind FROM pg_class c WHERE c.oid = typrelid) = 'c') AND oid > "
      "{}::oid AND oid <= coalesce((SELECT max(oid) FROM (SELECT oid FROM pg_type WHERE oid > "
      "{}::oid ORDER BY oid LIMIT 4000) t), 0)";
  std::string sql =
      objects_sql("relpersistence <> 't' AND " + next(after.relation, kPartRelations, 200),
                  next(after.function, kPartFunctions, 3500),
                  fmt::format(fmt::runtime(kNoRowType), after.type, after.type), server_version);
  sql += fmt::format(
      "UNION ALL SELECT 'k', 'cursor', 'c', concat_ws(' ',"
      " (SELECT coalesce(max(oid), {0}::oid) FROM rel), (SELECT coalesce(max(oid), {1}::oid) FROM "
      "fn),"
      " (SELECT coalesce(max(oid), {2}::oid) FROM (SELECT oid FROM pg_type WHERE oid > {2}::oid"
      " ORDER BY oid LIMIT 4000) t)), concat((SELECT count(*) FROM rel) >= {3} OR"
      " (SELECT count(*) FROM fn WHERE oid >= 16384) >= {4} OR"
      " (SELECT count(*) FROM (SELECT FROM pg_type WHERE oid > {2}::oid LIMIT 4000) t) = 4000)",
      after.relation, after.function, after.type, kPartRelations, kPartFunctions);
  if (!first) return sql;
  // The versions come first, so that a change during the reading shows at the next look.
  return catalog_versions_sql(true, true) + "; " + sql.substr(kPreamble.size()) + ambient_sql() +
         std::string(kWords);
}

std::string catalog_lookup_sql(std::span<const std::string> names, bool with_ambient,
                               int server_version) {
  const std::string list = array_of(names);
  const auto named = [&](std::string_view table, std::string_view column) {
    return fmt::format(
        "oid = ANY (ARRAY(SELECT o.oid FROM unnest({0}) n, LATERAL (SELECT oid FROM {1}"
        " WHERE {2} = n LIMIT {3}) o))",
        list, table, column, kMostNamesakes);
  };
  std::string sql = objects_sql(named("pg_class", "relname"), named("pg_proc", "proname"),
                                named("pg_type", "typname"), server_version);
  sql += fmt::format(
      "UNION ALL SELECT 'r', relname, '?', '', '' FROM rel GROUP BY 2 HAVING count(*) >= {0}"
      " UNION ALL SELECT 'f', proname, '?', '', '' FROM fn GROUP BY 2 HAVING count(*) >= {0}",
      kMostNamesakes);
  return with_ambient ? sql + ambient_sql() : sql;
}

std::string readable_views_sql() {
  std::vector<std::string> views;
  views.reserve(kDescribingViews.size());
  for (const DescribingView& view : kDescribingViews) {
    views.push_back(fmt::format("('{}', '{}', {})", view.schema, view.name,
                                view.reads_rules ? kMayReadRules : "true"));
  }
  return fmt::format(
      "{}{}SELECT 'k', 'readable', 'v', name, '' FROM (VALUES {}) v (schema, name, works)"
      " WHERE CASE WHEN works AND has_schema_privilege(to_regnamespace(schema), 'USAGE')"
      " THEN has_table_privilege(to_regclass(schema || '.' || name), 'SELECT') END",
      kPreamble, kOwnPath, fmt::join(views, ", "));
}

// An aggregate has no definition, and asking for it would fail. 1255 is pg_proc.
std::string restricted_lookup_sql(std::span<const std::string> names,
                                  std::span<const std::string> views, bool avoids_locks) {
  const std::string list = array_of(names);
  std::string sql = fmt::format(
      "{}SELECT u.* FROM pg_catalog.unnest({}) n, LATERAL (SELECT pg_catalog.quote_ident(n)) q (q),"
      " LATERAL (SELECT pg_catalog.to_regproc(q)::pg_catalog.oid) f (f), LATERAL (VALUES"
      " ('f', n, CASE WHEN f < 16384 THEN '=' ELSE '?' END, '', ''), ('r', n, '?', '', ''),"
      " ('f', n, 'd', '', CASE WHEN f >= 16384 AND (pg_catalog.pg_identify_object(1255, f, 0)).type"
      " <> 'aggregate' THEN pg_catalog.pg_get_functiondef(f) END),"
      " ('r', n, 'd', '', CASE WHEN {} THEN pg_catalog.pg_get_viewdef(pg_catalog.to_regclass(q))"
      " END)) u; {}",
      kPreamble, list, kMayReadRules, kOwnPath);
  for (const DescribingView& view : kDescribingViews) {
    // All but one lock the relations that they describe.
    if (std::ranges::count(views, view.name) == 0 || (avoids_locks && view.name != "routines"))
      continue;
    sql += fmt::format("SELECT u.* FROM unnest({}) n, LATERAL ({} LIMIT {}) u;", list, view.rows,
                       kMostNamesakes);
  }
  return sql;
}

std::string setting_functions_sql(bool restricted, int server_version) {
  return fmt::format("{}{}{}{}", kPreamble, kOwnPath,
                     restricted ? kVisibleSettingFunctions : kSettingFunctions,
                     restricted || server_version < 14 ? "" : kSettingBodies);
}

std::string catalog_versions_sql(bool of_code, bool of_relations) {
  const std::string code = fmt::format("SELECT 'k', 'code', 'v', ({}), ''", kCodeChecksum);
  const std::string relations =
      fmt::format("SELECT 'k', 'relations', 'v', ({}), ''", kRelationVersion);
  return fmt::format("{}{}{}{}{}", kPreamble, kOwnPath, of_code ? code : "",
                     of_code && of_relations ? ";" : "", of_relations ? relations : "");
}

std::string_view versions_row_sql() {
  static const std::string sql = fmt::format("SELECT ({}), ({})", kCodeChecksum, kRelationVersion);
  return sql;
}

// The error's text is for whoever finds it in the server's log.
std::string_view code_check_sql() {
  static const std::string sql = fmt::format(
      "SELECT pg_catalog.concat('Cistern must read the catalog again: ', v)::pg_catalog.int4"
      " FROM ({}) t (v) WHERE v OPERATOR(pg_catalog.<>) $1",
      kCodeChecksum);
  return sql;
}

std::string_view relation_check_sql() {
  return "SELECT pg_catalog.concat('Cistern must read the catalog again: ', relname)"
         "::pg_catalog.int4 FROM pg_catalog.pg_class WHERE relname OPERATOR(pg_catalog.=) $1"
         " AND oid OPERATOR(pg_catalog.>=) 16384::pg_catalog.oid"
         " AND relpersistence OPERATOR(pg_catalog.<>) 't'"
         " AND (relrowsecurity OR relkind OPERATOR(pg_catalog.=) ANY ('{v,f}'))";
}

std::string_view function_check_sql() {
  return "SELECT pg_catalog.concat('Cistern must read the catalog again: ', proname)"
         "::pg_catalog.int4 FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=) $1"
         " AND oid OPERATOR(pg_catalog.>=) 16384::pg_catalog.oid"
         " AND prolang OPERATOR(pg_catalog.>) 13::pg_catalog.oid";
}

}  // namespace cistern
