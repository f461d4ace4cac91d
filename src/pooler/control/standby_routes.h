#pragma once

#include "pooler/control/managed_pool.h"
#include "pooler/environment/server_connection.h"

namespace cistern {

// A pool with read_from=standbys has a further route for each of its standbys. These are for the
// control thread.

// Tells the workers which of them may have reads now.
void publish_standbys(const ManagedPool& home, Directory& directory);

// Makes a standby's new server report what the writer's do. Fails if their defaults differ in a
// way that a read could show.
std::expected<void, DialError> match_to_writer(ServerIdentity& server, const Route& standby);

}  // namespace cistern
