#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "insights/collect/status.h"

// What the API's documents share.
namespace cistern::insights {

using Json = nlohmann::ordered_json;
using Value = std::optional<double>;

// Four decimals are more than any chart shows, and halve the response.
inline Json rounded(Value value) { return value ? Json(std::round(*value * 1e4) / 1e4) : Json(); }

inline std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json status_json(const Status& status);

}  // namespace cistern::insights
