#pragma once

#include "pooler/base/ids.h"
#include "pooler/notify/channel_listener.h"

namespace cistern {

// The process's ChannelListeners, and which of them serves each route. They live on one worker.
class Listeners {
 public:
  Listeners(Lender& home, IdSource& ids) : home_(home), ids_(ids) {}

  // Any thread may call this. Makes `subscriber.channels` the client's channels, and then calls its
  // subscription's `on_confirmed`, by when that has every notification committed before this call;
  // or else its `on_lost`.
  void subscribe(RoutePtr route, ChannelListener::Subscriber subscriber);

  // The rest is for a live upgrade, and for the thread of `loop`.
  Loop& loop() const { return home_.worker().loop(); }

  // Keeps every listener from starting a query, until `release` or `hand_over`. Returns the route
  // of one that still awaits an answer; once there is none, `hand_over` waits for no host.
  RoutePtr hold();
  void release();
  // Stops every listener, and answers no request from now on: subscribers ask again in the new
  // process. By the time of `done`, all that was heard is in the workers' mailboxes.
  void hand_over(Callback<std::vector<SavedListener>> done);
  // Requests wait from now until `take_over`.
  void expect_listeners() { expecting_ = true; }
  struct Arrival {
    SavedListener saved;
    std::uint64_t id = 0;
    std::vector<RoutePtr> served;
    ChannelListener::Audiences audiences;
  };
  void take_over(std::vector<Arrival> arrivals);

 private:
  using ListenerPtr = std::shared_ptr<ChannelListener>;

  void pass_on(const RoutePtr& route, ChannelListener::Subscriber subscriber);
  ListenerPtr make(const RoutePtr& route, std::uint64_t id);
  void serve(const RoutePtr& route, const ListenerPtr& listener);
  void on_end(ChannelListener& listener, std::optional<SavedListener> saved);
  void go_on_handing_over();

  Lender& home_;
  IdSource& ids_;
  std::vector<ListenerPtr> all_;
  std::map<std::uint64_t, ListenerPtr> by_route_;

  bool expecting_ = false;
  std::vector<std::pair<RoutePtr, ChannelListener::Subscriber>> deferred_;
  bool held_ = false;
  bool leaving_ = false;
  std::vector<SavedListener> saved_;
  Callback<std::vector<SavedListener>> on_handed_over_;
};

}  // namespace cistern
