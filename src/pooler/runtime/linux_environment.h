#pragma once

#include "pooler/environment/environment.h"
#include "pooler/kernel/task_pool.h"
#include "pooler/process/cpu_pressure.h"
#include "pooler/runtime/dial.h"
#include "pooler/runtime/loop_thread.h"

namespace cistern {

// The real threads, sockets, clock and chance. The thread that makes it is the control thread, and
// must keep running `control`. It lives until the process exits.
class LinuxEnvironment final : public Environment, Alarm {
 public:
  ~LinuxEnvironment() override { clear_alarm(); }  // while its loop exists

  static std::expected<std::unique_ptr<LinuxEnvironment>, std::string> start(
      const Settings& settings, int workers);

  // For the control thread.
  KernelLoop& control() { return *control_; }
  void configure(const Settings& settings);
  // Called with each address that a host's name has lost.
  std::function<void(const Resolver::Removal&)> on_address_gone;

  KernelLoop& worker(int index) { return threads_[index]->loop(); }
  IoBackend backend() const { return backend_; }
  Resolver& resolver() { return resolver_; }

  Time now() override { return Clock::now(); }
  Duration time_of_day() override;
  void fill_random(std::span<char> bytes) override;

  Loop& control_loop() override { return *control_; }
  std::span<Loop* const> worker_loops() override { return loops_; }
  bool is_crowded() override { return crowded_.load(std::memory_order_relaxed); }
  std::uint64_t memory_limit() override;
  void run_aside(Helper helper, Task work) override { threads_of(helper).run(std::move(work)); }
  int backlog(Helper helper) override { return threads_of(helper).backlog(); }
  void after_logged(Task then) override;

  Address local_address(int socket) override;
  std::optional<PeerCredentials> peer_credentials(int socket) override;
  bool may_keep_client(int socket, const Settings& settings) override;
  void close(Fd /*socket*/) override {}

  std::unique_ptr<Tls> accept_tls(const TlsContext& context) override {
    return TlsSession::accept(context);
  }
  std::optional<std::string> user_name(uid_t uid) override;
  std::expected<void, std::string> check_password(const LdapOptions* ldap, std::string_view user,
                                                  std::string_view password,
                                                  std::string_view remote_host) override;
  ScramKeyCache& scram_keys() override { return keys_; }

  void dial(DialPlan plan, Callback<DialResult> done) override;
  void cancel_query(const ServerIdentity& server, ConfigPtr config, Callback<bool> done) override;
  void forward_cancel(const PeerConfig& peer, std::string key, Time deadline, ConfigPtr config,
                      Callback<bool> done) override;
  void hang_up(Departure departure, ConfigPtr config, Task done) override;
  void cut_off(int socket) override;
  bool has_news(int socket) override;
  std::shared_ptr<HostProbe> make_host_probe() override;

 private:
  LinuxEnvironment(const Settings& settings, int workers, std::unique_ptr<KernelLoop> control);
  std::expected<void, std::string> start_workers(int count, IoBackend backend);
  TaskPool& threads_of(Helper helper);
  void on_alarm() override;

  std::unique_ptr<KernelLoop> control_;
  std::vector<std::unique_ptr<LoopThread>> threads_;
  std::vector<Loop*> loops_;
  IoBackend backend_ = IoBackend::Auto;

  Resolver resolver_;
  ScramKeyCache keys_;
  PasswordSource passwords_;
  const DialTools tools_{resolver_, keys_, passwords_};
  Time dns_refreshed_at_;

  CpuPressure cpu_pressure_;
  bool batches_when_busy_;
  std::atomic<bool> crowded_{false};

  TaskPool dials_{"dial", 1024};         // all that waits for servers and peers
  TaskPool checks_{"host check", 1024};  // but for this, which a failover waits for
  TaskPool crypto_;
  TaskPool directories_{"directory", 32};
  TaskPool catalogs_{"catalog", 4};
};

}  // namespace cistern
