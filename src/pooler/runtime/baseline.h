#pragma once

#include <functional>

#include "pooler/runtime/dial.h"

namespace cistern {

// Sends requests, and returns the replies up to the ReadyForQuery. It blocks.
using RoundTrip = std::function<std::expected<std::string, DialError>(std::string_view requests)>;

// Runs connect_query on a server that has just logged in, and finds what that and any login trigger
// have left there. It is part of every client's starting state.
std::expected<void, DialError> read_baseline(const DialPlan& plan, std::string_view label,
                                             const RoundTrip& exchange, Defaults& defaults);

}  // namespace cistern
