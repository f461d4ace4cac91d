#pragma once

#include "pooler/backend/reports.h"
#include "pooler/frontend/client.h"

namespace cistern {

// Since when a client in this state has waited for a server, if it does.
std::optional<Time> waiting_since(const client_state::State& state);

// What the console says of a client that is not closed.
ConnectionInfo describe_client(const Client& client, const Worker& worker);

// What a new process is told of one that has logged in.
ClientIdentity identify_client(const Client& client, Environment& environment);

}  // namespace cistern
