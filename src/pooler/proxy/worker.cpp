#include "pooler/proxy/worker.h"

#include <future>

#include "pooler/proxy/audience.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/proxy.h"
#include "pooler/proxy/shared_pipelines.h"

namespace cistern {
namespace {

constexpr const char* kDefaultsChanged = "the defaults of its role or database have changed";

}  // namespace

Worker::Worker(Proxy& proxy, int index, std::shared_ptr<const Runtime> runtime)
    : proxy_(proxy), index_(index), runtime_(std::move(runtime)) {}

Worker::~Worker() {
  if (loop_) post([this] { stopping_ = true; });
  if (thread_.joinable()) thread_.join();
}

std::expected<void, std::string> Worker::start(IoBackend backend) {
  std::promise<std::expected<void, std::string>> started;
  auto result = started.get_future();
  thread_ = std::thread([this, backend, started = std::move(started)]() mutable {
    pthread_setname_np(pthread_self(), ("worker " + std::to_string(index_)).c_str());
    auto loop = backend == IoBackend::IoUring ? Loop::make_io_uring() : Loop::make_epoll();
    if (!loop) return started.set_value(std::unexpected(loop.error()));
    loop_ = std::move(*loop);
    started.set_value({});
    run();
  });
  return result.get();
}

void Worker::run() {
  constexpr int kMostGathered = 20;
  while (!stopping_) {
    // With a CPU to spare, waking at once costs nothing and answers soonest.
    loop_->gathering().configure(proxy_.crowded(), std::min(load() / 2 - 2, kMostGathered));
    if (interlude_) std::exchange(interlude_, nullptr)();
    const Time next_alarm = alarms_.empty() ? kNever : alarms_.begin()->first;
    loop_->run_once(audiences_.empty() ? next_alarm : now());
    if (!audiences_.empty()) serve_audiences();
    while (!alarms_.empty() && alarms_.begin()->first <= now()) {
      Alarm& alarm = *alarms_.begin()->second;
      clear_alarm(alarm);
      alarm.on_alarm();
    }
    if (shared_pipelines_) shared_pipelines_->dispatch();
  }
}

void Worker::schedule(std::shared_ptr<Audience> audience) {
  audiences_.push_back(std::move(audience));
  loop_->hurry();
}

void Worker::serve_audiences() {
  constexpr std::size_t kWorkInAPass = 256 << 10;
  const std::size_t share = kWorkInAPass / audiences_.size() + 1;
  for (const auto& audience : std::exchange(audiences_, {})) audience->serve(share);
}

void Worker::move_alarm(Alarm& alarm, Time when) {
  if (alarm.set_for_ != kNever) alarms_.erase({alarm.set_for_, &alarm});
  alarm.set_for_ = when;
  if (when == kNever) return;
  if (alarms_.emplace(when, &alarm).first == alarms_.begin()) loop_->hurry();
}

void Worker::reconfigure(std::shared_ptr<const Runtime> runtime) {
  runtime_ = std::move(runtime);
  for_each_client([](Client& client) { client.reconfigure(); });
}

std::weak_ptr<Client> Worker::adopt(Fd socket, const Address& peer) {
  auto client = std::make_shared<Client>(*this, std::move(socket), peer);
  clients_.emplace(client.get(), client);
  ++client_counts_.accepted;
  client->start();
  return client;
}

void Worker::forget(const Client& client) {
  load_.fetch_sub(1, std::memory_order_relaxed);
  ++client_counts_.closed;
  clients_.erase(&client);
}

CancelKey Worker::issue_key(Client& client, bool long_secret) {
  // A peer id leaves only about 32,000 process ids, so they may have to repeat.
  for (int attempts = 1;; ++attempts) {
    const CancelKey key = CancelKey::generate(settings().peer_id, long_secret);
    if (attempts < 8 && proxy_.directory().processes().is_taken(key.pid())) continue;
    if (by_key_.emplace(key.index(), &client).second) return key;
  }
}

Client* Worker::find_by_key(const CancelKey& key) const {
  Client* client = find_by_index(key.index());
  return client != nullptr && client->key().matches(key) ? client : nullptr;
}

Client* Worker::find_by_index(std::uint64_t index) const {
  const auto found = by_key_.find(index);
  return found != by_key_.end() ? found->second : nullptr;
}

// A closed client leaves the map only in a later step of the loop, so walking it is safe.
void Worker::for_each_client(const std::function<void(Client&)>& visit) {
  for (const auto& entry : clients_) visit(*entry.second);
}

void Worker::set_suspended(bool suspended) {
  suspended_ = suspended;
  if (!suspended) for_each_client([](Client& client) { client.advance(); });
}

void Worker::borrow(Route& route, Borrower& borrower, Pool::Wish wish, bool urgent) {
  if (const auto failure = route.failure(now())) return borrower.on_no_server(*failure);
  borrower.worker_index = index_;
  while (true) {
    ++pool_locks_;
    const Pool::Checkout checkout = route.pool.checkout(borrower, wish, now(), urgent);
    if (checkout.ask_for_more) proxy_.ask_for_server(route);
    if (checkout.server == nullptr) return;
    auto& server = static_cast<Server&>(*checkout.server);
    if (checkout.queued) {
      attach(server);
      return Errand::check(*this, server);
    }
    if (still_alive(server)) {
      attach(server);
      return borrower.on_server(server);
    }
  }
}

Server* Worker::try_borrow(Route& route, bool even_unchecked) {
  auto* server = static_cast<Server*>(route.pool.try_checkout(now(), even_unchecked));
  if (server == nullptr || !still_alive(*server)) return nullptr;
  attach(*server);
  return server;
}

// Nothing reads an idle server, so its end goes unnoticed until someone looks. One that answered a
// moment ago is not worth the system call.
bool Worker::still_alive(Server& server) {
  if (server.route->is_outdated(server.connected_at)) {
    server.close_reason = kDefaultsChanged;
  } else if (now() - server.idle_since >= std::chrono::milliseconds(2) && server.has_news()) {
    server.close_reason = "server conn crashed?";
  } else {
    return true;
  }
  proxy_.close_server(server);
  return false;
}

SharedPipelines& Worker::shared_pipelines() {
  if (!shared_pipelines_) shared_pipelines_ = std::make_unique<SharedPipelines>(*this);
  return *shared_pipelines_;
}

void Worker::attach(Server& server) {
  servers_.push_back(&server);
  server.enter(*this);
}

void Worker::release(Server& server) {
  Route& route = *server.route;
  const Duration lifetime = route.lane(index_).settings.server_lifetime;
  // Up to a sixteenth less, so that servers opened together are not all replaced at once.
  if (server.used && now() - server.connected_at >= lifetime - lifetime / 512 * (server.id % 32)) {
    return server.leave_to_close("server lifetime over");
  }
  if (server.session.spoilt) return server.leave_to_close("it holds state that cannot be removed");
  if (route.is_outdated(server.connected_at)) return server.leave_to_close(kDefaultsChanged);
  server.unlink();
  ++pool_locks_;
  if (Waiter* next = route.pool.pass_on(server, index_, now())) {
    server.pass_to(static_cast<Borrower&>(*next));
  } else {
    server.leave();
  }
}

void Worker::on_server_left(Server& server) {
  *std::ranges::find(servers_, &server) = servers_.back();
  servers_.pop_back();
  ++pool_locks_;
  proxy_.return_server(server, now(), this);
}

void Worker::receive(Server& server) {
  ++pool_locks_;
  if (Waiter* waiter = server.route->pool.claim(index_)) {
    if (server.route->is_outdated(server.connected_at)) {
      const std::shared_ptr<Route> route = server.route;
      server.close_reason = kDefaultsChanged;
      proxy_.close_server(server);
      return borrow(*route, static_cast<Borrower&>(*waiter), {}, true);
    }
    attach(server);
    static_cast<Borrower*>(waiter)->on_server(server);
  } else {
    proxy_.return_server(server, now(), this);
  }
}

void Worker::refuse_waiters(Route& route, const Refusal& refusal) {
  while (Waiter* waiter = route.pool.withdraw_first(index_)) {
    static_cast<Borrower*>(waiter)->on_no_server(refusal);
  }
}

}  // namespace cistern
