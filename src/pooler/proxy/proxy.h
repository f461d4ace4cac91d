#pragma once

#include "pooler/net/listener.h"
#include "pooler/process/cpu_pressure.h"
#include "pooler/proxy/cancel_router.h"
#include "pooler/proxy/directory.h"
#include "pooler/proxy/login_limit.h"
#include "pooler/proxy/supervisor.h"
#include "pooler/proxy/worker.h"

namespace cistern {

class Acceptor;

// A query sent to the console database.
struct ConsoleRequest {
  std::uint64_t client = 0;
  std::string user;
  bool owner = false;  // came by Unix socket from the process's own user, as "pgbouncer"
  std::string text;
  std::function<void(std::string)> reply;  // takes whole messages, up to ReadyForQuery
};

// The running pooler: the workers, what they share, and the control thread's means of steering
// them.
//
// The thread that makes it is the control thread, and must keep calling `run_once`. It lives until
// the process exits.
class Proxy {
 public:
  static std::expected<std::unique_ptr<Proxy>, std::string> start(
      std::shared_ptr<const Runtime> runtime, int workers);
  ~Proxy();

  // For the control thread

  // Begins to accept clients and to open servers.
  void listen(std::vector<Listener> listeners);
  void run_once();
  Time now() const { return control_->now(); }
  const std::shared_ptr<const Runtime>& runtime() const { return runtime_; }
  Supervisor& supervisor() { return supervisor_; }
  IoBackend backend() const { return backend_; }

  // Returns once every worker has the new configuration.
  void reconfigure(std::shared_ptr<const Runtime> runtime);
  // Runs `visit` on each worker's thread in turn, and waits for it.
  void visit_workers(const std::function<void(Worker&)>& visit);

  enum class Mode : std::uint8_t { Running, WaitForClients, WaitForServers, Stopped };
  Mode mode() const { return mode_; }
  void shut_down(Mode mode);
  bool paused() const { return paused_; }
  // An empty name means the whole pooler, here and below.
  void set_paused(std::string_view database, bool paused);
  void disconnect_clients(std::string_view database, std::string_view message);
  void refuse_waiters(const std::shared_ptr<Route>& route, const Refusal& refusal);
  // Tells the borrowers of the route's retired servers, or of all its servers, that they are
  // unwanted.
  void prompt_borrowers(const std::shared_ptr<Route>& route, bool all);

  std::vector<ConnectionInfo> describe_clients();
  std::vector<ConnectionInfo> describe_servers();
  std::vector<PoolInfo> describe_pools();
  std::vector<std::pair<int, Address>> describe_listeners();

  // These are called on the control thread.
  std::function<void(ConsoleRequest)> on_command;
  std::function<void(std::uint64_t client)> on_command_cancelled;
  std::function<void(std::uint64_t client)> on_console_left;

  // For any thread

  Loop& control() { return *control_; }
  Directory& directory() { return directory_; }
  CancelRouter& cancel_router() { return cancel_router_; }
  Resolver& resolver() { return resolver_; }
  ScramKeyCache& key_cache() { return key_cache_; }
  DialTools dial_tools() { return {resolver_, key_cache_, passwords_}; }
  TaskPool& blocking() { return blocking_; }            // waits for servers and peers
  LoginHelpers& computing() { return computing_; }      // TLS handshakes, PBKDF2
  LoginHelpers& directories() { return directories_; }  // PAM, LDAP, the system's users
  Worker& worker(int index) { return *workers_[index]; }
  int worker_count() const { return static_cast<int>(workers_.size()); }
  Worker& least_loaded_worker();
  // Clients' connections, logged in or not.
  int connections() const;
  std::uint64_t next_id() { return last_id_.fetch_add(1, std::memory_order_relaxed) + 1; }
  // Whether workers should gather events; see busy_batching.
  bool crowded() const { return crowded_.load(std::memory_order_relaxed); }
  bool shutting_down() const { return mode_ != Mode::Running; }
  const std::shared_ptr<Account>& all_clients() const { return all_clients_; }
  const std::shared_ptr<Route>& console_route() const { return console_route_; }
  // Null if it would be one more of too many pools for `*` that no server has accepted.
  std::shared_ptr<Route> route(std::string_view database, std::string_view user,
                               const Config& config);

  // Sends a detached server to its next waiter, to its pool, or to be closed. `here` is the calling
  // worker, if it is one.
  void return_server(Server& server, Time now, Worker* here);
  void close_server(Server& server);
  void ask_for_server(Route& route);
  void ask_for_replication_server(std::shared_ptr<Route> route, ReplicationRequest request);
  void retry_logins(std::shared_ptr<Route> route);
  // Asks that one of the route's servers may listen for notifications. `answer` is called on the
  // control thread. Unless it is given a refusal, `end_listening` must follow.
  void begin_listening(std::shared_ptr<Route> route,
                       std::function<void(std::optional<Refusal>)> answer);
  void end_listening(std::shared_ptr<Route> route);
  void run_command(ConsoleRequest request);
  void cancel_command(std::uint64_t client);
  void on_console_closed(std::uint64_t client);

 private:
  friend struct Handover;

  Proxy(std::shared_ptr<const Runtime> runtime, int workers, std::unique_ptr<Loop> control);
  std::expected<void, std::string> start_workers(int count, IoBackend backend);
  void on_first_worker(const std::function<void()>& task);
  bool last_replies_sent();
  void refresh_dns();

  std::shared_ptr<const Runtime> runtime_;
  std::unique_ptr<Loop> control_;
  Directory directory_;
  Resolver resolver_;
  ScramKeyCache key_cache_;
  PasswordSource passwords_;
  Supervisor supervisor_{*this};
  const std::shared_ptr<Account> all_clients_ = std::make_shared<Account>("");
  const std::shared_ptr<Route> console_route_;
  std::atomic<std::uint64_t> last_id_{0};
  std::atomic<Mode> mode_{Mode::Running};
  bool paused_ = false;
  IoBackend backend_ = IoBackend::Auto;
  CpuPressure cpu_pressure_;
  std::atomic<bool> crowded_{false};
  Time swept_at_;
  Time exit_by_;
  Time dns_refreshed_at_;
  CancelRouter cancel_router_{*this};
  std::vector<std::unique_ptr<Worker>> workers_;
  std::unique_ptr<Acceptor> acceptor_;  // the first worker's, from `listen` to the end
  TaskPool blocking_;
  LoginHelpers computing_;
  LoginHelpers directories_;
};

}  // namespace cistern
