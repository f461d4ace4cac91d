// Cancelling a client's request, wherever it has got to.

#include "pooler/log/log.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/proxy.h"
#include "pooler/session/intake.h"

namespace cistern {

void Client::cancel(CancelReceipt receipt) {
  if (state_ == State::Linked && server_->link().running() && !server_->link().state().probing()) {
    extras().receipts.push_back(std::move(receipt));
    if (!cancelling()) send_cancel_to_server();
    return;
  }
  if (state_ == State::AtConsole) return worker_.proxy().cancel_command(id());
  if (state_ == State::Subscribing) subscription().cancel();
  withdraw();
  const auto next = peek_message(in_.view());
  if (next && !is_console() && !is_closed() &&
      (server_ == nullptr || !server_->link().in_transaction())) {
    extras().cancel_next = true;
    advance();
  }
}

void Client::cancel_buffered_request() {
  extras_->cancel_next = false;
  cancel_first_request(session_, in_.view(), lane().rules, out());
}

// The server stays with this client until the cancel has arrived, so it can hit no one else.
void Client::send_cancel_to_server() {
  extras_->cancelling = true;
  server_->cancel_query([this, self = shared_from_this()](bool arrived) {
    extras_->cancelling = false;
    extras_->receipts.clear();
    if (!arrived && server_ != nullptr) {
      log_warning("{} cancel request closing because: cancel_wait_timeout", label());
      server_->close_reason = "a cancel request may still arrive";
    }
    if (state_ == State::Linked) on_replies();
  });
}

}  // namespace cistern
