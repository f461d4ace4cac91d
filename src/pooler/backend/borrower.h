#pragma once

#include "pooler/routing/route.h"

namespace cistern {

class Lease;
struct ConnectionInfo;

// One who waits for a server and then talks to it: a client, or the pooler itself.
class Borrower {
 public:
  virtual void on_server(Lease lease) = 0;
  virtual void on_no_server(const Refusal& refusal) = 0;

  // The rest come while it is linked. The link has taken bytes, or a cancel request has arrived:
  virtual void on_replies() {}
  virtual void on_server_lost() {}
  virtual void on_server_drained() {}
  // The operator wants the server closed as soon as that harms no transaction.
  virtual void on_server_unwanted() {}
  // Adds what SHOW SERVERS says of the borrower.
  virtual void describe_link(ConnectionInfo& /*server*/) {}

 protected:
  ~Borrower() = default;
};

// A borrower's place in the queue of a route's pool. Destroying it gives the place up.
class ServerRequest : public Waiter {
 public:
  // Both must outlive this.
  ServerRequest(Route& route, Borrower& borrower, Time waiting_since)
      : route_(route), borrower_(borrower) {
    since = waiting_since;
  }
  ServerRequest(const ServerRequest&) = delete;
  ~ServerRequest() {
    if (submitted_) route_.pool.withdraw(*this);
  }

  // Only a server that meets these will do. They must not change while it waits.
  void require(const ServerNeeds& needs);

  // For the Lender.
  Route& route() const { return route_; }
  void submit() { submitted_ = true; }
  // It is out of the queue. The borrower may destroy it when told so.
  Borrower& answer() {
    submitted_ = false;
    return borrower_;
  }

 private:
  bool submitted_ = false;
  Route& route_;
  Borrower& borrower_;
  const ServerNeeds* needs_ = nullptr;
};

}  // namespace cistern
