#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "pooler/config/problem.h"

namespace cistern {

// auth_file: each user's secret as stored, which may be empty.
using UserList = std::map<std::string, std::string, std::less<>>;

// A line that cannot be read is skipped with a warning; the lines after it still count.
UserList parse_user_list(std::string_view text, const std::string& path, Problems& warnings);

}  // namespace cistern
