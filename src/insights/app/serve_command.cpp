#include "insights/app/serve_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <set>

#include "insights/app/monitor.h"
#include "insights/app/token.h"
#include "insights/web/dashboard.h"
#include "insights/web/listener.h"

namespace cistern::insights {
namespace {

// The options, checked.
struct ServePlan {
  std::vector<MonitorPlan> servers;
  ListenAddress address;
  std::string token;  // empty if the user gave none
};

std::string file_name_of(const Endpoint& database) {
  std::string name = database.label();
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == ':'; }, '-');
  return name.substr(name.find_first_not_of('-'));
}

Result<std::filesystem::path> state_folder() {
  const char* const state = std::getenv("XDG_STATE_HOME");
  const char* const home = std::getenv("HOME");
  const bool has_state = state != nullptr && *state != '\0';
  if (!has_state && home == nullptr) {
    return failure("HOME is not set, so --history must name a file");
  }
  auto folder =
      (has_state ? state : std::filesystem::path(home) / ".local/state") / "cistern-insights";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return failure(fmt::format("cannot create {}: {}; --history names a file elsewhere",
                               folder.string(), error.message()));
  }
  return folder;
}

// One file a server, so that the histories of two never mix. Of several servers, the file that
// --history names stays with the one that it holds, and the others get files beside it.
Result<> place_histories(const std::string& named, std::vector<MonitorPlan>& servers) {
  if (named.empty()) {
    const auto folder = state_folder();
    if (!folder) return failure(folder.error());
    for (MonitorPlan& each : servers) {
      each.history = std::filesystem::absolute(*folder / (file_name_of(each.database) + ".db"));
    }
    return {};
  }
  // SQLite gives some relative names, such as :memory:, a meaning of their own.
  const std::filesystem::path path = std::filesystem::absolute(named);
  const auto beside = [&](const MonitorPlan& server) {
    return path.parent_path() / fmt::format("{}-{}{}", path.stem().string(),
                                            file_name_of(server.database),
                                            path.extension().string());
  };
  // A lone server without a file of its own is taken for the owner, perhaps under a new address.
  std::error_code error;
  const bool shared = servers.size() > 1 || std::filesystem::exists(beside(servers.front()), error);
  const std::string recorded = shared ? recorded_server(path) : "";
  const std::string owner = recorded.empty() ? servers.front().database.label() : recorded;
  for (MonitorPlan& each : servers) {
    each.history = each.database.label() == owner ? path : beside(each);
  }
  return {};
}

Result<std::vector<MonitorPlan>> plan_servers(const ServeOptions& options) {
  std::vector<MonitorPlan> servers;
  std::set<std::string> labels;
  for (const ServerOptions& server : options.servers) {
    auto plan = MonitorPlan::of(server, options);
    if (!plan) return failure(plan.error());
    if (!labels.insert(plan->database.label()).second) {
      return failure(fmt::format("--db names {} twice; one connection sees all its databases",
                                 plan->database.label()));
    }
    servers.push_back(std::move(*plan));
  }
  return servers;
}

Result<ServePlan> make_plan(const ServeOptions& options) {
  auto servers = plan_servers(options);
  if (!servers) return failure(servers.error());
  const auto address = ListenAddress::parse(options.listen);
  if (!address) return failure("--listen: " + address.error());
  const auto token = given_token(options.token_file);
  if (!token) return failure(token.error());
  if (token->empty() && !address->is_loopback()) {
    return failure(
        fmt::format("other machines can reach {}, so a token or password is required: put "
                    "one in {} or in a file named by --token-file",
                    address->host, kTokenVariable));
  }
  if (auto placed = place_histories(options.history, *servers); !placed) {
    return failure(placed.error());
  }
  return ServePlan{std::move(*servers), *address, *token};
}

}  // namespace

Result<> run_serve(const ServeOptions& options) {
  const auto plan = make_plan(options);
  if (!plan) return failure(plan.error());
  ClientDirectory clients;
  std::list<Monitor> monitors;
  std::vector<WatchedServer> watched;
  for (const MonitorPlan& each : plan->servers) {
    auto recorder = Recorder::open(each.history, each.database.label(), each.retention);
    if (!recorder) return failure(recorder.error());
    watched.push_back(monitors.emplace_back(each, std::move(*recorder)).watched());
  }
  const std::string token_path =
      (options.history.empty() ? plan->servers.front().history : options.history) + ".token";
  const auto token = plan->token.empty() ? kept_token(token_path) : plan->token;
  if (!token) return failure(token.error());

  // Blocked before any thread starts, so that only sigwait() sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  const Dashboard dashboard(watched, {*token, options.allowed_hosts, plan->address.is_loopback()});
  ListenAddress address = plan->address;
  const auto server =
      serve_on(address, [&](const HttpRequest& request) { return dashboard.handle(request); });
  if (!server) return failure(server.error());
  for (Monitor& monitor : monitors) monitor.start(clients);

  // A token of the user's own may serve elsewhere too, so it is never printed.
  fmt::print("Dashboard: {}{}\n", address.url(), plan->token.empty() ? "?token=" + *token : "");
  for (const WatchedServer& each : watched) fmt::print("History:   {}\n", each.history_path);
  if (plan->token.empty()) fmt::print("Token:     {}\n", token_path);
  std::fflush(stdout);
  int received = 0;
  sigwait(&stop_signals, &received);
  return {};
}

}  // namespace cistern::insights
