#include "pooler/frontend/leaving.h"

namespace cistern {

bool Leaving::Activity::is_at_rest() const {
  if (exchange == nullptr)
    return search == nullptr || (!search->is_shared() && !search->is_checking_access());
  const Server& server = exchange->server();
  return exchange->link().point_of_rest() && server.in_step() && !server.cancelling() &&
         !exchange->on_standby();
}

Leaving::Leaving(Transport& transport, Time connected_at, bool awaits_proxy_header)
    : saved_(std::make_unique<Saved>(Newcomer{.peer = transport.peer,
                                              .connected_at = connected_at,
                                              .awaits_proxy_header = awaits_proxy_header})) {
  transport.freeze();
}

Leaving::Leaving(const Party& party, const Activity& activity) {
  SavedClient saved{.active_at = party.status.active_at,
                    .cancel_next = party.status.cancel_next,
                    .access_checked = party.status.access_checked,
                    .subscribing = activity.subscribing};
  if (activity.search != nullptr && activity.search->place() != nullptr) {
    saved.waiting_since = activity.search->request().since;
    saved.told_of_wait = activity.search->request().told_of_wait;
  }
  if (party.subscription != nullptr) {
    saved.subscription = party.subscription->save();
    party.subscription->leave();
  }
  if (Exchange* exchange = activity.exchange) {
    saved.link = {&exchange->server(), exchange->link().point_of_rest().value_or(Link::Rest{})};
    exchange->lease().take_out([&transport = party.transport] { transport.freeze(); });
  } else {
    party.transport.freeze();
  }
  saved_ = std::make_unique<Saved>(std::move(saved));
}

void Leaving::hand_over(Transport& transport, ClientSession& session, Successor& successor) {
  if (auto* client = std::get_if<SavedClient>(saved_.get())) client->session = std::move(session);
  std::visit(
      [&](auto& saved) {
        saved.socket = transport.take_socket();
        saved.unread = transport.in.view();
        successor.take(std::move(saved));
      },
      *saved_);
}

}  // namespace cistern
