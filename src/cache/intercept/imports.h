// The functions that the main executable takes from shared libraries, and rebinding them.
//
// Only the executable's own calls are affected. Libraries, this one too, still reach libc.
#pragma once

#include <vector>

#include "cache/store/system.h"

namespace cistern::cache {

struct Import {
  std::string_view name;
  void** address;  // Its entry in the global offset table. A name may have several.
};

std::vector<Import> executable_imports();

Result<void> rebind(const Import& import, void* replacement);

}  // namespace cistern::cache
