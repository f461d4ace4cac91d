#pragma once

#include "pooler/environment/server_connection.h"

namespace cistern {

// For an operator: what lies behind a failed login to a server, and what to do about it. Empty if
// the error's own text says all that is known.
std::string cure_for(const DialError& error, const DialPlan& plan);

}  // namespace cistern
