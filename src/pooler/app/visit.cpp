#include "pooler/app/visit.h"

#include <fmt/core.h>

#include "pooler/runtime/cures.h"
#include "pooler/runtime/server_login.h"
#include "pooler/wire/writer.h"

namespace cistern {

DialPlan Visit::plan(ConfigPtr config, DatabaseConfig entry, std::size_t host, std::string user) {
  if (entry.dbname.empty()) entry.dbname = "postgres";
  DialPlan plan{.config = std::move(config), .database = std::move(entry), .user = std::move(user)};
  const Settings& settings = plan.config->settings;
  plan.host = plan.database.hosts.empty() ? settings.unix_socket_dir : plan.database.hosts[host];
  plan.port = plan.database.port_of(host);
  plan.timeout = settings.server_connect_timeout;
  plan.quiet = true;
  return plan;
}

std::expected<Visit, Visit::Failure> Visit::begin(const DialPlan& plan) {
  Resolver resolver(plan.config->settings);
  ScramKeyCache keys;
  PasswordSource passwords;
  DialResult server = dial(plan, {resolver, keys, passwords});
  if (!server) return std::unexpected(Failure{server.error(), cure_for(server.error(), plan)});
  return Visit(std::move(*server), plan.timeout);
}

Visit::Visit(OpenedServer server, Duration timeout)
    : identity_(std::move(server.identity)),
      socket_(std::move(server.fd), as_tls_session(std::move(server.tls)), kNever),
      timeout_(timeout) {}

Visit::~Visit() {
  if (socket_.fd() < 0) return;
  Buffer goodbye;
  write_empty(goodbye, frontend::kTerminate);
  std::ignore = socket_.send(goodbye.view());
}

std::expected<Visit::Row, DialError> Visit::ask(std::string_view sql,
                                                std::optional<std::string_view> argument) {
  Buffer out;
  Writer(out, frontend::kParse).text("").text(sql).u16(0);
  {
    Writer bind(out, frontend::kBind);
    bind.text("").text("").u16(0).u16(argument ? 1 : 0);
    if (argument) bind.value(*argument);
    bind.u16(0);
  }
  Writer(out, frontend::kExecute).text("").u32(1);
  write_empty(out, frontend::kSync);
  socket_.set_deadline(expiry(Clock::now(), timeout_));
  if (const auto sent = socket_.send(out.view()); !sent)
    return std::unexpected(socket_failure(sent.error()));

  std::expected<Row, DialError> answer;
  for (Buffer in;;) {
    const auto message = receive_message(socket_, in);
    if (!message) return std::unexpected(answer ? message.error() : answer.error());
    if (message->type == backend::kReady) return answer;
    if (message->type == backend::kError) answer = std::unexpected(server_error(message->body()));
    if (message->type == backend::kDataRow && answer) {
      Reader reader(message->body());
      for (int left = reader.u16(); left > 0; --left)
        answer->emplace_back(reader.value().value_or(""));
    }
    in.consume(message->size);
  }
}

std::string Visit::description() const {
  // No more than its number, as this goes to a terminal and into a configuration file.
  std::string_view version = reported("server_version");
  version = version.substr(0, version.find_first_not_of("0123456789."));
  return fmt::format("PostgreSQL {}{}, {}", version,
                     reported("in_hot_standby") == "on" ? ", a standby" : "",
                     encrypted() ? "over TLS" : "without TLS");
}

}  // namespace cistern
