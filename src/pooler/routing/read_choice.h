#pragma once

#include <optional>

#include "pooler/session/session.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// How a client chooses where its reads go and how fresh they are: by the settings cistern.route and
// cistern.read_consistency, or by the same names in a comment. A value that is not known counts as
// the safest, `writer` or `strong`.

// Sets those that a comment in `sql` gives.
void read_comments(std::string_view sql, bool standard_strings, std::optional<ReadRoute>& route,
                   std::optional<ReadConsistency>& consistency);

// By a setting's value, which may be empty.
std::optional<ReadRoute> route_named(std::string_view value);
std::optional<ReadConsistency> consistency_named(std::string_view value);

std::optional<ReadRoute> route_set_by(const ClientSession& client);
std::optional<ReadConsistency> consistency_set_by(const ClientSession& client);

// Answers the first request in `bytes` with an error, if it sets one of them to a value that it
// cannot have. Returns whether it has.
bool refuse_bad_choice(ClientSession& client, std::string_view bytes, const SessionRules& rules,
                       Buffer& to_client);

}  // namespace cistern
