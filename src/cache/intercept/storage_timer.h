// Times a read from storage, for a cache so warm that queries make none. Without it there would be
// no telling how much time the hits save, or whether the local disk is the slower one.
#pragma once

#include "cache/intercept/paths.h"
#include "cache/store/store.h"

namespace cistern::cache {

// Reads at some cached page that the OS does not have, if it finds one, and tells the store's
// Demand.
void time_storage(Store& store, const Layout& layout, Access access);

}  // namespace cistern::cache
