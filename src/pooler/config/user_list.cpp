#include "pooler/config/user_list.h"

#include <optional>

#include "pooler/config/text.h"

namespace cistern {
namespace {

std::optional<std::string> take_user_field(std::string_view& line) {
  line = text::trim(line);
  if (!line.starts_with('"')) return std::nullopt;
  return text::take_quoted(line);
}

}  // namespace

UserList parse_user_list(std::string_view text, const std::string& path, Problems& warnings) {
  UserList users;
  for (const auto& [number, line] : text::lines_of(text)) {
    if (text::is_blank_or_comment(line)) continue;
    std::string_view rest = line;
    auto name = take_user_field(rest);
    auto secret = take_user_field(rest);
    if (name && !name->empty() && secret) {
      users.insert_or_assign(std::move(*name), std::move(*secret));
    } else {
      warnings.push_back(
          {path, number, R"(line skipped: expected "user" "password", each in double quotes)"});
    }
  }
  return users;
}

}  // namespace cistern
