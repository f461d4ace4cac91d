#include "pooler/session/sequence_sql.h"

#include <fmt/format.h>

#include "pooler/catalog/catalog.h"
#include "pooler/config/text.h"
#include "pooler/session/scrub_sql.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

constexpr std::string_view kNoticePrefix = "_cistern_sequence ";

// A look at a sequence locks it, and fails if it has no value, so a search must be short.
constexpr int kMostSearched = 200;
constexpr int kMostSearchedNamesakes = 32;

// A name without its schema.
std::string relation_name(std::string_view regclass) {
  Token last;
  for (SqlLexer parts(regclass); const Token part = parts.next();) last = part;
  return sql_tokens::is_name(last) ? sql_tokens::identifier(last) : "";
}

bool has_schema(std::string_view regclass) {
  SqlLexer parts(regclass);
  parts.next();
  return static_cast<bool>(parts.next());
}

std::string namesakes_sql(const std::vector<std::string>& literals) {
  return fmt::format("SELECT oid FROM pg_catalog.pg_class WHERE relname IN ({}) AND relkind = 'S'",
                     fmt::join(literals, ", "));
}

// An expression for the sequences to look at; empty if there are none.
std::string search_sql(const Capture& capture) {
  using enum Capture::Search;
  if (capture.search == None || capture.search == KnownNamesakes) return {};
  if (capture.search == Used) return fmt::format("ARRAY(SELECT relation {})", kUsedSequencesSql);
  if (capture.search != Namesakes) {
    const auto& last = capture.known.last;
    // With no lastval this fails, as it should: nothing has been drawn.
    const std::string drawn =
        fmt::format("pg_catalog.lastval() IS DISTINCT FROM {}",
                    capture.search == AllIfNew && last ? std::to_string(*last) : "NULL");
    return fmt::format(
        "known || ARRAY(SELECT seqrelid FROM pg_catalog.pg_sequence WHERE {} LIMIT {})",
        capture.search == All ? "true" : drawn, kMostSearched);
  }
  std::vector<std::string> bare;
  for (const std::string& name : capture.names) {
    if (!has_schema(name)) bare.push_back(quote_literal(relation_name(name)));
  }
  if (bare.empty()) return {};
  return fmt::format("ARRAY({0} AND oid = ANY (known)) || ARRAY({0} LIMIT {1})",
                     namesakes_sql(bare), kMostSearchedNamesakes);
}

// The error undoes the SET. Any other counts as a change.
std::string confirm_block(const CatalogVersions& versions) {
  return fmt::format(
      "DECLARE c pg_catalog.text; r pg_catalog.text; BEGIN"
      " SET LOCAL search_path = pg_catalog, pg_temp; EXECUTE 'EXECUTE {}' INTO c, r;"
      " RAISE no_data_found; EXCEPTION WHEN OTHERS THEN"
      " IF (c, r) IS DISTINCT FROM ({}, {}) THEN DISCARD SEQUENCES; END IF; END; ",
      kVersionsName, quote_literal(versions.code), quote_literal(versions.relations));
}

// The body of a capture.
//
// currval and lastval fail where they have no value, and only PL/pgSQL can catch that without an
// error in the server's log. INFO reaches a client whatever its client_min_messages.
class CaptureBlock {
 public:
  explicit CaptureBlock(const Capture& capture)
      : capture_(capture),
        raise_(fmt::format("RAISE INFO '{}{}", kNoticePrefix, static_cast<char>(capture.phase))) {}

  std::string text() const {
    std::string body = declarations() + "BEGIN ";
    if (capture_.confirms != nullptr) body += confirm_block(*capture_.confirms);
    std::string named;
    for (const std::string& name : capture_.names)
      named += tell_current("pg_catalog.to_regclass(" + quote_literal(name) + ")");
    // A look at a sequence that has not been used would make it seem so.
    if (capture_.search != Capture::Search::Used) body += std::exchange(named, {});
    body += tell("0", fmt::format("{} % %', s, pg_catalog.lastval();", raise_));
    if (const std::string others = search_sql(capture_); !others.empty()) {
      body +=
          fmt::format("BEGIN others := {}; EXCEPTION WHEN OTHERS THEN others := known; {} END; {}",
                      others, named, tell_each("others"));
    }
    if (capture_.search == Capture::Search::KnownNamesakes) body += search_namesakes();
    return fmt::format("{}{} 0 end'; END", body, raise_);
  }

 private:
  bool is_after() const { return capture_.phase == Capture::Phase::After; }
  // Whether it collects the sequences that have a new value in `drawn`, and those in `numbers`.
  bool counts_draws() const {
    return is_after() && capture_.search == Capture::Search::KnownNamesakes;
  }

  std::string declarations() const {
    std::vector<std::uint32_t> oids;
    std::vector<std::int64_t> values;
    for (const auto& [oid, value] : capture_.known.current) {
      oids.push_back(oid);
      values.push_back(value);
    }
    std::string sql = fmt::format(
        "DECLARE s pg_catalog.oid; t pg_catalog.oid; others pg_catalog.oid[];"
        " known pg_catalog.oid[] := '{{{}}}'; ",
        fmt::join(oids, ","));
    if (!counts_draws()) return sql;
    return sql + fmt::format(
                     "v pg_catalog.int8; drawn pg_catalog.oid[] := '{{}}';"
                     " numbers pg_catalog.int8[] := '{{}}'; was pg_catalog.int8[] := '{{{}}}'; ",
                     fmt::join(values, ","));
  }

  // As a handler's condition, 55000 would stand for its whole class, with the lock's timeout.
  std::string tell(std::string_view sequence, std::string_view statements,
                   std::string_view on_error = {}) const {
    const std::string handler =
        is_after() ? fmt::format(
                         "IF SQLSTATE <> '55000' AND (s = 0 OR s = ANY (known)) THEN"
                         " {} % E%', s, SQLSTATE;",
                         raise_)
                   : fmt::format("IF SQLSTATE = '55000' THEN {} % none', s;", raise_);
    return fmt::format("BEGIN s := {}; {} EXCEPTION WHEN OTHERS THEN {}{} END IF; END; ", sequence,
                       statements, on_error, handler);
  }

  std::string tell_current(std::string_view sequence, std::string_view on_error = {}) const {
    if (!counts_draws())
      return tell(sequence, fmt::format("{} % %', s, pg_catalog.currval(s);", raise_), on_error);
    return tell(sequence,
                fmt::format("v := pg_catalog.currval(s); {} % %', s, v; IF s <> ALL (drawn) AND"
                            " v IS DISTINCT FROM was[pg_catalog.array_position(known, s)] THEN"
                            " drawn := drawn || s; numbers := numbers || v; END IF;",
                            raise_),
                on_error);
  }

  // A sequence that the role may not read has hardly been used, and each lock costs a wait.
  std::string tell_each(std::string_view sequences) const {
    constexpr std::string_view kPassOver =
        "CONTINUE WHEN SQLSTATE = '42501'; EXIT WHEN SQLSTATE = '55P03' AND s <> ALL (known); ";
    return fmt::format("FOREACH t IN ARRAY {} LOOP {} END LOOP; ", sequences,
                       tell_current("t", kPassOver));
  }

  // No known value may go stale. Where there are too many to read each time, the rest are given up.
  std::string search_namesakes() const {
    const std::string namesakes = namesakes_sql(names_of_any_schema(capture_.names));
    std::string sql;
    if (!capture_.known.current.empty()) {
      sql = fmt::format(
          "BEGIN others := ARRAY({} AND oid = ANY (known) ORDER BY oid);"
          " EXCEPTION WHEN OTHERS THEN others := known; END; {}",
          namesakes, tell_each(fmt::format("others[:{}]", kMostSearchedNamesakes)));
    }
    if (!is_after()) return sql;
    if (std::ssize(capture_.known.current) > kMostSearchedNamesakes) {
      sql += fmt::format("FOREACH t IN ARRAY others[{}:] LOOP {} % unread', t; END LOOP; ",
                         kMostSearchedNamesakes + 1, raise_);
    }
    std::set<std::string> expected;
    for (const std::string& name : capture_.names) expected.insert(relation_name(name));
    // With no lastval this fails, as it should: nothing has been drawn.
    return sql + fmt::format(
                     "BEGIN others := '{{}}'; IF pg_catalog.lastval() <> ALL (numbers)"
                     " OR pg_catalog.cardinality(drawn) < {} THEN"
                     " others := ARRAY({} AND oid <> ALL (known) LIMIT {}); END IF;"
                     " EXCEPTION WHEN OTHERS THEN END; {}",
                     expected.size(), namesakes, kMostSearchedNamesakes, tell_each("others"));
  }

  const Capture& capture_;
  std::string raise_;
};

// lastval does not say which sequence it is of, so a temporary one can bring it back. That must
// fire no event trigger, and the sequence itself must not keep the number.
std::string draw_block(std::int64_t value) {
  return fmt::format(
      "DECLARE s pg_catalog.text := 'pg_temp._cistern_lastval';"
      " BEGIN IF EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtevent <> 'login')"
      " THEN RETURN; END IF; IF pg_catalog.to_regclass(s) IS NULL THEN"
      " CREATE TEMP SEQUENCE _cistern_lastval MINVALUE {}; END IF;"
      " PERFORM pg_catalog.setval(s, '{}', false); PERFORM pg_catalog.nextval(s);"
      " PERFORM pg_catalog.setval(s, 0, false); EXCEPTION WHEN OTHERS THEN END;",
      INT64_MIN, value);
}

}  // namespace

// A name without a schema is also tried in those that the request names.
std::set<std::string> sequences_of(const SqlEffects& request) {
  std::set<std::string> names;
  request.for_each(Fact::Kind::Sequence, [&](const std::string& name) {
    names.insert(name);
    if (has_schema(name)) return;
    request.mentions.for_each([&](Mentions::Use use, std::string_view schema) {
      if (use == Mentions::Use::Schema && schema != "pg_catalog") {
        names.insert(quote_identifier(schema) + '.' + name);
      }
    });
  });
  return names;
}

std::vector<std::string> names_of_any_schema(const std::set<std::string>& names) {
  std::vector<std::string> literals;
  for (const std::string& name : names) {
    if (name.starts_with('"') && !has_schema(name))
      literals.push_back(quote_literal(relation_name(name)));
  }
  return literals;
}

std::string Capture::sql() const { return "DO " + quote_literal(CaptureBlock(*this).text()); }

std::optional<CaptureNotice> CaptureNotice::read(std::string_view text) {
  if (!text.starts_with(kNoticePrefix)) return std::nullopt;
  const std::vector<std::string_view> words = text::split(text.substr(kNoticePrefix.size()), ' ');
  if (words.size() != 3 || words[0].size() != 1) return std::nullopt;
  const auto phase = static_cast<Capture::Phase>(words[0][0]);
  if (words[1] == "<NULL>") return CaptureNotice{phase, Kind::Missing};
  const auto sequence = text::whole_number<std::uint32_t>(words[1]);
  if (!sequence) return std::nullopt;
  const auto value = text::whole_number<std::int64_t>(words[2]);
  const Kind kind = value                  ? Kind::Value
                    : words[2] == "end"    ? Kind::End
                    : words[2] == "none"   ? Kind::Undefined
                    : words[2] == "E55P03" ? Kind::Locked
                                           : Kind::Unreadable;
  return CaptureNotice{phase, kind, *sequence, value.value_or(0)};
}

std::string confirm_code_sql(const CatalogVersions& versions) {
  return "DO " + quote_literal(confirm_block(versions));
}

std::string restore_last_sql(std::int64_t value) {
  return "DO " + quote_literal(fmt::format("BEGIN DISCARD SEQUENCES; {} END", draw_block(value)));
}

std::string default_last_sql(std::int64_t value) {
  return "DO " +
         quote_literal(fmt::format("BEGIN PERFORM pg_catalog.lastval(); EXCEPTION WHEN OTHERS THEN"
                                   " IF SQLSTATE = '55000' THEN {} END IF; END",
                                   draw_block(value)));
}

}  // namespace cistern
