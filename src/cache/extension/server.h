// PostgreSQL's headers, made fit for C++. Include this after every other header.
//
// ereport(ERROR) leaves by longjmp and runs no destructors, so a function that can raise an error
// holds nothing that needs one. In the other direction, `without_exceptions` stops a C++ exception
// before it reaches the server's frames.
#pragma once

#include <exception>

extern "C" {
#include <pg_config.h>

#if PG_MAJORVERSION_NUM < 15 || PG_MAJORVERSION_NUM > 18
#error "cistern_cache knows the file calls of PostgreSQL 15 to 18 only"
#endif
#if PG_MAJORVERSION_NUM == 15
#define PGDLLEXPORT __attribute__((visibility("default")))
#endif

#include <postgres.h>
// postgres.h comes first.
#include <fmgr.h>
#include <miscadmin.h>
}

// These macros would rewrite the C++ library's headers.
#undef snprintf
#undef vsnprintf
#undef gettext
#undef dgettext
#undef ngettext
#undef dngettext

namespace cistern::cache {

template <typename Function>
auto without_exceptions(Function function) {
  char reason[128];
  try {
    return function();
  } catch (const std::exception& exception) {
    strlcpy(reason, exception.what(), sizeof reason);
  }
  ereport(ERROR, errmsg("cistern_cache failed: %s", reason));
}

}  // namespace cistern::cache
