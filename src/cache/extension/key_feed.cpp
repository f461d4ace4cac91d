#include "cache/extension/key_feed.h"

#include "cache/extension/runtime.h"
#include "cache/store/key_batch.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <replication/walsender.h>
}

namespace cistern::cache {

const char* next_key_batch() {
  if (!am_walsender || !cache_is_on()) return "";
  return without_exceptions([] {
    static uint64_t next_set = 0;
    static std::string text;
    const KeyBatch batch = KeyBatch::collect(runtime()->store->index(), next_set);
    next_set = batch.next_set < batch.set_count ? batch.next_set : 0;
    text = batch.encode();
    return text.c_str();
  });
}

}  // namespace cistern::cache
