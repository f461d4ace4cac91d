#include "cache/extension/settings.h"

#include <climits>

#include "cache/extension/key_feed.h"
#include "cache/extension/server.h"

extern "C" {
#include <utils/guc.h>
}

namespace cistern::cache {
namespace {

Settings current_settings;
char* unused_keys_value = nullptr;

void define_integer(const char* name, const char* help, int& value, int least, int unit) {
  DefineCustomIntVariable(name, help, nullptr, &value, value, least, INT_MAX, PGC_SIGHUP, unit,
                          nullptr, nullptr, nullptr);
}

void define_switch(const char* name, const char* help, bool& value) {
  DefineCustomBoolVariable(name, help, nullptr, &value, value, PGC_SIGHUP, 0, nullptr, nullptr,
                           nullptr);
}

}  // namespace

const Settings& settings() { return current_settings; }

void define_settings() {
  Settings& values = current_settings;
  DefineCustomStringVariable(
      "cistern_cache.directory", "Directory on the local disk for the cache.", nullptr,
      &values.directory, "", PGC_POSTMASTER, GUC_SUPERUSER_ONLY, nullptr, nullptr, nullptr);
  define_integer("cistern_cache.size", "Disk space for cached pages; -1 takes 70% of what is free.",
                 values.size_mb, kAutomatic, GUC_UNIT_MB);
  define_integer("cistern_cache.temp_size",
                 "Disk space for temporary files; -1 takes two thirds of what the cache leaves.",
                 values.temp_size_mb, kAutomatic, GUC_UNIT_MB);
  define_integer("cistern_cache.list_interval",
                 "Time between saves of the list of cached pages; 0 saves none.",
                 values.list_interval_ms, 0, GUC_UNIT_MS);
  define_integer("cistern_cache.refill_rate",
                 "How much a refill may read from storage in a second; 0 turns refills off.",
                 values.refill_pages_per_second, 0, GUC_UNIT_BLOCKS);
  define_switch("cistern_cache.verify", "Compares every hit with storage.", values.verify);
  define_switch("cistern_cache.follow_writer",
                "On a standby, loads the pages that the writer has cached.", values.follow_writer);
  define_integer("cistern_cache.follow_rate", "How much a standby may load in a second.",
                 values.follow_pages_per_second, 1, GUC_UNIT_BLOCKS);
  define_integer("cistern_cache.follow_interval",
                 "Pause between a standby's passes over the writer's cache.",
                 values.follow_interval_ms, 10, GUC_UNIT_MS);
  DefineCustomStringVariable(kKeyFeedSetting, "Lists cached pages to a standby.", nullptr,
                             &unused_keys_value, "", PGC_INTERNAL,
                             GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, nullptr,
                             nullptr, next_key_batch);
  MarkGUCPrefixReserved("cistern_cache");
}

}  // namespace cistern::cache
