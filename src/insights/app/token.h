#pragma once

#include <string>

#include "insights/text/result.h"

// The dashboard's password.
namespace cistern::insights {

inline constexpr const char* kTokenVariable = "CISTERN_INSIGHTS_TOKEN";

// The user's own, from the file at `path` or else the environment. Empty if there is none.
Result<std::string> given_token(const std::string& path);

// The one that we keep at `path`, for its owner alone. It is made if need be.
Result<std::string> kept_token(const std::string& path);

}  // namespace cistern::insights
