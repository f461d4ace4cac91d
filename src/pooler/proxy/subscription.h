#pragma once

#include "pooler/proxy/worker.h"
#include "pooler/session/notifications.h"

namespace cistern {

// A client's side of LISTEN: its channels as the listener has confirmed them, and the notifications
// that wait until it is between transactions.
//
// A notification names only the backend that sent it, which serves one client after another. So a
// subscriber holds its server through a round trip of the listener's before and after it uses it.
// Whatever that backend sent between the two is the subscriber's own.
class Subscription final : Alarm {
 public:
  explicit Subscription(Client& client) : client_(client) {}

  // From the client

  // Comes just before the server is linked.
  void begin_link(Server& server);
  void end_link();
  // While it does, the client must neither use its server nor give it back.
  bool holds_server() const { return hold_until_ != kNever; }
  // The transaction is over. Has the client's `on_channels_settled` called once its channels are in
  // force and it has been sent every notification that was committed until now.
  void settle();
  // Ends that wait in a moment.
  void cancel();
  // Does whatever the client's state and its socket now allow. It may close the client.
  void proceed();
  void leave();

  // From the audience and the listener

  // `audience` may be null if there are no channels.
  void on_confirmed(std::shared_ptr<Audience> audience, std::vector<std::string> channels,
                    std::uint64_t position);
  void on_parcel(const std::shared_ptr<const Parcel>& parcel);
  // Notifications may be missed from now on, and only a lost connection tells a client that. It may
  // finish its transaction first.
  void on_lost(const Refusal& refusal);
  // Writes some notifications, and returns the work that it took.
  std::size_t take_turn();

 private:
  friend struct Handover;

  void ask();
  void join(std::shared_ptr<Audience> audience, std::vector<std::string> channels);
  void open_own(const Server& server, std::uint64_t position);
  void hold_server();
  void let_server_go();
  bool client_awaits() const;
  bool adds_channels() const;
  void on_alarm() override;

  Client& client_;
  std::shared_ptr<Audience> audience_;  // null without confirmed channels
  std::vector<std::string> channels_;
  NotificationQueue queue_;
  OwnNotifications own_;
  std::optional<Refusal> lost_;
  std::uint64_t confirmed_at_ = 0;  // a position
  int unconfirmed_ = 0;
  Time hold_until_ = kNever;
  Time cancel_at_ = kNever;
  bool asked_in_link_ = false;  // the last request was made while it had its present server
  bool in_line_ = false;        // for a turn
};

}  // namespace cistern
