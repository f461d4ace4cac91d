#include "cache/extension/sql_function.h"

#include "cache/extension/worker.h"

namespace cistern::cache {
namespace {

bool preloaded_here = false;

void*& preloaded_path() { return *find_rendezvous_variable("cistern_cache library"); }

}  // namespace

void mark_preloaded() {
  preloaded_here = true;
  preloaded_path() = const_cast<char*>(library_path());
}

Datum call_preloaded(const char* name, PGFunction body, FunctionCallInfo call) {
  if (preloaded_here) return body(call);
  const auto* path = static_cast<const char*>(preloaded_path());
  if (path == nullptr) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cistern_cache is not loaded"),
            errhint("Add it to shared_preload_libraries and restart the server."));
  }
  return reinterpret_cast<PGFunction>(load_external_function(path, name, true, nullptr))(call);
}

}  // namespace cistern::cache
