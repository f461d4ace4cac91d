#include "pooler/runtime/linux_environment.h"

#include <sys/socket.h>

#include "pooler/auth/crypto.h"
#include "pooler/external_auth/external_auth.h"
#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/net/credentials.h"
#include "pooler/net/socket_options.h"
#include "pooler/process/resources.h"
#include "pooler/runtime/descriptor_reserve.h"
#include "pooler/runtime/host_checker.h"

namespace cistern {
namespace {

class ThreadedProbe final : public HostProbe, public std::enable_shared_from_this<ThreadedProbe> {
 public:
  ThreadedProbe(const DialTools& tools, TaskPool& threads) : checker_(tools), threads_(threads) {}

  bool needs_login() const override { return checker_.needs_login(); }
  void check(ConfigPtr config, std::vector<DialPlan> logins, HostQuestions questions,
             Callback<std::expected<HostAnswer, DialError>> done) override {
    threads_.run([self = shared_from_this(), config = std::move(config), logins = std::move(logins),
                  questions, done = std::move(done)]() mutable {
      done(self->checker_.check(config, std::move(logins), questions));
    });
  }

 private:
  HostChecker checker_;
  TaskPool& threads_;
};

}  // namespace

LinuxEnvironment::LinuxEnvironment(const Settings& settings, int workers,
                                   std::unique_ptr<KernelLoop> control)
    : control_(std::move(control)),
      resolver_(settings),
      batches_when_busy_(settings.busy_batching),
      crypto_("crypto", workers, 10) {
  set_alarm(*control_, control_->now());
}

std::expected<std::unique_ptr<LinuxEnvironment>, std::string> LinuxEnvironment::start(
    const Settings& settings, int workers) {
  auto control = KernelLoop::make_epoll(Loop::kControl);
  if (!control) return std::unexpected("cannot use epoll: " + control.error());
  std::unique_ptr<LinuxEnvironment> environment(
      new LinuxEnvironment(settings, workers, std::move(*control)));

  const IoBackend wanted = settings.io_backend;
  auto started =
      environment->start_workers(workers, wanted == IoBackend::Auto ? IoBackend::IoUring : wanted);
  if (!started && wanted == IoBackend::Auto) {
    log_info("{}; using epoll", started.error());
    started = environment->start_workers(workers, IoBackend::Epoll);
  }
  if (!started) return std::unexpected(started.error());
  return environment;
}

std::expected<void, std::string> LinuxEnvironment::start_workers(int count, IoBackend backend) {
  loops_.clear();
  threads_.clear();
  backend_ = backend;
  for (int index = 0; index < count; ++index) {
    auto thread = LoopThread::start(fmt::format("worker {}", index), index, backend);
    if (!thread)
      return std::unexpected(fmt::format("cannot use {}: {}", keyword(backend), thread.error()));
    loops_.push_back(&threads_.emplace_back(std::move(*thread))->loop());
  }
  return {};
}

void LinuxEnvironment::configure(const Settings& settings) {
  resolver_.configure(settings);
  passwords_.forget_all();
  batches_when_busy_ = settings.busy_batching;
}

// On the same tenth of a second as the pooler's own sweep, so that the two cost one wake-up.
void LinuxEnvironment::on_alarm() {
  const Time now = control_->now();
  set_alarm(*control_, now + std::chrono::milliseconds(100));
  crowded_ = batches_when_busy_ && cpu_pressure_.saturated();
  if (now - dns_refreshed_at_ < std::chrono::seconds(1) || resolver_.counts().names == 0) return;
  dns_refreshed_at_ = now;
  dials_.run([this] {
    for (Resolver::Removal& gone : resolver_.refresh())
      control_->post([this, gone = std::move(gone)] { on_address_gone(gone); });
  });
}

Duration LinuxEnvironment::time_of_day() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now().time_since_epoch());
}

std::uint64_t LinuxEnvironment::memory_limit() { return available_memory(); }

// A call to the generator costs a twentieth of a login, however little it asks for.
void LinuxEnvironment::fill_random(std::span<char> bytes) {
  thread_local std::string stock;
  if (stock.size() < bytes.size()) stock = random_bytes(std::max<std::size_t>(bytes.size(), 1024));
  stock.copy(bytes.data(), bytes.size(), stock.size() - bytes.size());
  stock.resize(stock.size() - bytes.size());
}

TaskPool& LinuxEnvironment::threads_of(Helper helper) {
  return helper == Helper::Crypto      ? crypto_
         : helper == Helper::Directory ? directories_
                                       : catalogs_;
}

void LinuxEnvironment::after_logged(Task then) { cistern::after_logged(std::move(then)); }

// Clients

Address LinuxEnvironment::local_address(int socket) { return cistern::local_address(socket); }

std::optional<PeerCredentials> LinuxEnvironment::peer_credentials(int socket) {
  return cistern::peer_credentials(socket);
}

bool LinuxEnvironment::may_keep_client(int socket, const Settings& settings) {
  return DescriptorReserve(settings).allows_client(socket);
}

std::optional<std::string> LinuxEnvironment::user_name(uid_t uid) { return os_user_name(uid); }

std::expected<void, std::string> LinuxEnvironment::check_password(const LdapOptions* ldap,
                                                                  std::string_view user,
                                                                  std::string_view password,
                                                                  std::string_view remote_host) {
  return ldap != nullptr ? check_ldap(*ldap, user, password)
                         : check_pam(user, password, remote_host);
}

// Servers

void LinuxEnvironment::dial(DialPlan plan, Callback<DialResult> done) {
  dials_.run([this, plan = std::move(plan), done = std::move(done)]() mutable {
    done(cistern::dial(plan, tools_));
  });
}

void LinuxEnvironment::cancel_query(const ServerIdentity& server, ConfigPtr config,
                                    Callback<bool> done) {
  dials_.run([server, config = std::move(config), done = std::move(done)]() mutable {
    done(send_cancel(server.endpoint, server.cancel_key, *config, !server.tls.empty()).has_value());
  });
}

void LinuxEnvironment::forward_cancel(const PeerConfig& peer, std::string key, Time deadline,
                                      ConfigPtr config, Callback<bool> done) {
  dials_.run([this, peer, key = std::move(key), deadline, config = std::move(config),
              done = std::move(done)]() mutable {
    const auto addresses = is_socket_directory(peer.host)
                               ? std::vector{Address::unix_socket(peer.port)}
                               : resolver_.resolve(peer.host, peer.port, deadline);
    if (!addresses) return done(false);
    // All at once, so that an instance that has gone delays no other. The last to end answers.
    const std::shared_ptr<std::atomic<bool>> arrived(
        new std::atomic<bool>,
        [answer = std::make_shared<Callback<bool>>(std::move(done))](const std::atomic<bool>* any) {
          (*answer)(any->load());
          delete any;
        });
    for (const Address& address : *addresses) {
      dials_.run([endpoint = Endpoint{peer.host, address}, key, config, arrived] {
        if (send_cancel(endpoint, key, *config, false)) *arrived = true;
      });
      if (!peer.every_address) break;
    }
  });
}

void LinuxEnvironment::hang_up(Departure departure, ConfigPtr config, Task done) {
  dials_.run([this, departure = std::move(departure), config = std::move(config),
              done = std::move(done)]() mutable {
    cistern::hang_up(std::move(departure), *config, tools_);
    done();
  });
}

// Without lingering, the kernel drops what is still unsent, instead of delivering it when a
// partition heals.
void LinuxEnvironment::cut_off(int socket) {
  const linger none{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &none, sizeof none);
  shutdown(socket, SHUT_RDWR);
}

bool LinuxEnvironment::has_news(int socket) {
  char byte = 0;
  return recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

std::shared_ptr<HostProbe> LinuxEnvironment::make_host_probe() {
  return std::make_shared<ThreadedProbe>(tools_, checks_);
}

}  // namespace cistern
