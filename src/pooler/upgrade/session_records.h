#pragma once

#include "pooler/frontend/migration.h"
#include "pooler/session/conversation.h"
#include "pooler/upgrade/fields.h"

namespace cistern {

// Connections at rest. What a build works out for itself, such as the effects of a statement, is
// not sent: the reader works it out again.

void encode(Server& server, handover::MovedServer& to, OutgoingFrame& frame);
SavedServer decode(const handover::MovedServer& from, std::vector<Fd>& sockets);

// Less the server of its link, here and below.
void encode(SavedClient client, handover::MovedClient& to, OutgoingFrame& frame);
SavedClient decode(const handover::MovedClient& from, std::vector<Fd>& sockets,
                   const std::shared_ptr<const Parameters>& reported_at_login);

void encode(Newcomer newcomer, handover::MovedNewcomer& to, OutgoingFrame& frame);
Newcomer decode(const handover::MovedNewcomer& from, std::vector<Fd>& sockets);

void encode(const Event& event, handover::SqlEvent& to);
// Nothing for a kind that this build lacks.
std::optional<Event> decode(const handover::SqlEvent& from);

}  // namespace cistern
