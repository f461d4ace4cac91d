#pragma once

#include <expected>
#include <vector>

#include "pooler/environment/active_config.h"

namespace cistern {

// Makes a configuration ready for use, which reads its certificates.
std::expected<ConfigPtr, std::string> activate(Config config);
// Keeps the TLS context of `running` for a side whose settings do not work, and logs why.
ConfigPtr activate_leniently(Config config, const ActiveConfig& running);
// The running configuration, with its certificates read again.
std::expected<ConfigPtr, std::string> renew_certificates(const ActiveConfig& running);
// Everything that would stop `activate`.
std::vector<std::string> activation_problems(const Config& config);

}  // namespace cistern
