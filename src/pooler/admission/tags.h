#pragma once

#include <optional>
#include <string_view>

namespace cistern {

// A tag's value as sqlcommenter writes it: with %XX for most signs, and a backslash before a quote.
struct TagValue {
  std::string_view encoded;

  // A * at the end of `pattern` stands for any text.
  bool is_like(std::string_view pattern) const;
};

// Looks in a comment such as /*action='export',route='%2Freports'*/ that begins or ends `sql`.
std::optional<TagValue> find_tag(std::string_view sql, std::string_view key);

}  // namespace cistern
