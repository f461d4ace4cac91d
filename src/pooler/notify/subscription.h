#pragma once

#include "pooler/backend/lease.h"
#include "pooler/backend/worker.h"
#include "pooler/session/notifications.h"

namespace cistern {

class Audience;
class AudienceSchedule;
class Listeners;

// What a subscriber takes to a new process. Its channels go with its listener.
struct SavedSubscription {
  std::vector<Parcel> undelivered;
  OwnNotifications own;
  std::optional<Refusal> lost;
  std::uint64_t confirmed_at = 0;
};

// A client's side of LISTEN: its channels as the listener has confirmed them, and the notifications
// that wait until it is between transactions.
//
// A notification names only the backend that sent it, which serves one client after another. So a
// subscriber holds its server through a round trip of the listener's before and after it uses it.
// Whatever that backend sent between the two is the subscriber's own.
class Subscription final : Alarm, public std::enable_shared_from_this<Subscription> {
 public:
  // The client's own parts, which must last until `leave`.
  struct Client {
    RoutePtr route;
    const ClientSession& session;
    Stream& socket;
    std::function<void()> wake;  // has `proceed` called
  };
  Subscription(Worker& worker, AudienceSchedule& home, Listeners& listeners, Client client)
      : worker_(worker), home_(home), listeners_(listeners), client_(std::move(client)) {}

  // From the client

  // Comes just before the server is linked.
  void begin_link(Server& server);
  void end_link();
  // While it does, the client must neither use its server nor give it back.
  bool holds_server() const { return hold_until_ != kNever; }
  // The transaction is over. `proceed` says when the client's channels are in force, and it has
  // been sent every notification that was committed until now. `server` is null if it has gone.
  void settle(Server* server);
  // Ends that wait in a moment.
  void cancel();
  void leave();

  struct Verdict {
    bool settled = false;            // the client can have its ReadyForQuery
    std::optional<Refusal> refusal;  // and after that, if at all, must be disconnected
  };
  // Does whatever the client's state and its socket now allow. A client that is `gone` has hung up.
  Verdict proceed(bool between_transactions, bool gone);

  SavedSubscription save() const;
  void restore(SavedSubscription saved);

  // From the audience and the listener

  // `audience` may be null if there are no channels.
  void join(std::shared_ptr<Audience> audience, std::vector<std::string> channels);
  void on_confirmed(std::shared_ptr<Audience> audience, std::vector<std::string> channels,
                    std::uint64_t position);
  void on_parcel(const std::shared_ptr<const Parcel>& parcel);
  // Notifications may be missed from now on, and only a lost connection tells a client that. It may
  // finish its transaction first.
  void on_lost(const Refusal& refusal);
  // Writes some notifications, and returns the work that it took.
  std::size_t take_turn();
  std::uint64_t id() const { return id_; }

 private:
  void ask();
  void open_own(std::uint64_t position);
  void hold_server();
  bool adds_channels() const;
  void note_waiting(Time since);
  Verdict end_wait();
  void on_alarm() override;

  Worker& worker_;
  AudienceSchedule& home_;
  Listeners& listeners_;
  Client client_;
  const std::uint64_t id_ = client_.session.id;
  Server* server_ = nullptr;            // that the client is linked to
  std::shared_ptr<Audience> audience_;  // null without confirmed channels
  std::vector<std::string> channels_;
  NotificationQueue queue_;
  OwnNotifications own_;
  std::optional<Refusal> lost_;
  std::optional<std::size_t> turn_;  // while it has one: the work done in it
  std::uint64_t confirmed_at_ = 0;   // a position
  int unconfirmed_ = 0;
  Time hold_until_ = kNever;
  Time cancel_at_ = kNever;
  bool awaited_ = false;        // from `settle` until the verdict
  bool asked_in_link_ = false;  // the last request was made while it had its present server
  bool in_line_ = false;        // for a turn
  bool overflowed_ = false;
  bool left_ = false;
};

}  // namespace cistern
