#include "pooler/environment/server_connection.h"

#include <fmt/format.h>

#include "pooler/auth/secret.h"
#include "pooler/wire/writer.h"

namespace cistern {

std::string server_label(std::uint64_t id, std::string_view database, std::string_view user,
                         std::string_view where) {
  return fmt::format("S-{:#x}: {}/{}@{}", id, database, user, where);
}

Reader first_row(std::string_view replies) {
  while (const auto message = take_message(replies)) {
    if (message->type == backend::kDataRow && message->body().size() >= 2)
      return Reader(message->body().substr(2));
  }
  return Reader(std::string_view());
}

std::optional<Refusal> first_error(std::string_view replies) {
  while (const auto message = take_message(replies)) {
    if (message->type != backend::kError) continue;
    return Refusal{std::string(error_field(message->body(), 'C')),
                   std::string(error_field(message->body(), 'M'))};
  }
  return std::nullopt;
}

bool has_only_scram_secret(const Config& config, const DatabaseConfig& database,
                           const std::string& user) {
  return resolve_password_command(config, database, user).empty() &&
         std::holds_alternative<ScramVerifier>(stored_secret(config, database, user));
}

Secret stored_secret(const Config& config, const DatabaseConfig& database, std::string_view user) {
  if (user == database.user && !database.password.empty()) return parse_secret(database.password);
  const std::string* listed = config.find_secret(user);
  return listed != nullptr ? parse_secret(*listed) : NoPassword{};
}

}  // namespace cistern
