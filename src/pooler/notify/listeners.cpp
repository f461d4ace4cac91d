#include "pooler/notify/listeners.h"

#include <algorithm>

namespace cistern {

void Listeners::subscribe(RoutePtr route, ChannelListener::Subscriber subscriber) {
  loop().post([this, route = std::move(route), subscriber = std::move(subscriber)]() mutable {
    pass_on(route, std::move(subscriber));
  });
}

void Listeners::pass_on(const RoutePtr& route, ChannelListener::Subscriber subscriber) {
  if (leaving_) return;
  if (expecting_) return static_cast<void>(deferred_.emplace_back(route, std::move(subscriber)));
  if (!by_route_.contains(route->id)) {
    if (subscriber.channels.empty()) return ChannelListener::answer_alone(subscriber);
    // LISTEN needs no privilege, so any user's connection can do it for another. But that user can
    // end it, so it is shared only where connections are scarce.
    const Worker& worker = home_.worker();
    const bool scarce = worker.shard(*route).settings.max_db_connections > 0 ||
                        worker.settings().max_connections_percent > 0;
    const auto shared = std::ranges::find(all_, route->database,
                                          [](auto& each) { return each->route()->database; });
    if (scarce && shared != all_.end()) {
      serve(route, *shared);
    } else {
      make(route, ids_.next())->start();
    }
  }
  ListenerPtr(by_route_.at(route->id))->subscribe(std::move(subscriber));
}

Listeners::ListenerPtr Listeners::make(const RoutePtr& route, std::uint64_t id) {
  auto listener = std::make_shared<ChannelListener>(home_, route, id,
                                                    std::bind_front(&Listeners::on_end, this));
  listener->set_held(held_);
  all_.push_back(listener);
  serve(route, listener);
  return listener;
}

void Listeners::serve(const RoutePtr& route, const ListenerPtr& listener) {
  if (by_route_.emplace(route->id, listener).second && route != listener->route())
    listener->note_shared();
}

void Listeners::on_end(ChannelListener& listener, std::optional<SavedListener> saved) {
  // Callers up the stack are still inside it.
  loop().post([self = listener.shared_from_this()] {});
  std::erase_if(all_, [&](const auto& each) { return each.get() == &listener; });
  std::erase_if(by_route_, [&](const auto& entry) { return entry.second.get() == &listener; });
  if (saved) saved_.push_back(std::move(*saved));
  if (on_handed_over_ && all_.empty()) std::exchange(on_handed_over_, nullptr)(std::move(saved_));
}

RoutePtr Listeners::hold() {
  held_ = true;
  for (const ListenerPtr& listener : all_) listener->set_held(true);
  const auto busy = std::ranges::find_if(all_, &ChannelListener::awaits_answer);
  return busy != all_.end() ? (*busy)->route() : nullptr;
}

void Listeners::release() {
  held_ = false;
  for (const ListenerPtr& listener : std::vector(all_)) listener->set_held(false);
}

void Listeners::hand_over(Callback<std::vector<SavedListener>> done) {
  leaving_ = true;
  on_handed_over_ = std::move(done);
  if (!expecting_) go_on_handing_over();
}

void Listeners::go_on_handing_over() {
  if (all_.empty()) return std::exchange(on_handed_over_, nullptr)({});
  for (const ListenerPtr& listener : std::vector(all_)) listener->leave();
}

void Listeners::take_over(std::vector<Arrival> arrivals) {
  expecting_ = false;
  for (Arrival& arrival : arrivals) {
    const ListenerPtr listener = make(arrival.saved.server->route, arrival.id);
    for (const RoutePtr& route : arrival.served) serve(route, listener);
    listener->restore(std::move(arrival.saved), std::move(arrival.audiences));
  }
  for (auto& [route, subscriber] : std::exchange(deferred_, {}))
    pass_on(route, std::move(subscriber));
  if (leaving_) go_on_handing_over();
}

}  // namespace cistern
