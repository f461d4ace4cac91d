#pragma once

#include <functional>

#include "pooler/io/stream.h"
#include "pooler/proxy/dial.h"
#include "pooler/session/link.h"
#include "pooler/session/startup.h"

namespace cistern {

class Server;
class Worker;
struct ConnectionInfo;

// One who waits for a server and then talks to it: a client, or the pooler itself.
class Borrower : public Waiter {
 public:
  // The server is attached to this borrower's worker; link it or give it back.
  virtual void on_server(Server& server) = 0;
  virtual void on_no_server(const Refusal& refusal) = 0;

  // The rest come while linked. The link has taken bytes from the server:
  virtual void on_replies() = 0;
  virtual void on_server_lost() = 0;
  virtual void on_server_drained() {}
  // The operator wants the server closed as soon as that harms no transaction.
  virtual void on_server_unwanted() {}
  // Adds what SHOW SERVERS says of the borrower.
  virtual void describe_link(ConnectionInfo& server) = 0;

 protected:
  ~Borrower() = default;
};

// Why a server is closed after Setback::Retry.
inline constexpr const char* kNotRestored =
    "one client's state could not be exchanged for the next's";

// A connection to PostgreSQL. The supervisor owns it. At any time it is idle in its pool, attached
// to one worker, or in a mailbox between them, and only that holder may use more than its
// constants.
class Server final : public Stream, public PooledServer {
 public:
  Server(OpenedServer opened, std::shared_ptr<Route> its_route, std::uint64_t its_id,
         Replication kind);

  void enter(Worker& worker);
  // Starts a conversation. The arguments must last until `unlink`.
  void link_to(Borrower& borrower, ClientSession& client, Buffer& to_client,
               const SessionRules& rules, Stats& stats);
  void unlink();
  Borrower* borrower() const { return borrower_; }
  Link& link() { return link_; }

  // Whether its client's state keeps it from going back to the pool between transactions.
  bool pinned() {
    return link_.state().pins().any() || (link_.state().leaves_state() && link_.at_rest());
  }
  // Tells the pool that. Call it as the link moves on.
  void count_pin() { set_pinned(pinned()); }

  // Goes straight to the next borrower, on the same worker.
  void pass_to(Borrower& next);
  // Leaves the worker, for the pool or for closing.
  void leave();
  void leave_to_close(const char* reason);

  // No half-read message or unsent request stands between the link and the socket.
  bool in_step() const { return in_.empty() && !lost_; }
  // For an idle server, which nothing reads: whether the other end has closed or said anything.
  bool has_news() const;
  // Asks PostgreSQL to cancel what it is running. `done` is called on the present worker, and is
  // told whether the request arrived in time. This server may be gone by then.
  void cancel_query(std::move_only_function<void(bool)> done);
  // Whether closing should cancel a query first.
  bool needs_cancel() const { return !lost_ && link_.running(); }

  bool uses_tls() const { return !tls_description.empty(); }

  std::string label() const;
  void describe(ConnectionInfo& info) const;

  const std::shared_ptr<Route> route;
  const Endpoint endpoint;
  const std::string cancel_key;
  const std::shared_ptr<const Defaults> defaults;
  const Replication replication;
  // Constant too, once a live upgrade has set them. After one, TLS has no cipher in this process.
  Address local;
  std::string tls_description;
  Time connected_at = Clock::now();

  // Set by the supervisor when it cuts the connection under its holder: what to tell the client.
  std::atomic<const char*> cut_reason{nullptr};

  std::atomic<bool> listens{false};  // for notifications, which the supervisor may ask

  // If this names a listener, that had all the notifications of this server's by that position.
  struct Heard {
    std::uint64_t listener = 0;
    std::uint64_t position = 0;
  } heard;

  ServerSession session;
  Time last_request = connected_at;
  std::size_t received = 0;  // bytes, in this link
  bool used = false;         // by a client's request

 private:
  friend struct Handover;

  void set_pinned(bool pinned) {
    if (std::exchange(pinned_, pinned) != pinned) route->pool.add_pinned(pinned ? 1 : -1);
  }
  void end_streak();
  void on_data(std::string_view bytes) override;
  void on_closed(int error) override;
  void on_drained() override;
  void on_detached() override;

  Link link_{session, out()};
  Buffer in_;
  Worker* worker_ = nullptr;
  Borrower* borrower_ = nullptr;
  int streak_ = 0;  // of borrowers in a row on this worker, all with short replies
  bool pinned_ = false;
  bool lost_ = false;
};

}  // namespace cistern
