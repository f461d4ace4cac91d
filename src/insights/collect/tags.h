#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace cistern::insights {

// Reads sqlcommenter's tags, as in /*controller='orders',route='%2Fcart'*/. Other comments may hold
// anything, and are never kept.
class TagReader {
 public:
  // A key that has more values in an hour is some kind of id, and its further ones are left out.
  static constexpr std::size_t kMostValues = 200;

  // The statement's name under Dimension::Tag.
  std::string read(std::string_view sql, std::int64_t now);

 private:
  bool admit(const std::string& key, const std::string& value);

  std::int64_t hour_ = 0;
  std::map<std::string, std::set<std::string>> values_;
};

}  // namespace cistern::insights
