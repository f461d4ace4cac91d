#pragma once

#include <deque>

#include "pooler/backend/lease.h"
#include "pooler/backend/supervision.h"
#include "pooler/backend/worker.h"

namespace cistern {

class Lenders;

// Brings the servers of any pool to one worker's borrowers, and takes them back.
class Lender {
 public:
  Lender(Worker& worker, Lenders& all, Supervision& supervision)
      : worker_(worker), all_(all), supervision_(supervision) {}

  Worker& worker() const { return worker_; }
  Supervision& supervision() const { return supervision_; }

  // Has the borrower's `on_server` or `on_no_server` called, now or later, unless the request is
  // destroyed first. An `urgent` one goes to the head of the queue.
  void borrow(ServerRequest& request, Pool::Wish wish = {}, bool urgent = false);
  // An idle server, if there is one now.
  Lease try_borrow(Route& route, bool even_unchecked = false);
  // For a server that is in no pool: one opened for a client alone, or that a live upgrade brings.
  Lease adopt(Server& server);

  // Those that are attached to this worker.
  const std::vector<Server*>& servers() const { return servers_; }
  Server* find(std::uint64_t id) const;
  // How often it has locked a pool to borrow or give back a server.
  std::uint64_t pool_locks() const { return pool_locks_; }

  // For a Lease and its Server.
  void release(Server& server);
  void forget(Server& server);
  void give_back(Server& server);

  // For Lenders.
  void receive(Server& server);
  void refuse_waiters(Route& route, const Refusal& refusal);

 private:
  bool close_if_unfit(Server& server, bool look_at_socket);

  Worker& worker_;
  Lenders& all_;
  Supervision& supervision_;
  std::vector<Server*> servers_;
  std::uint64_t pool_locks_ = 0;
};

// Every worker's Lender, for any thread.
class Lenders {
 public:
  Lenders(std::deque<Worker>& workers, Supervision& supervision) : supervision_(supervision) {
    for (Worker& worker : workers) lenders_.emplace_back(worker, *this, supervision);
  }
  Lender& operator[](int worker) { return lenders_[worker]; }

  // Sends a detached server to its next waiter, to its pool, or to be closed.
  void return_server(Server& server, Time now);
  // Sends idle servers to the waiters that a limit or a reserve no longer holds back.
  void serve_waiters(Route& route, Time now);
  void refuse_waiters(const RoutePtr& route, const Refusal& refusal);
  // Tells the borrowers of the route's retired servers, or of all its servers, that they are
  // unwanted.
  void prompt_borrowers(const RoutePtr& route, bool all);

 private:
  Supervision& supervision_;
  std::deque<Lender> lenders_;
};

}  // namespace cistern
