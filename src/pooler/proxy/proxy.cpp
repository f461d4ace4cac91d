#include "pooler/proxy/proxy.h"

#include <future>

#include "pooler/log/log.h"
#include "pooler/proxy/acceptor.h"
#include "pooler/proxy/client.h"

namespace cistern {
namespace {

constexpr auto kSweepPeriod = std::chrono::milliseconds(100);

void run_and_wait(Worker& worker, const std::function<void()>& task) {
  std::promise<void> done;
  std::future<void> finished = done.get_future();
  worker.post([&task, done = std::move(done)]() mutable {
    task();
    done.set_value();
  });
  finished.wait();
}

}  // namespace

Proxy::Proxy(std::shared_ptr<const Runtime> runtime, int workers, std::unique_ptr<Loop> control)
    : runtime_(std::move(runtime)),
      control_(std::move(control)),
      directory_(workers),
      resolver_(runtime_->settings()),
      console_route_(directory_.route(kConsoleDatabase, "pgbouncer").route),
      blocking_("dial", 1024),
      computing_("crypto", workers, 10),
      directories_("directory", 32) {}

Proxy::~Proxy() = default;

std::expected<std::unique_ptr<Proxy>, std::string> Proxy::start(
    std::shared_ptr<const Runtime> runtime, int workers) {
  auto control = Loop::make_epoll();
  if (!control) return std::unexpected("cannot use epoll: " + control.error());
  const IoBackend wanted = runtime->settings().io_backend;
  std::unique_ptr<Proxy> proxy(new Proxy(std::move(runtime), workers, std::move(*control)));
  auto started =
      proxy->start_workers(workers, wanted == IoBackend::Auto ? IoBackend::IoUring : wanted);
  if (!started && wanted == IoBackend::Auto) {
    log_info("{}; using epoll", started.error());
    started = proxy->start_workers(workers, IoBackend::Epoll);
  }
  if (!started) return std::unexpected(started.error());
  proxy->supervisor_.reconfigure(nullptr);
  return proxy;
}

std::expected<void, std::string> Proxy::start_workers(int count, IoBackend backend) {
  workers_.clear();
  backend_ = backend;
  for (int index = 0; index < count; ++index) {
    workers_.push_back(std::make_unique<Worker>(*this, index, runtime_));
    if (const auto started = workers_.back()->start(backend); !started) {
      return std::unexpected(fmt::format("cannot use {}: {}", keyword(backend), started.error()));
    }
  }
  return {};
}

void Proxy::listen(std::vector<Listener> listeners) {
  on_first_worker([&] { acceptor_ = std::make_unique<Acceptor>(worker(0), std::move(listeners)); });
  supervisor_.allow_dials(true);
  supervisor_.reconfigure(nullptr);
}

void Proxy::run_once() {
  control_->run_once(swept_at_ + kSweepPeriod);
  if (now() >= swept_at_ + kSweepPeriod) {
    swept_at_ = now();
    supervisor_.sweep();
    refresh_dns();
    crowded_ = runtime_->settings().busy_batching && cpu_pressure_.saturated();
  }
  const bool finished =
      mode_ == Mode::WaitForServers
          ? supervisor_.count_servers({}) == 0
          : mode_ == Mode::WaitForClients && all_clients_->clients <= console_route_->clients;
  if (finished && last_replies_sent()) {
    log_info("{} connections dropped, exiting",
             mode_ == Mode::WaitForServers ? "server" : "client");
    shut_down(Mode::Stopped);
  }
}

// A server is free before its client has read everything. Waits for that, up to suspend_timeout.
bool Proxy::last_replies_sent() {
  if (exit_by_ == Time()) exit_by_ = expiry(now(), runtime_->settings().suspend_timeout);
  bool sent = true;
  visit_workers([&](Worker& each) {
    each.for_each_client([&](Client& client) { sent &= client.backlog() == 0; });
  });
  return sent || now() >= exit_by_;
}

void Proxy::refresh_dns() {
  if (now() - dns_refreshed_at_ < std::chrono::seconds(1) || resolver_.counts().names == 0) return;
  dns_refreshed_at_ = now();
  blocking_.run([this] {
    for (Resolver::Removal& gone : resolver_.refresh()) {
      control_->post([this, gone = std::move(gone)] {
        supervisor_.retire(
            [&](const Server& server) {
              return server.endpoint.host == gone.host &&
                     server.endpoint.address.with_port(0) == gone.address;
            },
            "obsolete connection");
      });
    }
  });
}

// Steering

void Proxy::visit_workers(const std::function<void(Worker&)>& visit) {
  for (const auto& each : workers_) run_and_wait(*each, [&] { visit(*each); });
}

void Proxy::on_first_worker(const std::function<void()>& task) { run_and_wait(worker(0), task); }

void Proxy::reconfigure(std::shared_ptr<const Runtime> runtime) {
  const auto before = std::exchange(runtime_, std::move(runtime));
  resolver_.configure(runtime_->settings());
  visit_workers([this](Worker& each) { each.reconfigure(runtime_); });
  on_first_worker([this] { acceptor_->tune(runtime_->settings()); });
  supervisor_.reconfigure(before.get());
}

void Proxy::shut_down(Mode mode) {
  mode_ = mode;
  on_first_worker([&] { mode == Mode::Stopped ? acceptor_->close_all() : acceptor_->close_tcp(); });
  if (mode == Mode::WaitForServers) set_paused({}, true);
}

void Proxy::set_paused(std::string_view database, bool paused) {
  (database.empty() ? paused_ : directory_.database(database)->paused) = paused;
  supervisor_.reconfigure(nullptr);
  for (const auto& route : directory_.routes()) {
    if (paused && (database.empty() || route->database->name == database)) {
      prompt_borrowers(route, true);
    }
  }
}

void Proxy::disconnect_clients(std::string_view database, std::string_view message) {
  visit_workers([&](Worker& each) {
    each.for_each_client([&](Client& client) {
      const Route* its = client.route();
      if (its == nullptr || client.is_console()) return;
      if (database.empty() || its->database->name == database) client.refuse(message);
    });
  });
}

void Proxy::refuse_waiters(const std::shared_ptr<Route>& route, const Refusal& refusal) {
  for (const auto& each : workers_) {
    each->post([&home = *each, route, refusal] { home.refuse_waiters(*route, refusal); });
  }
}

void Proxy::prompt_borrowers(const std::shared_ptr<Route>& route, bool all) {
  for (const auto& each : workers_) {
    each->post([&home = *each, route, all] {
      for (Server* server : std::vector(home.servers())) {
        if (server->route != route || server->borrower() == nullptr) continue;
        if (all || server->close_reason != nullptr) server->borrower()->on_server_unwanted();
      }
    });
  }
}

// Reporting

std::vector<ConnectionInfo> Proxy::describe_clients() {
  std::vector<ConnectionInfo> clients;
  visit_workers([&](Worker& each) {
    each.for_each_client([&](Client& client) {
      if (!client.is_closed()) clients.push_back(client.describe());
    });
  });
  std::ranges::sort(clients, {}, &ConnectionInfo::id);
  return clients;
}

std::vector<ConnectionInfo> Proxy::describe_servers() {
  std::vector<ConnectionInfo> servers = supervisor_.describe_servers();
  std::ranges::sort(servers, {}, &ConnectionInfo::id);
  visit_workers([&](Worker& each) {
    for (const Server* server : each.servers()) {
      const auto info = std::ranges::lower_bound(servers, server->id, {}, &ConnectionInfo::id);
      if (info == servers.end() || info->id != server->id) continue;
      info->state = "active";
      server->describe(*info);
    }
  });
  return servers;
}

std::vector<PoolInfo> Proxy::describe_pools() {
  const auto routes = directory_.routes();
  std::vector<PoolInfo> pools;
  pools.reserve(routes.size());
  for (const auto& each : routes) {
    pools.push_back({each.get(), each->database->name, each->user->name,
                     supervisor_.is_dialing(*each) ? 1 : 0,
                     elapsed(each->pool.census().longest_wait, Clock::now())});
  }
  visit_workers([&](Worker& each) {
    for (std::size_t i = 0; i < routes.size(); ++i)
      pools[i].stats += routes[i]->lane(each.index()).stats;
  });
  return pools;
}

std::vector<std::pair<int, Address>> Proxy::describe_listeners() {
  std::vector<std::pair<int, Address>> listeners;
  on_first_worker([&] {
    for (const Listener& each : acceptor_->listeners())
      listeners.emplace_back(each.fd(), each.address());
  });
  return listeners;
}

// Requests from workers

int Proxy::connections() const {
  int count = 0;
  for (const auto& worker : workers_) count += worker->load();
  return count;
}

Worker& Proxy::least_loaded_worker() {
  return **std::ranges::min_element(workers_, {}, [](const auto& each) { return each->load(); });
}

std::shared_ptr<Route> Proxy::route(std::string_view database, std::string_view user,
                                    const Config& config) {
  if (config.databases.contains(database)) return directory_.route(database, user).route;
  Directory::Found found = directory_.route(database, user, login_limit(config.settings));
  if (found.new_database) log_info("registered new auto-database: {}", database);
  return std::move(found.route);
}

void Proxy::return_server(Server& server, Time now, Worker* here) {
  const Pool::Return next = server.route->pool.give_back(server, now);
  if (next.to == Pool::Return::To::Close) {
    server.close_reason = next.reason;
    close_server(server);
  } else if (next.to == Pool::Return::To::Worker) {
    Worker& there = worker(next.worker);
    if (&there == here) return there.receive(server);
    there.post([&there, &server] { there.receive(server); });
  }
}

void Proxy::close_server(Server& server) {
  control_->post([this, &server] { supervisor_.close(server); });
}

void Proxy::ask_for_server(Route& route) {
  control_->post([this, shared = route.shared_from_this()] { supervisor_.tend(shared); });
}

void Proxy::ask_for_replication_server(std::shared_ptr<Route> route, ReplicationRequest request) {
  control_->post([this, route = std::move(route), request = std::move(request)]() mutable {
    supervisor_.request_replication(route, std::move(request));
  });
}

void Proxy::retry_logins(std::shared_ptr<Route> route) {
  if (!shutting_down()) route->set_failure(std::nullopt, {});
  control_->post([this, route = std::move(route)] { supervisor_.retry_logins(route); });
}

void Proxy::begin_listening(std::shared_ptr<Route> route,
                            std::function<void(std::optional<Refusal>)> answer) {
  control_->post([this, route = std::move(route), answer = std::move(answer)] {
    auto refusal = supervisor_.refuse_listening(route);
    if (!refusal) supervisor_.set_listening(route, true);
    answer(std::move(refusal));
  });
}

void Proxy::end_listening(std::shared_ptr<Route> route) {
  control_->post([this, route = std::move(route)] { supervisor_.set_listening(route, false); });
}

void Proxy::run_command(ConsoleRequest request) {
  control_->post([this, request = std::move(request)]() mutable {
    if (mode_ != Mode::Stopped) on_command(std::move(request));
  });
}

void Proxy::cancel_command(std::uint64_t client) {
  control_->post([this, client] { on_command_cancelled(client); });
}

void Proxy::on_console_closed(std::uint64_t client) {
  control_->post([this, client] { on_console_left(client); });
}

}  // namespace cistern
