#include "pooler/app/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "pooler/app/diagnosis.h"
#include "pooler/app/visit.h"
#include "pooler/config/load.h"
#include "pooler/runtime/activation.h"
#include "pooler/session/startup.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

void print_problems(std::string_view kind, const Problems& problems) {
  for (const Problem& each : problems) fmt::print(stderr, "{}: {}\n", kind, each.text());
}

// --connect: logs in to every host of every entry, and tries auth_query.
class ConnectionCheck {
 public:
  explicit ConnectionCheck(ConfigPtr config) : config_(std::move(config)) {}

  bool run() {
    for (const DatabaseConfig* entry : entries_of(*config_)) {
      const std::vector<std::string> users = users_for(*entry);
      bool suitable = false;
      for (std::size_t host = 0; host < std::max<std::size_t>(entry->hosts.size(), 1); ++host)
        suitable |= try_host(*entry, host, users);
      if (!suitable && entry->target() != TargetSessionAttrs::Any) {
        fail(fmt::format("database \"{}\"", entry->name),
             fmt::format("no host suits target_session_attrs={}", keyword(entry->target())));
      }
      try_lookup(AuthLookup::of(*config_, *entry));
    }
    return passed_;
  }

 private:
  static std::string subject_of(const DialPlan& plan) {
    return fmt::format("database \"{}\" at {}:{} as \"{}\"", plan.database.name, plan.host,
                       plan.port, plan.user);
  }

  void fail(std::string_view subject, std::string_view why) {
    std::fflush(stdout);
    fmt::print(stderr, "error: {}: {}\n", subject, why);
    passed_ = false;
  }

  // Who is sure to be meant for the entry, or else a few listed users, of whom one must get in.
  std::vector<std::string> users_for(const DatabaseConfig& entry) const {
    constexpr std::size_t kMostGuesses = 5;
    if (!entry.user.empty()) return {entry.user};
    for (const GivenLogin& login : config_->given_logins) {
      if (login.database == entry.name) return {login.user};
    }
    std::vector<std::string> users;
    if (const auto lookup = AuthLookup::of(*config_, entry); !lookup.user.empty())
      users.push_back(lookup.user);
    for (const bool needs_client : {false, true}) {
      for (const auto& user : config_->user_list) {
        if (users.size() < kMostGuesses && std::ranges::count(users, user.first) == 0 &&
            has_only_scram_secret(*config_, entry, user.first) == needs_client)
          users.push_back(user.first);
      }
    }
    if (users.empty()) users.emplace_back("postgres");
    return users;
  }

  // Returns whether the host may serve the entry, as far as can be told.
  bool try_host(const DatabaseConfig& entry, std::size_t host,
                const std::vector<std::string>& users) {
    std::vector<std::pair<std::string, Visit::Failure>> failures;
    for (const std::string& user : users) {
      const DialPlan plan = Visit::plan(config_, entry, host, user);
      const auto visit = Visit::begin(plan);
      if (visit || visit.error().error.wrong_role) {
        fmt::print("ok: {}: {}\n", subject_of(plan),
                   visit ? visit->description() : visit.error().error.text());
        return visit.has_value();
      }
      failures.emplace_back(subject_of(plan), visit.error());
      if (visit.error().error.fault != Fault::Rejected) break;
    }
    // A client that proves a SCRAM secret gives the pooler what it lacks now.
    const bool untried = entry.user.empty() && std::ranges::all_of(failures, [](const auto& each) {
                           return each.second.error.lacks_secret;
                         });
    if (untried) {
      fmt::print("ok: {}: the server answers, but only a client's login can give the password\n",
                 failures.front().first);
      return true;
    }
    for (const auto& [subject, failure] : failures) {
      if (!failure.error.lacks_secret || !entry.user.empty()) fail(subject, failure.text());
    }
    return false;
  }

  void try_lookup(const AuthLookup& lookup) {
    if (lookup.user.empty() || lookup.database == nullptr ||
        !tried_.insert({lookup.database_name, lookup.user, lookup.query}).second)
      return;
    DatabaseConfig entry = *lookup.database;
    if (entry.dbname.empty() && lookup.database_name != "*") entry.dbname = lookup.database_name;
    const std::string subject =
        fmt::format("auth_query in \"{}\" as \"{}\"", lookup.database_name, lookup.user);
    std::string obstacle;
    for (std::size_t host = 0; host < std::max<std::size_t>(entry.hosts.size(), 1); ++host) {
      auto visit = Visit::begin(Visit::plan(config_, entry, host, lookup.user));
      if (!visit) {
        obstacle = visit.error().text();
        continue;
      }
      const auto row = visit->ask(lookup.query, lookup.user);
      if (!row) {
        return fail(subject, row.error().text() +
                                 "\n  run the SQL that cistern init writes, which makes a function "
                                 "that auth_user may call");
      }
      if (!row->empty() && row->size() != 2)
        return fail(subject, "it must return two columns: the user's name and secret");
      return fmt::print("ok: {}\n", subject);
    }
    fail(subject, obstacle);
  }

  const ConfigPtr config_;
  std::set<std::array<std::string, 3>> tried_;  // lookups
  bool passed_ = true;
};

SocketResult<BlockingSocket> connect_to_pooler(const Settings& settings, Time deadline) {
  if (settings.listen_addr.empty())
    return BlockingSocket::connect(settings.unix_socket_dir, settings.listen_port, settings,
                                   deadline);
  std::string host = settings.listen_addr.front();
  if (host == "*" || host == "0.0.0.0") host = "127.0.0.1";
  if (host == "::") host = "::1";
  const auto addresses = Resolver(settings).resolve(host, settings.listen_port, deadline);
  if (!addresses) return std::unexpected(SocketError{.message = addresses.error()});
  SocketResult<BlockingSocket> socket = std::unexpected(SocketError{});
  for (const Address& address : *addresses) {
    if (!socket) socket = BlockingSocket::connect(address, settings, deadline);
  }
  return socket;
}

// A worker answers a request for GSS encryption with no login, and without a server.
SocketResult<> greet_pooler(const Settings& settings) {
  auto socket = connect_to_pooler(settings, Clock::now() + std::chrono::seconds(5));
  if (!socket) return std::unexpected(socket.error());
  Buffer bytes;
  Writer(bytes, '\0').u32(kGssRequestCode);
  if (auto sent = socket->send(bytes.view()); !sent) return sent;
  if (auto received = socket->receive(bytes); !received) return received;
  bytes.clear();
  write_empty(bytes, frontend::kTerminate);
  std::ignore = socket->send(bytes.view());
  return {};
}

}  // namespace

int check(const CommandLine& command_line) {
  auto [config, found] = check_config(command_line.config_file, Variables::of_process());
  const std::string file = config.settings.conffile;
  // With a line missing, a diagnosis would blame what depends on it.
  const Findings diagnosed = found.errors.empty() ? diagnose(config) : Findings();
  for (std::string& problem : activation_problems(config))
    found.errors.push_back({file, 0, std::move(problem)});
  print_problems("warning", found.warnings);
  print_problems("warning", diagnosed.warnings);
  print_problems("error", found.errors);
  print_problems("error", diagnosed.errors);
  if (!found.errors.empty() || !diagnosed.errors.empty()) return 1;
  fmt::print("{}\n", Problem{file, 0, "the configuration is valid"}.text());
  if (!command_line.connect) return 0;
  const auto active = activate(std::move(config));
  if (!active) print_problems("error", {{file, 0, active.error()}});
  return active && ConnectionCheck(*active).run() ? 0 : 1;
}

int check_health(const CommandLine& command_line) {
  // A mistake that was made in the file since the start does not make the running pooler ill.
  const Settings settings =
      check_config(command_line.config_file, Variables::of_process()).config.settings;
  const auto answer = greet_pooler(settings);
  if (!answer) {
    fmt::print(stderr, "no answer on port {}: {}\n", settings.listen_port, answer.error().message);
    return 1;
  }
  fmt::print("ok\n");
  return 0;
}

}  // namespace cistern
