#pragma once

#include "pooler/admin/show.h"

// The tables that say who is asking for what: by query, by client and by group.

namespace cistern {

void show_queries(const ShowContext& context);
void show_blocks(const ShowContext& context);
void show_activity(const ShowContext& context);
void show_applications(const ShowContext& context);
void show_client_memory(const ShowContext& context);

}  // namespace cistern
