#pragma once

#include "pooler/proxy/route.h"
#include "pooler/session/conversation.h"

namespace cistern {

class Worker;

// Does what the SQL of one of the route's clients means for other clients and pools.
void act_on(const Event& event, const std::shared_ptr<Route>& route, Worker& worker);

}  // namespace cistern
