#pragma once

#include "pooler/routing/directory.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// How well each database's catalog is known.
void show_catalogs(const Directory& directory, Time now, Buffer& out);
// Each function and relation that can leave state in a session.
void show_stateful(const Directory& directory, Buffer& out);

}  // namespace cistern
