#pragma once

#include <set>

#include "pooler/session/session.h"

// The SQL by which the pooler reads a session's currval and lastval, and brings a lastval back.

namespace cistern {

struct CatalogVersions;

// The sequences that a request names as advanced, each as the text of a regclass.
std::set<std::string> sequences_of(const SqlEffects& request);

// The catalog gives only a quoted name for a sequence that many schemas have, and any of those may
// be meant. Returns such names as SQL literals, without their double quotes.
std::vector<std::string> names_of_any_schema(const std::set<std::string>& names);

// Selects from the sequences that the present transaction has used, as it keeps a lock on each.
// More conditions on `relation` may follow it.
inline constexpr std::string_view kUsedSequencesSql =
    "FROM pg_catalog.pg_locks, pg_catalog.pg_sequence WHERE relation = seqrelid"
    " AND pid = pg_catalog.pg_backend_pid() AND mode = 'RowExclusiveLock'";

// A capture is one statement, which tells a session's values in notices.
struct Capture {
  enum class Phase : char {
    First = 'b',  // before a client draws beside other clients' values
    More = 'c',   // the same, for further sequences
    After = 'a',
  };
  // Where else to look, once the client has drawn.
  enum class Search : std::uint8_t {
    None,
    // Of the names_of_any_schema: those that are `known`, and others if a number is unaccounted
    // for.
    KnownNamesakes,
    Namesakes,  // of the `names`, which may have meant something else at the time
    AllIfNew,   // if lastval is not the `known` one
    AllIfDrawn,
    All,
    Used,  // by the present transaction
  };

  std::string sql() const;

  Phase phase;
  const std::set<std::string>& names;
  const SequenceValues& known;  // which a search reads again
  Search search = Search::None;
  const CatalogVersions* confirms = nullptr;  // first, as by `confirm_code_sql`
};

struct CaptureNotice {
  static std::optional<CaptureNotice> read(std::string_view text);
  static constexpr std::uint32_t kLastval = 0;

  enum class Kind : std::uint8_t {
    Value,
    Undefined,  // said only beforehand
    Locked,     // these two only afterwards, and only of lastval and what was known
    Unreadable,
    Missing,  // no sequence has one of the names
    End,
  };
  Capture::Phase phase;
  Kind kind;
  std::uint32_t sequence = kLastval;
  std::int64_t value = 0;
};

// Discards the session's values unless the catalog still has these versions.
std::string confirm_code_sql(const CatalogVersions& versions);
// Discards the session's values, and then makes lastval give `value` if it can.
std::string restore_last_sql(std::int64_t value);
// Makes lastval give `value` if it can, unless the session has one.
std::string default_last_sql(std::int64_t value);

}  // namespace cistern
