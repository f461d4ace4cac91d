#include "pooler/control/host_monitor.h"

#include "pooler/log/log.h"

namespace cistern {
namespace {

// The users that the configuration offers for checks before any client has come, the best first.
std::vector<std::string> own_users(const Config& config, const DatabaseConfig& database) {
  std::vector<std::string> users;
  for (const std::string* user : {&config.settings.host_check_user, &database.user,
                                  &database.auth_user, &config.settings.auth_user}) {
    if (!user->empty() && !has_only_scram_secret(config, database, *user)) users.push_back(*user);
  }
  return users;
}

std::string role_of(const HostState& state) {
  const auto& report = state.report();
  if (!state.up() || !report) return "down: " + state.last_error();
  if (report->standby) return "a standby";
  if (report->timeline < state.highest_timeline()) {
    return fmt::format("a primary on timeline {}, and is fenced because it has been on timeline {}",
                       report->timeline, state.highest_timeline());
  }
  return fmt::format("a {}primary on timeline {}", report->read_only ? "read-only " : "",
                     report->timeline);
}

std::string fit_hosts_of(const HostList& list) {
  std::string names;
  for (std::size_t i = 0; i < list.hosts.size(); ++i) {
    if (list.group.fitness(i) != HostGroup::Fitness::Fit) continue;
    names += (names.empty() ? "" : ", ") + list.hosts[i]->text();
  }
  return names;
}

// Whether the host is one for reads that may go on holding a lock which the writer has released.
bool may_keep_locks(const HostList& list, const Host& host) {
  constexpr Duration kStaysBehind = std::chrono::seconds(1);
  const auto index = list.is_for_reads ? list.index_of(host) : std::nullopt;
  return index && (list.group.fitness(*index) != HostGroup::Fitness::Fit ||
                   list.group.lag(*index) >= kStaysBehind);
}

bool may_keep_locks(const std::vector<std::shared_ptr<HostList>>& lists, const Host& host) {
  return std::ranges::any_of(lists, [&](const auto& list) { return may_keep_locks(*list, host); });
}

}  // namespace

void HostMonitor::configure() {
  for (auto& [host, watched] : watched_) watched->lists.clear();
  for (const auto& [entry, list] : hosts_.lists()) {
    if (!list->watched()) continue;
    for (const auto& host : list->hosts) {
      auto& watched = watched_[host->text()];
      if (!watched) watched = std::make_shared<Watched>(host, environment_.make_host_probe());
      // Standbys are fenced before a new writer gets work.
      if (list->standbys) watched->lists.push_back(list->standbys);
      watched->lists.push_back(list);
    }
    if (list->standbys) list->standbys->group.update(list->max_lag);
    list->group.update(list->max_lag);
    retry_logins(*list);
  }
  std::erase_if(watched_, [this](const auto& entry) {
    if (!entry.second->lists.empty()) return false;
    entry.second->host->state = {};
    set_strands_reads(*entry.second, false);
    return true;
  });
}

void HostMonitor::advise() const {
  const Config& config = *config_;
  const std::string& user = config.settings.host_check_user;
  for (const auto& [entry, list] : hosts_.lists()) {
    const auto database = list->watched() ? config.find_database(entry) : std::nullopt;
    if (!database) continue;
    if (!user.empty() && has_only_scram_secret(config, *database, user)) {
      log_warning(
          "database {}: host_check_user \"{}\" has only a SCRAM secret, which cannot log in; "
          "give it a plain password or a password_command",
          entry, user);
    }
    if (entry == "*" || own_users(config, *database).empty()) {
      log_info("database {}: host checks start with the first client, and log in as its user{}",
               entry, entry == "*" ? "" : "; to start them sooner, set host_check_user");
    }
  }
}

void HostMonitor::retry_logins(const HostList& list) {
  for (const auto& host : list.hosts) {
    const auto found = watched_.find(host->text());
    if (found == watched_.end()) continue;
    host->state.forget_rejection();
    found->second->news = true;
  }
}

void HostMonitor::tick() {
  for (const auto& [host, watched] : watched_) {
    if (is_due(*watched)) start_check(watched);
  }
}

bool HostMonitor::is_due(const Watched& watched) const {
  if (watched.checking) return false;
  const Settings& settings = config_->settings;
  const HostState& state = watched.host->state;
  const Duration since = elapsed(watched.checked_at, now());
  if (state.rejects_checks()) return since >= settings.server_login_retry;
  if (state.status() == HostState::Status::Unknown && watched.news) return true;
  // Clients may be waiting for a promotion.
  const bool wanted = std::ranges::any_of(watched.lists, [](const auto& list) {
    return !list->group.any_fit() && !list->is_for_reads;
  });
  return since >= settings.host_check_interval || (wanted && state.up());
}

void HostMonitor::start_check(const std::shared_ptr<Watched>& watched) {
  watched->checked_at = now();
  watched->news = false;
  std::vector<DialPlan> logins;
  if (watched->probe->needs_login()) {
    logins = logins_for(*watched);
    if (logins.empty() && !watched->host->state.report()) return;
  }
  watched->checking = true;
  const HostQuestions questions{
      .configuration = std::ranges::any_of(watched->lists, &HostList::is_for_reads),
      .blocked_reads = may_keep_locks(watched->lists, *watched->host)};
  watched->probe->check(
      config_, std::move(logins), questions,
      environment_.control_loop().callback([this, watched, asked = environment_.now(),
                                            offered_logins = watched->probe->needs_login()](
                                               const std::expected<HostAnswer, DialError>& answer) {
        watched->checking = false;
        if (watched->lists.empty()) return;
        const bool rejected = !answer && answer.error().fault == Fault::Rejected;
        if (rejected && (watched->news || !offered_logins)) return start_check(watched);
        on_checked(*watched, asked, answer);
      }));
}

void HostMonitor::on_checked(Watched& watched, Time asked,
                             const std::expected<HostAnswer, DialError>& answer) {
  Host& host = *watched.host;
  const std::string before = role_of(host.state);
  if (answer) {
    const std::uint64_t had = host.state.report().value_or(HostReport{}).configuration;
    const std::uint64_t has = answer->report.configuration;
    host.state.observe(answer->report, asked, now());
    host.checked_address = answer->address;
    host.max_connections = answer->max_connections;
    if (had != 0 && has != 0 && had != has) on_reload_(host);
  } else {
    host.state.fail(answer.error().fault, answer.error().text(), now(),
                    config_->settings.host_check_timeout);
  }
  if (const std::string role = role_of(host.state); role != before) {
    answer ? log_info("host {} is {}", host.text(), role)
           : log_warning("host {} is {}", host.text(), role);
  }
  for (const auto& list : watched.lists) {
    update(*list);
    if (host.state.rejects_checks()) on_change_(*list);
  }
  set_strands_reads(watched,
                    (!answer || answer->may_block_reads) && may_keep_locks(watched.lists, host));
}

// For as long as it does, new routes must hear of it too.
void HostMonitor::set_strands_reads(Watched& watched, bool strands) {
  if (!std::exchange(watched.strands_reads, strands) && !strands) return;
  const std::string host = watched.host->text();
  for (const RoutePtr& home : directory_.routes()) {
    if (const auto its = home->standby_routes->find(host); its != home->standby_routes->end())
      its->second->strands_reads = strands;
  }
}

void HostMonitor::update(HostList& list) {
  const HostGroup before = list.group;
  if (!list.group.update(list.max_lag)) return;
  bool fitness_changed = false;
  for (std::size_t i = 0; i < list.hosts.size(); ++i) {
    const auto was = before.fitness(i);
    const auto is = list.group.fitness(i);
    fitness_changed |= (was == HostGroup::Fitness::Fit) != (is == HostGroup::Fitness::Fit);
    if (is == HostGroup::Fitness::Lagging && was != is) {
      log_warning("database {}: {} is behind max_replica_lag", list.entry, list.hosts[i]->text());
    }
    if (was != is && list.group.left_behind(i)) {
      log_warning(
          "database {}: standby {} gets no work until it is seen to follow the latest timeline",
          list.entry, list.hosts[i]->text());
    }
  }
  if (fitness_changed && list.is_for_reads) {
    log_info("database {}: reads go to {}", list.entry,
             list.group.any_fit() ? fit_hosts_of(list) : "the writer");
  } else if (fitness_changed && list.group.any_fit()) {
    log_info("database {}: work goes to {}", list.entry, fit_hosts_of(list));
  } else if (fitness_changed) {
    log_warning("database {}: no host is {}, so work waits", list.entry,
                keyword(list.group.target()));
  }
  on_change_(list);
}

// The configuration's own users, and then those of pools, with what their clients have proved.
std::vector<DialPlan> HostMonitor::logins_for(const Watched& watched) const {
  constexpr std::size_t kMostLogins = 8;
  const Config& config = *config_;
  std::vector<DialPlan> logins;
  const auto add = [&](std::string_view name, const std::string& user,
                       const LearntCredentials& learnt) {
    auto database = logins.size() < kMostLogins ? config.find_database(name) : std::nullopt;
    if (!database) return;
    database->connect_query.clear();
    database->target_session_attrs.reset();
    database->application_name = "cistern host check";
    logins.push_back({.config = config_,
                      .database = std::move(*database),
                      .user = user,
                      .learnt = learnt,
                      .host = watched.host->name,
                      .port = watched.host->port,
                      .timeout = config.settings.host_check_timeout,
                      .host_check = true,
                      .quiet = true});
  };
  // With half of the places at most, so that many entries cannot crowd the pools out.
  for (const auto& list : watched.lists) {
    const auto database = config.databases.find(list->entry);
    if (database == config.databases.end()) continue;
    for (const std::string& user : own_users(config, database->second)) {
      if (logins.size() < kMostLogins / 2) add(list->entry, user, {});
    }
  }
  auto routes = directory_.routes();
  std::erase_if(routes, [&](const auto& route) {
    return std::ranges::count(watched.lists, hosts_.list_for(route->database->name)) == 0;
  });
  std::ranges::partition(routes, [](const auto& route) { return route->clients > 0; });
  for (const auto& route : routes)
    add(route->database->name, route->user->name, route->credentials());
  return logins;
}

}  // namespace cistern
