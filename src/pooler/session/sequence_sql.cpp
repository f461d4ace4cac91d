#include "pooler/session/sequence_sql.h"

#include <fmt/format.h>

#include "pooler/config/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

constexpr std::string_view kNoticePrefix = "_cistern_sequence ";

// A look at a sequence locks it, and fails if it has no value, so a search must be short.
constexpr int kMostSearched = 200;
constexpr int kMostSearchedNamesakes = 32;

// An expression for the sequences to look at; empty if there are none.
std::string search_sql(const Capture& capture) {
  using enum Capture::Search;
  if (capture.search == None) return {};
  if (capture.search == Used) return fmt::format("ARRAY(SELECT relation {})", kUsedSequencesSql);
  // With no lastval this fails, as it should: nothing has been drawn.
  if (capture.search != Namesakes) {
    const auto& last = capture.known.last;
    return fmt::format(
        "known || ARRAY(SELECT seqrelid FROM pg_catalog.pg_sequence"
        " WHERE pg_catalog.lastval() IS DISTINCT FROM {} LIMIT {})",
        capture.search == AllIfNew && last ? std::to_string(*last) : "NULL", kMostSearched);
  }
  std::vector<std::string> bare;
  for (const std::string& name : capture.names) {
    if (name.contains('.')) continue;
    bare.push_back(quote_literal(sql_tokens::identifier(SqlLexer(name).next())));
  }
  if (bare.empty()) return {};
  const std::string namesakes =
      fmt::format("SELECT oid FROM pg_catalog.pg_class WHERE relname IN ({}) AND relkind = 'S'",
                  fmt::join(bare, ", "));
  return fmt::format("ARRAY({0} AND oid = ANY (known)) || ARRAY({0} LIMIT {1})", namesakes,
                     kMostSearchedNamesakes);
}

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
    if (name.contains('.')) return;
    request.mentions.for_each([&](Mentions::Use use, std::string_view schema) {
      if (use == Mentions::Use::Schema && schema != "pg_catalog") {
        names.insert(quote_identifier(schema) + '.' + name);
      }
    });
  });
  return names;
}

// currval and lastval fail where they have no value, and only PL/pgSQL can catch that without an
// error in the server's log. INFO reaches a client whatever its client_min_messages.
std::string Capture::sql() const {
  const std::string raise =
      fmt::format("RAISE INFO '{}{}", kNoticePrefix, static_cast<char>(phase));
  // As a handler's condition, 55000 would stand for its whole class, with the lock's timeout.
  const std::string handler = phase == Phase::After
                                  ? fmt::format(
                                        "IF SQLSTATE <> '55000' AND (s = 0 OR s = ANY (known)) THEN"
                                        " {} % E%', s, SQLSTATE;",
                                        raise)
                                  : fmt::format("IF SQLSTATE = '55000' THEN {} % none', s;", raise);
  const auto tell = [&](std::string_view sequence, std::string_view call,
                        std::string_view first = {}) {
    return fmt::format(
        "BEGIN s := {}; {} % %', s, pg_catalog.{}; EXCEPTION WHEN OTHERS THEN {}{} END IF; END; ",
        sequence, raise, call, first, handler);
  };
  // A sequence that the role may not read has hardly been used, and each lock costs a wait.
  constexpr std::string_view kPassOver =
      "CONTINUE WHEN SQLSTATE = '42501'; EXIT WHEN SQLSTATE = '55P03' AND s <> ALL (known); ";
  std::vector<std::uint32_t> oids;
  oids.reserve(known.current.size());
  for (const auto& entry : known.current) oids.push_back(entry.first);

  std::string body = fmt::format(
      "DECLARE s pg_catalog.oid; t pg_catalog.oid; others pg_catalog.oid[];"
      " known pg_catalog.oid[] := '{{{}}}'; BEGIN ",
      fmt::join(oids, ","));
  std::string named;
  for (const std::string& name : names)
    named += tell("pg_catalog.to_regclass(" + quote_literal(name) + ")", "currval(s)");
  // A look at a sequence that has not been used would make it seem so.
  if (search != Search::Used) body += std::exchange(named, {});
  body += tell("0", "lastval()");
  if (const std::string others = search_sql(*this); !others.empty()) {
    body += fmt::format(
        "BEGIN others := {}; EXCEPTION WHEN OTHERS THEN others := known; {} END;"
        " FOREACH t IN ARRAY others LOOP {} END LOOP; ",
        others, named, tell("t", "currval(s)", kPassOver));
  }
  return "DO " + quote_literal(fmt::format("{}{} 0 end'; END", body, raise));
}

std::optional<CaptureNotice> CaptureNotice::read(std::string_view text) {
  if (!text.starts_with(kNoticePrefix)) return std::nullopt;
  const std::vector<std::string_view> words = text::split(text.substr(kNoticePrefix.size()), ' ');
  if (words.size() != 3 || words[0].size() != 1) return std::nullopt;
  const auto sequence = text::whole_number<std::uint32_t>(words[1]);
  if (!sequence) return std::nullopt;
  const auto value = text::whole_number<std::int64_t>(words[2]);
  const Kind kind = value                  ? Kind::Value
                    : words[2] == "end"    ? Kind::End
                    : words[2] == "none"   ? Kind::Undefined
                    : words[2] == "E55P03" ? Kind::Locked
                                           : Kind::Unreadable;
  return CaptureNotice{static_cast<Capture::Phase>(words[0][0]), kind, *sequence,
                       value.value_or(0)};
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
