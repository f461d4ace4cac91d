#include "pooler/catalog/lookup.h"

#include <utility>

namespace cistern {
namespace {

// What lies further or wider than this is taken to do anything.
constexpr int kMostRounds = 12;
constexpr std::size_t kMostNames = 2000;

}  // namespace

std::optional<std::string> Lookup::next_query() {
  if (restricted_ && !wanted_.empty() && !std::exchange(knows_views_, true)) {
    return readable_views_sql();
  }
  for (const std::string_view name : builder_.reached()) {
    if (!asked_.contains(name)) wanted_.emplace(name);
  }
  if (wanted_.empty() || rounds_ == kMostRounds || asked_.size() + wanted_.size() > kMostNames) {
    if (!builder_.has_opaque_code() || settings_ != Settings::Wanted) return std::nullopt;
    settings_ = Settings::Asked;
    return setting_functions_sql(restricted_, server_version_);
  }
  last_asked_.assign(wanted_.begin(), wanted_.end());
  asked_.merge(wanted_);
  wanted_.clear();
  const bool first = rounds_++ == 0;
  return restricted_ ? restricted_lookup_sql(last_asked_, builder_.readable_views(), avoids_locks_)
                     : catalog_lookup_sql(last_asked_, first, server_version_);
}

bool Lookup::avoid_locks() {
  if (!restricted_ || std::exchange(avoids_locks_, true)) return false;
  wanted_.insert(last_asked_.begin(), last_asked_.end());
  return true;
}

Catalog Lookup::finish() && {
  for (const std::string& name : asked_) {
    restricted_ ? builder_.add_partly_seen(name) : builder_.add_asked(name);
  }
  for (const std::string& name : wanted_) {
    builder_.add_partly_seen(name);
    for (const char kind : {'f', 'r'}) builder_.add({kind, name, '?', {}, {}});
  }
  return std::move(builder_).finish();
}

}  // namespace cistern
