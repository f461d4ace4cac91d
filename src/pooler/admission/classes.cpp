#include "pooler/admission/classes.h"

#include <algorithm>

#include "pooler/admission/tags.h"
#include "pooler/queries/request_sql.h"
#include "pooler/wire/hash.h"

namespace cistern {
namespace {

bool is_like(std::string_view name, std::string_view pattern) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                : name == pattern;
}

bool admits(const std::vector<std::string>& patterns, std::string_view name) {
  return patterns.empty() ||
         std::ranges::any_of(patterns, [&](const auto& pattern) { return is_like(name, pattern); });
}

bool admits(const std::vector<ClassConfig::Tag>& tags, std::string_view sql) {
  return tags.empty() || std::ranges::any_of(tags, [&](const ClassConfig::Tag& tag) {
           const auto value = find_tag(sql, tag.key);
           return value && value->is_like(tag.value);
         });
}

}  // namespace

std::string_view application_of(const ClientSession& client, const Settings& settings) {
  const std::string_view name = client.settings.find("application_name").value_or("");
  return settings.application_name_add_host ? name.substr(0, name.rfind(" - ")) : name;
}

bool match_sql(std::span<const ClassConfig> classes) {
  return std::ranges::any_of(classes, [](const ClassConfig& each) {
    return !each.tags.empty() || !each.fingerprints.empty();
  });
}

const ClassConfig* classify(std::span<const ClassConfig> classes, const Requester& requester) {
  std::optional<std::uint64_t> fingerprint;
  for (const ClassConfig& each : classes) {
    if (!admits(each.users, requester.user) || !admits(each.databases, requester.database) ||
        !admits(each.applications, requester.application) || !admits(each.tags, requester.sql)) {
      continue;
    }
    if (each.fingerprints.empty()) return &each;
    if (!fingerprint) fingerprint = fingerprint_of(requester.sql);
    if (std::ranges::count(each.fingerprints, *fingerprint) > 0) return &each;
  }
  return nullptr;
}

GroupSpec group_for(const ClassConfig* its_class, std::string_view application,
                    const Settings& settings) {
  if (!settings.fair_queueing || (its_class != nullptr && its_class->is_group())) application = {};
  application = application.substr(0, kMaxNameLength);
  if (its_class == nullptr) return {.key = stable_hash(application), .application = application};
  const bool warns = its_class->mode == ClassMode::Warn;
  return {.key = stable_hash(application, stable_hash(its_class->name)),
          .application = application,
          .class_name = its_class->name,
          .weight = warns ? 1 : std::max(its_class->weight, 1),
          .max_servers = its_class->max_servers,
          .warns = warns};
}

}  // namespace cistern
