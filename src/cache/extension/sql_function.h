// Declares the extension's SQL functions.
#pragma once

#include "cache/extension/server.h"

namespace cistern::cache {

// Call from _PG_init when preloading.
void mark_preloaded();

// Runs `body` if this copy of the library is the preloaded one. If another is (one preloaded by
// its full path, say), runs that one's function called `name`. Otherwise raises an error.
Datum call_preloaded(const char* name, PGFunction body, FunctionCallInfo call);

}  // namespace cistern::cache

// Exports `body` as the SQL function `name`.
#define CISTERN_SQL_FUNCTION(name, body)                          \
  extern "C" {                                                    \
  PGDLLEXPORT Datum name(FunctionCallInfo call);                  \
  PG_FUNCTION_INFO_V1(name);                                      \
  Datum name(FunctionCallInfo call) {                             \
    return ::cistern::cache::call_preloaded(#name, (body), call); \
  }                                                               \
  }
