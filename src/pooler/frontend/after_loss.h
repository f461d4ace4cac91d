#pragma once

#include "pooler/frontend/client_state.h"

namespace cistern {

// What becomes of a client whose server has gone with its host.
enum class AfterLoss : std::uint8_t {
  Disconnect,  // it has lost state, or cannot be told what became of its request
  Rerun,       // its request goes to the next server, unseen
  CarryOn,     // it has no server, and any transaction that it had has failed
};

// Whether that could be anything but Disconnect.
bool may_outlive_server(const client_state::Linked& linked);

// Decides, and makes the client's session and its buffers ready for that.
AfterLoss recover_from_loss(client_state::Linked& linked, ClientSession& client,
                            Transport& transport, Time now);

}  // namespace cistern
