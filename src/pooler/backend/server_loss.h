#pragma once

#include "pooler/backend/lease.h"

namespace cistern {

// Finds out whether a server that has been lost went with its host, as in a failover or a restart,
// or was ended by itself. `done` gets true for the former, on this worker, perhaps inside this
// call. Keep the lease until then: finding out may take a connection in its place.
//
// `last_words` is the body of its FATAL error, if it sent one.
void ask_if_host_failed(const Server& server, std::string_view last_words, Callback<bool> done);

}  // namespace cistern
