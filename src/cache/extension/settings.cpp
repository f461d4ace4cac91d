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

void define_integer(const char* name, const char* help, int& value, int least, GucContext context,
                    int unit) {
  DefineCustomIntVariable(name, help, nullptr, &value, value, least, INT_MAX, context, unit,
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
                 values.size_mb, kAutomatic, PGC_POSTMASTER, GUC_UNIT_MB);
  define_integer("cistern_cache.temp_size",
                 "Disk space for temporary files; -1 takes two thirds of what the cache leaves.",
                 values.temp_size_mb, kAutomatic, PGC_SIGHUP, GUC_UNIT_MB);
  define_switch("cistern_cache.verify", "Compares every hit with storage.", values.verify);
  define_switch("cistern_cache.follow_writer",
                "On a standby, loads the pages that the writer has cached.", values.follow_writer);
  define_integer("cistern_cache.follow_rate", "How much a standby may load in a second.",
                 values.follow_pages_per_second, 1, PGC_SIGHUP, GUC_UNIT_BLOCKS);
  define_integer("cistern_cache.follow_interval",
                 "Pause between a standby's passes over the writer's cache.",
                 values.follow_interval_ms, 10, PGC_SIGHUP, GUC_UNIT_MS);
  DefineCustomStringVariable(kKeyFeedSetting, "Lists cached pages to a standby.", nullptr,
                             &unused_keys_value, "", PGC_INTERNAL,
                             GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, nullptr,
                             nullptr, next_key_batch);
  MarkGUCPrefixReserved("cistern_cache");
}

}  // namespace cistern::cache
