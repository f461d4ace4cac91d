#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pooler/config/problem.h"

namespace cistern {

// Environment variables. Each NAME may instead be given as NAME_FILE, the path of a file that holds
// its value.
class Variables {
 public:
  using Map = std::map<std::string, std::string, std::less<>>;

  Variables() = default;
  // Leaves out those by which Kubernetes describes a service, such as CISTERN_PORT=tcp://...
  explicit Variables(Map all);
  static Variables of_process();

  const Map& all() const { return all_; }
  // Whether either form is set, and not empty.
  bool has(std::string_view name) const;
  // Nothing if neither form is set, or if that adds to `errors`. Reads the file, so it may block.
  std::optional<std::string> read(std::string_view name, Problems& errors) const;
  // Likewise, but an empty value counts as none.
  std::string read_or(std::string_view name, std::string_view fallback, Problems& errors) const;

 private:
  std::string_view raw(std::string_view name) const;

  Map all_;
};

// The variable for a setting: CISTERN_ and pool_mode give CISTERN_POOL_MODE.
std::string variable_name(std::string_view prefix, std::string_view setting);

}  // namespace cistern
