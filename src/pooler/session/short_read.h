#pragma once

#include <optional>

#include "pooler/catalog/knowledge.h"
#include "pooler/session/session.h"

namespace cistern {

// What of its session a read can see or touch, which decides how it is shared.
enum class ReadKind : std::uint8_t {
  Constant,  // it names nothing, like SELECT 1
  Plain,     // it reaches only tables and built-in functions
  Code,      // it reads its session, or runs a view, a policy or a user's function
};

// A complete request whose text only reads, from a client whose session holds nothing but settings
// and statements.
struct ShortRead {
  std::string_view bytes;  // a Query, or the messages up to and including a Sync
  std::string_view sql;
  std::uint64_t fingerprint = 0;
  const std::shared_ptr<Statement>* statement = nullptr;  // if it is of a named one

  // Nothing, unless the catalog shows that it can be abandoned or run again with no harm.
  // `effects` are those of its text.
  std::optional<ReadKind> kind(const SqlEffects& effects, const Knowledge& knowledge,
                               const ClientSession& client, const SessionRules& rules) const;
};

// The request at the start of `bytes`, if it is one. It borrows from both arguments.
std::optional<ShortRead> find_short_read(const ClientSession& client, std::string_view bytes);

// Brings the client's unnamed statement up to date, once `request` has had `replies`.
void note_short_read(ClientSession& client, std::string_view request, std::string_view replies);

}  // namespace cistern
