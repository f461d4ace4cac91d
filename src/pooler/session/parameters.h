#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pooler/sql/text.h"
#include "pooler/wire/message.h"

namespace cistern {

// PostgreSQL's settings by name, packed into one sorted string so that comparing two sets is one
// memcmp. Names match in any letter case. Neither names nor values hold a zero byte.
class Parameters {
 public:
  bool empty() const { return packed_.empty(); }
  std::size_t bytes() const { return packed_.size(); }
  std::uint64_t hash() const { return hash_; }
  bool operator==(const Parameters&) const = default;

  // The view lasts until the next change.
  std::optional<std::string_view> find(std::string_view name) const;
  void set(std::string_view name, std::string_view value);
  void erase(std::string_view name);
  void overlay(const Parameters& other);

  // Calls `visit(name, value)` for each, which must not change this set.
  template <typename Visit>
  void for_each(Visit&& visit) const {
    for (Reader reader(packed_); !reader.rest().empty();) {
      const std::string_view name = reader.text();
      visit(name, reader.text());
    }
  }

 private:
  struct Place {
    std::size_t offset;
    std::size_t length;  // zero if the name is absent
  };
  Place locate(std::string_view name) const;
  void rehash();

  std::uint64_t hash_ = 0;
  std::string packed_;
};

inline bool is_identity_setting(std::string_view name) {
  return name == "role" || name == "session_authorization";
}

}  // namespace cistern
