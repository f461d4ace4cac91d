#pragma once

#include <string_view>

#include "pooler/session/session.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// Passes whole NotificationResponse messages, in the server's encoding, to a client that is between
// transactions. Those on channels that it has since left are dropped, as the server would drop
// them.
void deliver_notifications(std::string_view messages, const ClientSession& client,
                           Buffer& to_client);

}  // namespace cistern
