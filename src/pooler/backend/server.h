#pragma once

#include "pooler/backend/borrower.h"
#include "pooler/io/stream.h"
#include "pooler/queries/query_meter.h"
#include "pooler/session/link.h"
#include "pooler/session/startup.h"

namespace cistern {

class Lender;

// Keeps a cancel request's connection open; its sender takes the close to mean "done".
using CancelReceipt = std::shared_ptr<void>;

// What changes in the life of a server that is at rest, for a live upgrade.
struct SavedServer {
  LooseSocket socket;
  std::string unread;
  ServerSession session;
  Time last_request;
  Time idle_since;
  bool used = false;
};

// A connection to PostgreSQL. The supervisor owns it. At any time it is idle in its pool, attached
// to one worker, in a mailbox, or still with the process that this one has replaced. Only that
// holder may use more than its constants and its atomics.
class Server final : public Stream, public PooledServer {
 public:
  Server(ServerIdentity its_identity, RoutePtr its_route, Replication kind);

  SavedServer save();
  void restore(SavedServer saved);

  // For the holder of its lease

  // Starts a conversation. The arguments must last as long as the lease.
  void link_to(Borrower& borrower, ClientSession& client, Buffer& to_client,
               const SessionRules& rules, Stats& stats);
  // After that, for clients' requests: counts their statements, the first `waiters` of which have
  // waited since then.
  void begin_metering(const ClientSession& client, const SessionRules& rules, Time since,
                      int waiters = 1);
  const QueryMeter& meter() const { return meter_; }
  Link& link() { return link_; }
  const Link& link() const { return link_; }
  // Gives the link what `restore` brought along.
  void read_restored() {
    if (!in_.empty()) on_data({});
  }
  // No half-read message stands between the link and the socket.
  bool in_step() const { return in_.empty() && !lost_; }
  // Whether its client's state keeps it from going back to the pool between transactions.
  bool pinned() const { return link_.pins().any() || (link_.leaves_state() && link_.at_rest()); }
  // Tells the pool that, and whether it has anything to do. Call it as the link moves on.
  void report_use(Time now) {
    set_pinned(pinned());
    unused_since.store(link_.running() ? kNever : now, std::memory_order_relaxed);
  }

  // Asks PostgreSQL to cancel what it is running. Until that has arrived, a new request could be
  // the one that it hits: the borrower must send none, and the server can go to nobody else.
  void cancel(CancelReceipt receipt);
  bool cancelling() const { return receipts_ != nullptr; }

  // For its Lender and its Lease

  void enter(Lender& lender);
  Lender& lender() const { return *lender_; }
  Borrower* borrower() const { return borrower_; }
  void unlink();
  // It goes straight to the next borrower, on the same worker.
  void note_passed_on();
  void on_cancel_done(bool arrived);
  // It leaves the worker: for the pool, for closing, or for `done`.
  void leave();
  void leave_to_close(const char* reason);
  void leave_frozen(Task done);

  // For the supervisor, once it is detached.
  Departure depart();

  std::string label() const;
  std::string host_text() const;  // as configured, with its port
  void describe(ConnectionInfo& info) const;

  const ServerIdentity identity;
  const RoutePtr route;
  const Replication replication;

  // Set by the supervisor when it cuts the connection under its holder: what to tell the client.
  std::atomic<const char*> cut_reason{nullptr};
  std::atomic<bool> listens{false};  // for notifications, which the supervisor may ask
  // Since when its client, which keeps it, has waited for the listener.
  std::atomic<Time> awaits_listener_since{kNever};

  // If this names a listener, that had all the notifications of this server's by that position.
  struct Heard {
    std::uint64_t listener = 0;
    std::uint64_t position = 0;
  } heard;

  ServerSession session;
  Time last_request = identity.connected_at;
  std::size_t received = 0;  // bytes, in this link
  bool used = false;         // by a client's request

 private:
  void set_pinned(bool pinned) {
    if (std::exchange(pinned_, pinned) != pinned) route->pool.add_pinned(pinned ? 1 : -1);
  }
  void set_constants();
  void end_metering();
  void end_streak();
  void on_data(std::string_view bytes) override;
  void on_closed(int error) override;
  void on_drained() override;
  void on_detached() override;

  Link link_{session, out()};
  QueryMeter meter_{route->database->name, host_text()};
  Buffer in_;
  Lender* lender_ = nullptr;
  Borrower* borrower_ = nullptr;
  std::vector<CancelReceipt>* receipts_ = nullptr;  // those of the cancel that is on its way
  Task on_frozen_;
  int streak_ = 0;  // of borrowers in a row on this worker, all with short replies
  bool pinned_ = false;
  bool metered_ = false;
  bool lost_ = false;
};

}  // namespace cistern
