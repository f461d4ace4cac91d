#pragma once

#include <optional>
#include <set>

#include "pooler/catalog/builder.h"

namespace cistern {

// Reads what a few names reach, in a few queries: first those names, then the names that they
// mention, and so on.
class Lookup {
 public:
  // `restricted` is for a role that may not read the catalog's tables.
  Lookup(const std::vector<std::string>& names, std::span<const std::string> state_functions,
         int server_version, bool restricted)
      : wanted_(names.begin(), names.end()),
        builder_(state_functions),
        server_version_(server_version),
        restricted_(restricted) {}

  // The next simple Query, once the rows of the last have been added. Nothing when all is known.
  std::optional<std::string> next_query();
  void add_data_row(std::string_view body) { builder_.add_data_row(body); }

  bool restricted() const { return restricted_; }
  // If it meets code that may run anything, has it end by asking which custom settings any function
  // makes. That query may fail without harm to the rest.
  void want_all_settings() { settings_ = Settings::Wanted; }
  bool may_fail() const { return settings_ == Settings::Asked; }
  // The last query has met a lock, perhaps on some other schema's table. Returns whether it is
  // worth sending again, without what takes such locks.
  bool avoid_locks();
  bool avoided_locks() const { return avoids_locks_; }
  Catalog finish() &&;

 private:
  enum class Settings : std::uint8_t { Unwanted, Wanted, Asked };

  Settings settings_ = Settings::Unwanted;
  std::set<std::string> wanted_;
  std::set<std::string, std::less<>> asked_;
  std::vector<std::string> last_asked_;
  CatalogBuilder builder_;
  int server_version_;
  int rounds_ = 0;
  bool restricted_;
  bool avoids_locks_ = false;
  bool knows_views_ = false;  // which of them a restricted role may read
};

}  // namespace cistern
