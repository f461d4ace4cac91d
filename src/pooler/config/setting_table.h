#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/setting_types.h"

namespace cistern {

// Everything known about one setting of the [pgbouncer] section.
struct SettingSpec {
  enum class Change : std::uint8_t { Reload, Restart };

  std::string_view name;
  setting_type::Any type;
  std::string_view default_value;
  std::string_view help;
  Change change = Change::Reload;

  // A failure leaves `settings` as it was.
  values::Outcome parse(Settings& settings, std::string_view text) const;
  std::string show(const Settings& settings) const;
  void copy(const Settings& from, Settings& to) const;
  std::string describe_type() const;
};

struct SettingGroup {
  std::string_view title;
  std::vector<SettingSpec> settings;
};

std::span<const SettingGroup> setting_groups();

// The same settings, sorted by name.
std::span<const SettingSpec* const> all_settings();

// In any letter case; null if there is none.
const SettingSpec* find_setting(std::string_view name);

// For a name that is no setting's: "; did you mean pool_mode?", or nothing.
std::string suggest_setting(std::string_view name);

}  // namespace cistern
