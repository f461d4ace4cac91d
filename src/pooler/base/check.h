#pragma once

// Invariants. A pooler that has lost track of whose connection is whose must stop, not go on.
//
// CHECK is always tested. DCHECK is left out of release builds, and is for the path of a query.
// Debian 12's Abseil is older than its absl/log/check.h, whose names these have.
#define CHECK(condition)                             \
  (__builtin_expect(static_cast<bool>(condition), 1) \
       ? void()                                      \
       : ::cistern::fail_check(#condition, __FILE_NAME__, __LINE__))

#ifdef NDEBUG
#define DCHECK(condition) static_cast<void>(sizeof(static_cast<bool>(condition)))
#else
#define DCHECK(condition) CHECK(condition)
#endif

namespace cistern {

[[noreturn]] void fail_check(const char* condition, const char* file, int line);

// `report` gets the description of a failed check. The process aborts if it returns.
void on_failed_check(void (*report)(const char* description));

}  // namespace cistern
