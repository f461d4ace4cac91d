#include "pooler/backend/lender.h"

#include <algorithm>

#include "pooler/backend/internal_query.h"

namespace cistern {
namespace {

constexpr const char* kDefaultsChanged = "the defaults of its role or database have changed";

}  // namespace

void Lender::borrow(ServerRequest& request, Pool::Wish wish, bool urgent) {
  Route& route = request.route();
  const Time now = worker_.now();
  if (const auto failure = route.failure(now)) return request.answer().on_no_server(*failure);
  request.worker_index = worker_.index();
  request.submit();
  while (true) {
    ++pool_locks_;
    const Pool::Checkout checkout = route.pool.checkout(request, wish, now, urgent);
    if (checkout.ask_for_more) supervision_.want_server(route.shared_from_this());
    if (checkout.server == nullptr) return;
    auto& server = static_cast<Server&>(*checkout.server);
    if (checkout.queued) return check_server(adopt(server));
    if (!close_if_unfit(server, true)) return request.answer().on_server(adopt(server));
  }
}

Lease Lender::try_borrow(Route& route, bool even_unchecked) {
  auto* server = static_cast<Server*>(route.pool.try_checkout(worker_.now(), even_unchecked));
  return server == nullptr || close_if_unfit(*server, true) ? Lease() : adopt(*server);
}

// Nothing reads an idle server, so its end goes unnoticed until someone looks. One that answered a
// moment ago is not worth the system call.
bool Lender::close_if_unfit(Server& server, bool look_at_socket) {
  if (server.route->is_outdated(server.identity.connected_at)) {
    server.close_reason = kDefaultsChanged;
  } else if (look_at_socket && worker_.now() - server.idle_since >= std::chrono::milliseconds(2) &&
             worker_.environment().has_news(server.fd())) {
    server.close_reason = "server conn crashed?";
  } else {
    return false;
  }
  server.route->pool.end_loan(server, worker_.now());
  supervision_.take_back(server);
  return true;
}

Lease Lender::adopt(Server& server) {
  servers_.push_back(&server);
  server.enter(*this);
  return Lease(server);
}

Server* Lender::find(std::uint64_t id) const {
  const auto found = std::ranges::find(servers_, id, &Server::id);
  return found != servers_.end() ? *found : nullptr;
}

void Lender::release(Server& server) {
  if (server.cancelling()) return server.leave_to_close("a cancel request may still arrive");
  CHECK(server.link().at_rest() && server.in_step());
  Route& route = *server.route;
  const Time now = worker_.now();
  const Time connected_at = server.identity.connected_at;
  const Duration lifetime = worker_.shard(route).settings.server_lifetime;
  // Up to a sixteenth less, so that servers opened together are not all replaced at once.
  if (server.used && now - connected_at >= lifetime - lifetime / 512 * (server.id % 32)) {
    return server.leave_to_close("server lifetime over");
  }
  if (server.session.tainted || server.session.has_link)
    return server.leave_to_close("it holds state that cannot be removed");
  if (route.is_outdated(connected_at)) return server.leave_to_close(kDefaultsChanged);
  server.unlink();
  const bool has_head_start = server.link().has_head_start();
  // The next client would leave the block open until RESUME.
  if (has_head_start && worker_.mode().suspended) return undo_head_start(Lease(server));
  ++pool_locks_;
  Waiter* next = route.pool.pass_on(server, worker_.index(), now, has_head_start);
  if (next == nullptr) return has_head_start ? undo_head_start(Lease(server)) : server.leave();
  server.note_passed_on();
  static_cast<ServerRequest*>(next)->answer().on_server(Lease(server));
}

void Lender::forget(Server& server) {
  *std::ranges::find(servers_, &server) = servers_.back();
  servers_.pop_back();
}

void Lender::give_back(Server& server) {
  ++pool_locks_;
  all_.return_server(server, worker_.now());
}

void Lender::receive(Server& server) {
  ++pool_locks_;
  auto* request =
      static_cast<ServerRequest*>(server.route->pool.claim(worker_.index(), server, worker_.now()));
  if (request == nullptr) return all_.return_server(server, worker_.now());
  if (close_if_unfit(server, false)) return borrow(*request, {}, true);
  request->answer().on_server(adopt(server));
}

void Lender::refuse_waiters(Route& route, const Refusal& refusal) {
  while (Waiter* waiter = route.pool.withdraw_first(worker_.index())) {
    static_cast<ServerRequest*>(waiter)->answer().on_no_server(refusal);
  }
}

void Lenders::return_server(Server& server, Time now) {
  const Pool::Return next = server.route->pool.give_back(server, now);
  if (next.to == Pool::Return::To::Control) {
    if (next.reason != nullptr) server.close_reason = next.reason;
    supervision_.take_back(server);
  } else if (next.to == Pool::Return::To::Worker) {
    Lender& there = lenders_[next.worker];
    Loop& loop = there.worker().loop();
    loop.is_current() ? there.receive(server)
                      : loop.post([&there, &server] { there.receive(server); });
  }
}

// A server that turns out to be wanted by nobody would be offered again, hence the count.
void Lenders::serve_waiters(Route& route, Time now) {
  PooledServer* server = route.pool.take_for_waiter(now);
  for (int left = server != nullptr ? route.pool.census().idle : 0; server != nullptr;) {
    return_server(static_cast<Server&>(*server), now);
    server = left-- > 0 ? route.pool.take_for_waiter(now) : nullptr;
  }
}

void Lenders::refuse_waiters(const RoutePtr& route, const Refusal& refusal) {
  for (Lender& lender : lenders_) {
    lender.worker().loop().post(
        [&lender, route, refusal] { lender.refuse_waiters(*route, refusal); });
  }
}

void Lenders::prompt_borrowers(const RoutePtr& route, bool all) {
  for (Lender& lender : lenders_) {
    lender.worker().loop().post([&lender, route, all] {
      for (Server* server : std::vector(lender.servers())) {
        if (server->route != route || server->borrower() == nullptr) continue;
        if (all || server->close_reason != nullptr) server->borrower()->on_server_unwanted();
      }
    });
  }
}

}  // namespace cistern
