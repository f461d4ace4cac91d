// The end of a client's connection, by either side's choice.

#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/login.h"
#include "pooler/proxy/proxy.h"
#include "pooler/session/intake.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace std::literals;

// How long a closed client has to read its last bytes.
constexpr Duration kLinger = 5s;

}  // namespace

void Client::on_closed(int /*error*/) {
  if (is_closed()) return abandon();
  // What a client sent before its goodbye still runs, as it would on a direct connection.
  const std::size_t begun =
      session_.unread + (server_ != nullptr ? server_->link().requests().streaming() : 0);
  gone_ = state_ != State::LoggingIn && !is_console() && !congested() &&
          reaches_goodbye(in_.view(), begun);
  if (gone_ && server_ != nullptr) server_->received = 0;  // only what it has missed counts
  if (gone_) return advance();
  close("client unexpected eof");
  abandon();
}

void Client::refuse(std::string_view message) {
  refuse({std::string(sqlstate::kProtocolViolation), std::string(message)});
}

void Client::refuse(const Refusal& refusal, std::string_view logged) {
  shut(logged.empty() ? refusal.message : logged, &refusal);
}

void Client::kill() {
  if (server_ != nullptr) server_->close_reason = "admin forced disconnect";
  refuse("admin forced disconnect");
}

void Client::close(std::string_view reason) { shut(reason, nullptr); }

void Client::shut(std::string_view reason, const Refusal* refusal) {
  if (is_closed()) return;
  const Settings& settings = worker_.settings();
  if (settings.log_disconnections && !reason.empty()) {
    log_info("{} closing because: {} (age={}s)", label(), reason,
             elapsed(connected_at_, worker_.now()) / 1s);
  }
  if (refusal != nullptr && settings.log_pooler_errors) {
    log_warning("{} pooler error: {}", label(), refusal->message);
  }
  if (refusal != nullptr) count_error();
  const bool can_speak = server_ == nullptr || !server_->link().replies().mid_message();
  withdraw();
  state_ = State::Closed;
  if (login_) login_->abandon();
  if (server_ != nullptr) {
    if (cancelling()) server_->close_reason = "a cancel request may still arrive";
    clean_up_after_client(worker_, *std::exchange(server_, nullptr));
  }
  if (subscribed() != nullptr) subscribed()->leave();
  if (is_console()) worker_.proxy().on_console_closed(id());
  if (route_) --route_->clients;
  if (session_.pid != 0) route_->context.processes.remove(session_.pid);
  if (!key_.bytes().empty()) worker_.revoke_key(key_);
  total_seat_ = {};
  database_seat_ = {};
  user_seat_ = {};
  worker_.clear_alarm(*this);
  worker_.set_alarm(*this, worker_.now() + kLinger);
  if (refusal == nullptr || !can_speak) return hang_up();
  // Whoever gets an error finds its cause in the log already.
  after_logged([self = shared_from_this(), error = *refusal]() mutable {
    Worker& worker = self->worker_;
    worker.post([self = std::move(self), error = std::move(error)] {
      if (self->fd() < 0) return;
      write_error(self->out(), "FATAL", error.code, error.message);
      self->hang_up();
    });
  });
}

void Client::hang_up() {
  end_output();
  detach();
}

void Client::count_error() {
  if (login_) return login_->count_failure();
  ++lane().stats[Stat::ClientErrors];
  if (state_ == State::Waiting) ++lane().stats[Stat::WaitFailures];
}

void Client::on_detached() {
  worker_.clear_alarm(*this);
  take_fd();
  worker_.forget(*this);
}

}  // namespace cistern
