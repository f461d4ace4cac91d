#include "insights/app/serve_command.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <list>

#include "insights/collect/database_probe.h"
#include "insights/collect/log_probe.h"
#include "insights/collect/pooler_probe.h"
#include "insights/logs/follower.h"
#include "insights/text/encoding.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"
#include "insights/web/dashboard.h"

namespace cistern::insights {
namespace {

constexpr const char* kTokenVariable = "CISTERN_INSIGHTS_TOKEN";
constexpr std::size_t kShortestToken = 8;

// The options, checked.
struct ServePlan {
  Endpoint database;
  std::optional<Endpoint> pooler;
  std::optional<PrefixPattern> prefix;
  ListenAddress address;
  AccessRules access;
  std::string history;
  std::int64_t retention = 0;
};

Result<std::string> read_token(const std::string& path) {
  const char* const variable = std::getenv(kTokenVariable);
  std::string token = variable == nullptr ? "" : variable;
  if (!path.empty()) {
    std::ifstream file(path);
    if (!file) return failure(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
    std::getline(file, token);
    std::string_view bytes = token;
    TextDecoder decoder(take_signature(bytes));
    token = decoder.decode(bytes, false);
    absl::StripTrailingAsciiWhitespace(&token);
  }
  if ((!path.empty() || !token.empty()) && token.size() < kShortestToken) {
    return failure(fmt::format("the token in {} must have at least {} characters",
                               path.empty() ? kTokenVariable : path, kShortestToken));
  }
  return token;
}

// One file a server, so that the histories of two never mix.
Result<std::string> default_history(const Endpoint& database) {
  const char* const state = std::getenv("XDG_STATE_HOME");
  const char* const home = std::getenv("HOME");
  const bool has_state = state != nullptr && *state != '\0';
  if (!has_state && home == nullptr) {
    return failure("HOME is not set, so --history must name a file");
  }
  const auto folder =
      (has_state ? state : std::filesystem::path(home) / ".local/state") / "cistern-insights";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return failure(fmt::format("cannot create {}: {}; --history names a file elsewhere",
                               folder.string(), error.message()));
  }
  std::string name = database.label();
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == ':'; }, '-');
  return folder / (name.substr(name.find_first_not_of('-')) + ".db");
}

Result<> plan_sources(const ServeOptions& options, ServePlan& plan) {
  const auto database = Endpoint::of(options.database);
  if (!database) return failure("--db: " + database.error());
  plan.database = *database;
  if (options.pooler) {
    const auto pooler = Endpoint::of(*options.pooler);
    if (!pooler) return failure("--pooler: " + pooler.error());
    plan.pooler = *pooler;
  }
  if (options.prefix) {
    auto prefix = PrefixPattern::compile(*options.prefix);
    if (!prefix) return failure(prefix.error());
    plan.prefix = std::move(*prefix);
  }
  if (options.log.empty()) return {};
  const auto readable = LogFollower(options.log, nullptr, [](const Event&) {}).poll();
  return readable ? Result<>() : failure("--log: " + readable.error());
}

Result<ServePlan> make_plan(const ServeOptions& options) {
  ServePlan plan;
  if (const auto sources = plan_sources(options, plan); !sources) return failure(sources.error());
  const auto address = ListenAddress::parse(options.listen);
  if (!address) return failure("--listen: " + address.error());
  const auto token = read_token(options.token_file);
  if (!token) return failure(token.error());
  if (token->empty() && !address->is_loopback()) {
    return failure(
        fmt::format("other machines can reach {}, so a token or password is required: put "
                    "one in {} or in a file named by --token-file",
                    address->host, kTokenVariable));
  }
  plan.address = *address;
  plan.access = {*token, options.allowed_hosts, address->is_loopback()};

  plan.retention = parse_duration(options.retention).value_or(0);
  if (plan.retention < 3600) {
    return failure("--retention must be an hour or more, such as 12h, 7d or 4w");
  }
  const auto history = options.history.empty() ? default_history(plan.database) : options.history;
  if (!history) return failure(history.error());
  // SQLite gives some relative names, such as :memory:, a meaning of their own.
  plan.history = std::filesystem::absolute(*history);
  return plan;
}

// PostgreSQL does not tell pg_monitor how many CPUs it has, but one on this machine has ours.
int server_cpus(const ServeOptions& options, const Endpoint& database) {
  if (options.cpus > 0) return options.cpus;
  return database.is_local() ? static_cast<int>(std::thread::hardware_concurrency()) : 0;
}

}  // namespace

Result<> run_serve(const ServeOptions& options) {
  const auto plan = make_plan(options);
  if (!plan) return failure(plan.error());
  const auto recorder = Recorder::open(plan->history, plan->retention);
  if (!recorder) return failure(recorder.error());

  // Blocked before any thread starts, so that only sigwait() sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  StatusBoard board;
  board.update([&](Status& status) {
    status.database.label = plan->database.label();
    status.pooler.label = plan->pooler ? plan->pooler->label() : "";
    status.log.label = printable(options.log);
    status.retention = plan->retention;
  });
  const Dashboard dashboard(plan->history, board, plan->access);
  const auto server = HttpServer::start(
      plan->address, [&](const Request& request) { return dashboard.handle(request); });
  if (!server) return failure(server.error());

  std::list<Sampler> samplers;
  const auto sample = [&](std::unique_ptr<Probe> probe, SourceStatus Status::* slot) {
    samplers.emplace_back(std::move(probe), slot, **recorder, board);
  };
  sample(std::make_unique<DatabaseProbe>(DatabaseProbeOptions{
             options.database, server_cpus(options, plan->database), options.store_literals}),
         &Status::database);
  if (options.pooler) sample(std::make_unique<PoolerProbe>(*options.pooler), &Status::pooler);
  if (!options.log.empty()) {
    sample(std::make_unique<LogProbe>(options.log, plan->prefix), &Status::log);
  }

  fmt::print("Dashboard: {}\nHistory:   {}\n", server->address().url(), plan->history);
  std::fflush(stdout);
  int received = 0;
  sigwait(&stop_signals, &received);
  return {};
}

}  // namespace cistern::insights
