#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <set>
#include <thread>

#include "pooler/io/loop.h"
#include "pooler/proxy/connection_counts.h"
#include "pooler/proxy/server.h"
#include "pooler/session/cancel_key.h"

namespace cistern {

class Audience;
class Client;
class Proxy;
class SharedPipelines;

// Something that a worker wakes at a time. It may be woken early, and should then ask again.
class Alarm {
 public:
  virtual ~Alarm() = default;
  virtual void on_alarm() = 0;

 private:
  friend class Worker;
  Time set_for_ = kNever;
};

// A thread with an event loop. Its clients stay with it for life; servers come and go.
//
// Other threads may call only `post`, `between_passes`, `load` and `expect_client`.
class Worker {
 public:
  Worker(Proxy& proxy, int index, std::shared_ptr<const Runtime> runtime);
  ~Worker();

  // Returns once the thread runs, or with the reason why `backend` cannot be used.
  std::expected<void, std::string> start(IoBackend backend);
  void post(Task task) { loop_->post(std::move(task)); }
  // Runs `task` outside the loop, so that it may run passes of its own. One at a time.
  void between_passes(Task task) {
    post([this, task = std::move(task)]() mutable { interlude_ = std::move(task); });
  }

  Proxy& proxy() const { return proxy_; }
  Loop& loop() const { return *loop_; }
  Time now() const { return loop_->now(); }
  int index() const { return index_; }
  const std::shared_ptr<const Runtime>& runtime() const { return runtime_; }
  const Settings& settings() const { return runtime_->settings(); }
  void reconfigure(std::shared_ptr<const Runtime> runtime);

  // Clients

  int load() const { return load_.load(std::memory_order_relaxed); }
  void expect_client() { load_.fetch_add(1, std::memory_order_relaxed); }
  // Follows `expect_client`.
  std::weak_ptr<Client> adopt(Fd socket, const Address& peer);
  void forget(const Client& client);
  // Gives the client a key that no other of this worker's has.
  CancelKey issue_key(Client& client, bool long_secret);
  void revoke_key(const CancelKey& key) { by_key_.erase(key.index()); }
  Client* find_by_key(const CancelKey& key) const;
  Client* find_by_index(std::uint64_t index) const;
  // `visit` may close the client.
  void for_each_client(const std::function<void(Client&)>& visit);
  ClientCounts& client_counts() { return client_counts_; }

  // How often it has locked a pool to borrow or give back a server.
  std::uint64_t pool_locks() const { return pool_locks_; }

  bool suspended() const { return suspended_; }
  void set_suspended(bool suspended);

  // Servers

  // Calls `on_server` or `on_no_server`, now or later, unless the borrower withdraws from the pool.
  void borrow(Route& route, Borrower& borrower, Pool::Wish wish = {}, bool urgent = false);
  // An idle server, attached, if there is one now.
  Server* try_borrow(Route& route, bool even_unchecked = false);
  // Gives a server that is at rest to the next waiter, or back to its pool.
  void release(Server& server);
  // Takes a server that the pool sent to this worker.
  void receive(Server& server);
  void attach(Server& server);
  void on_server_left(Server& server);
  void refuse_waiters(Route& route, const Refusal& refusal);
  SharedPipelines& shared_pipelines();
  const std::vector<Server*>& servers() const { return servers_; }

  // Has the audience served once, after this pass of the loop or the next.
  void schedule(std::shared_ptr<Audience> audience);
  const std::vector<std::shared_ptr<Audience>>& busy_audiences() const { return audiences_; }

  // Setting an alarm later than it stands costs nothing, so a busy client sets its own freely.
  void set_alarm(Alarm& alarm, Time when) {
    if (when < alarm.set_for_) move_alarm(alarm, when);
  }
  void clear_alarm(Alarm& alarm) { move_alarm(alarm, kNever); }

 private:
  friend struct Handover;

  void run();
  void serve_audiences();
  void move_alarm(Alarm& alarm, Time when);
  bool still_alive(Server& server);

  Proxy& proxy_;
  const int index_;
  std::shared_ptr<const Runtime> runtime_;
  std::unique_ptr<Loop> loop_;
  absl::flat_hash_map<const Client*, std::shared_ptr<Client>> clients_;
  absl::flat_hash_map<std::uint64_t, Client*> by_key_;
  std::vector<Server*> servers_;  // attached here
  std::set<std::pair<Time, Alarm*>> alarms_;
  std::unique_ptr<SharedPipelines> shared_pipelines_;  // null until first used
  std::vector<std::shared_ptr<Audience>> audiences_;
  ClientCounts client_counts_;
  std::atomic<int> load_{0};
  std::uint64_t pool_locks_ = 0;
  Task interlude_;
  bool suspended_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cistern
