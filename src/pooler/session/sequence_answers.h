#pragma once

#include <functional>
#include <span>

#include "pooler/session/session.h"
#include "pooler/sql/dialect.h"

namespace cistern {

// Puts a client's values into its SQL, where that calls currval or lastval. The result has the same
// columns, and needs no privilege on the sequences.
struct SequenceAnswers {
  // Nothing if the SQL needs no change.
  std::optional<std::string> put_into(std::string_view sql, const Dialect& dialect) const;

  const SequenceValues& values;
  // Is asked about the text that may run before each call, as what that draws is newer.
  std::function<SqlEffects(std::string_view)> effects_of;
  // What a COMMIT, SET CONSTRAINTS, FETCH or MOVE may draw for earlier requests.
  SqlEffects pending;
  // Those that the server has too, by their sequences' OIDs, or 0 for lastval.
  std::span<const std::uint32_t> on_server;
  // Whether the server has a value of every sequence that the transaction has used.
  bool has_used_values = true;
  // If so, currval of any other sequence fails without reading it.
  bool only_these = false;
  // If given, a DO statement may be added for a lastval that follows the end of a transaction. This
  // is told which of the text's DO statements that is, from 1.
  std::function<void(std::size_t ordinal)> on_added_block;
};

// The name of that sequence, if this is such a failure.
std::optional<std::string_view> unread_sequence(std::string_view code, std::string_view message);

}  // namespace cistern
