#include "pooler/config/settings.h"

#include <algorithm>
#include <stdexcept>

#include "pooler/config/setting_table.h"

namespace cistern {

values::Outcome SettingSpec::parse(Settings& settings, std::string_view text) const {
  return std::visit([&](const auto& t) { return t.parse(settings, text); }, type);
}

std::string SettingSpec::show(const Settings& settings) const {
  return std::visit([&](const auto& t) { return t.show(settings); }, type);
}

void SettingSpec::copy(const Settings& from, Settings& to) const {
  std::visit([&](const auto& t) { to.*t.field = from.*t.field; }, type);
}

std::string SettingSpec::describe_type() const {
  return std::visit([](const auto& t) { return t.describe(); }, type);
}

std::span<const SettingSpec* const> all_settings() {
  static const std::vector<const SettingSpec*> sorted = [] {
    std::vector<const SettingSpec*> specs;
    for (const SettingGroup& group : setting_groups()) {
      for (const SettingSpec& spec : group.settings) specs.push_back(&spec);
    }
    std::ranges::sort(specs, {}, &SettingSpec::name);
    return specs;
  }();
  return sorted;
}

const SettingSpec* find_setting(std::string_view name) {
  for (const SettingSpec* spec : all_settings()) {
    if (text::equal_ignoring_case(spec->name, name)) return spec;
  }
  return nullptr;
}

std::string suggest_setting(std::string_view name) {
  if (text::equal_ignoring_case(name, "pool_size")) return "; did you mean default_pool_size?";
  std::vector<std::string_view> names;
  for (const SettingSpec* spec : all_settings()) names.push_back(spec->name);
  return text::did_you_mean(name, names);
}

Settings::Settings() {
  for (const SettingSpec* spec : all_settings()) {
    if (!spec->parse(*this, spec->default_value)) {
      throw std::logic_error("bad default for " + std::string(spec->name));
    }
  }
}

std::vector<SettingRow> show_settings(const Settings& settings) {
  std::vector<SettingRow> rows;
  for (const SettingSpec* spec : all_settings()) {
    rows.push_back({spec->name, spec->show(settings), spec->default_value,
                    spec->change == SettingSpec::Change::Reload});
  }
  return rows;
}

}  // namespace cistern
