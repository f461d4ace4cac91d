#include "pooler/proxy/server.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include "pooler/proxy/proxy.h"
#include "pooler/proxy/reports.h"
#include "pooler/proxy/worker.h"
#include "pooler/session/server_version.h"

namespace cistern {

Server::Server(OpenedServer opened, std::shared_ptr<Route> its_route, std::uint64_t its_id,
               Replication kind)
    : Stream(std::move(opened.fd), Pace::Bulk),
      route(std::move(its_route)),
      endpoint(std::move(opened.endpoint)),
      cancel_key(std::move(opened.cancel_key)),
      defaults(std::move(opened.defaults)),
      replication(kind),
      local(local_address(fd())),
      tls_description(opened.tls ? opened.tls->description() : "") {
  if (opened.tls) set_cipher(std::move(opened.tls));
  id = session.id = its_id;
  session.pid = Reader(cancel_key).u32();
  session.user = route->user->name;
  session.settings = defaults->settings;
  session.reported = defaults->reported;
  session.version = major_version(session.reported.find("server_version").value_or(""));
  session.has_plpgsql = defaults->has_plpgsql;
  session.pool = &route->context;
  session.baseline = defaults->baseline;
  session.defined_at_login = defaults->defined;
  settings_hash = session.settings.hash();
}

void Server::enter(Worker& worker) {
  worker_ = &worker;
  attach(worker.loop());
}

void Server::link_to(Borrower& borrower, ClientSession& client, Buffer& to_client,
                     const SessionRules& rules, Stats& stats) {
  borrower_ = &borrower;
  last_request = worker_->now();
  received = 0;
  if (client.id != ClientSession::kBystander) awaited = false;
  stays_idle = false;
  heard = {};
  link_.begin(client, to_client, rules, stats);
  set_reading(true);
}

void Server::unlink() {
  borrower_ = nullptr;
  set_pinned(false);
}

// A standing read saves a request for each reply, but costs a pass of the loop to take back. So it
// is for a server that seems set to stay.
void Server::pass_to(Borrower& next) {
  constexpr int kLongStreak = 16;
  if (streak_ == kLongStreak - 1) set_pace(Pace::Chatty);
  streak_ = std::min(streak_ + 1, kLongStreak);
  next.on_server(*this);
}

void Server::end_streak() {
  streak_ = 0;
  set_pace(Pace::Bulk);
}

void Server::leave() {
  unlink();
  end_streak();
  settings_hash = session.settings.hash();
  has_definitions = !session.residue.defined.empty();
  detach();
}

void Server::leave_to_close(const char* reason) {
  unlink();
  close_reason = reason;
  abandon();
}

bool Server::has_news() const {
  char byte = 0;
  return recv(fd(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

void Server::cancel_query(std::move_only_function<void(bool)> done) {
  worker_->proxy().blocking().run([&worker = *worker_, target = endpoint, key = cancel_key,
                                   tls = uses_tls(), runtime = worker_->runtime(),
                                   done = std::move(done)]() mutable {
    const bool arrived = send_cancel(target, key, *runtime, tls).has_value();
    worker.post([done = std::move(done), arrived]() mutable { done(arrived); });
  });
}

void Server::on_data(std::string_view bytes) {
  if (borrower_ == nullptr) {
    close_reason = "unexpected data from an idle server";
    return;
  }
  received += bytes.size();
  if (bytes.size() >= Loop::kChattyRead) end_streak();
  feed(in_, bytes, [this](std::string_view all) { return link_.from_server(all, worker_->now()); });
  // PostgreSQL sends a large result 8 kB at a time.
  constexpr std::size_t kPiece = 8 << 10;
  if (bytes.size() >= kPiece && bytes.size() < Loop::kBulkRead && link_.running()) {
    worker_->loop().gathering().note_trickle();
  }
  borrower_->on_replies();
}

void Server::on_closed(int /*error*/) {
  lost_ = true;
  if (borrower_ != nullptr) {
    borrower_->on_server_lost();
  } else {
    leave_to_close("server conn crashed?");
  }
}

void Server::on_drained() {
  if (borrower_ != nullptr) borrower_->on_server_drained();
}

void Server::on_detached() { std::exchange(worker_, nullptr)->on_server_left(*this); }

std::string Server::label() const {
  return fmt::format("S-{}: {}/{}@{}", static_cast<const void*>(this), route->database->name,
                     route->user->name, endpoint.address.text());
}

void Server::describe(ConnectionInfo& info) const {
  info.request_time = last_request;
  info.prepared_statements = session.statements.copies.size();
  info.unread_bytes = in_.size();
  info.unsent_bytes = backlog();
  if (borrower_ != nullptr) borrower_->describe_link(info);
}

}  // namespace cistern
