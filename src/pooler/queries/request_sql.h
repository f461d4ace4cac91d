#pragma once

#include <optional>

#include "pooler/session/request_check.h"
#include "pooler/sql/analysis.h"

namespace cistern {

// The SQL of the first of the requests in `bytes` that has any, looking past a BEGIN that was
// sent along with what follows it.
std::optional<std::string_view> first_work_in(std::string_view bytes, const ClientSession& client);

// The statement without its literals, as at most 4 kB of UTF-8.
std::string display_text(std::string_view sql);
// Whether it is only a BEGIN or START TRANSACTION.
bool only_begins(std::string_view sql);

}  // namespace cistern
