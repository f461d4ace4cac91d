#include "pooler/simulator/glue_client.h"

#include "pooler/session/intake.h"
#include "pooler/simulator/glue_pooler.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {

using namespace std::chrono_literals;

GlueClient::GlueClient(World& world, GluePooler& pooler, std::uint64_t id,
                       const SettingValues& startup)
    : Socket(world, fmt::format("the pooler, from c{}", id)), pooler_(pooler) {
  session_.id = id;
  for (const auto& [name, value] : startup) session_.startup.set(name, value);
  session_.settings = session_.startup;
  auto reported = std::make_shared<Parameters>();
  reported->set("application_name", session_.startup.find("application_name").value_or(""));
  session_.reported = session_.reported_at_login = std::move(reported);
}

// Requests

void GlueClient::on_data(std::string_view bytes) {
  in_.append(bytes);
  advance();
}

void GlueClient::advance() {
  if (std::exchange(advancing_, true)) return;
  while (state_ == State::Linked ? step_linked() : step_unlinked()) continue;
  advancing_ = false;
  flush();
  if (server_ == nullptr) return;
  server_->flush();
  server_->set_reading(!congested());
}

// Each step returns whether another may do more.
bool GlueClient::step_unlinked() {
  if (state_ != State::Idle || in_.empty() || congested()) return false;
  const Intake intake = take_in(session_, in_.view(), pooler_.rules(), out());
  in_.consume(intake.used);
  if (in_.empty()) cancel_next_ = false;
  require(!intake.refusal, "a well-formed request was refused");
  if (intake.need == Intake::Need::Close) shut();
  if (intake.need != Intake::Need::Server) return false;
  if (cancel_next_) {
    cancel_buffered_request();
    return true;
  }
  since = world_.now();
  state_ = State::Waiting;
  const auto suits = [](const Waiter& waiter, const PooledServer& server) {
    const auto& needs = static_cast<const GlueClient&>(waiter).session_.rare().needs;
    return !needs || needs->suits(static_cast<const GlueServer&>(server).residue());
  };
  picks = session_.rare().needs ? +suits : nullptr;
  pooler_.borrow(*this, {session_.wants_server, session_.settings.hash()});
  return state_ == State::Linked;
}

void GlueClient::on_server(GlueServer& server) {
  require(state_ == State::Waiting, "a server went to a client that was not waiting");
  world_.note(name(), "is linked to " + server.backend.name());
  server_ = &server;
  state_ = State::Linked;
  was_kept_ = false;
  server.link_to(*this, session_, pooler_.rules());
  advance();
}

bool GlueClient::step_linked() {
  Link& link = server_->link();
  if (!in_.empty() && !server_->congested() && !cancelling_) {
    if (cancel_next_ && link.at_rest()) cancel_buffered_request();
    const std::size_t used = link.from_client(in_.view(), world_.now());
    in_.consume(used);
    if (used > 0) pooler_.check_may_work(server_->backend);
    if (link.requests().stop() == RequestRelay::Stop::Terminate && !link.running()) {
      shut();
      return false;
    }
  }
  return settle_link();
}

// Replies

void GlueClient::on_replies() {
  advancing_ = true;
  settle_link();
  advancing_ = false;
  advance();
}

// Returns whether the link has ended.
bool GlueClient::settle_link() {
  Link& link = server_->link();
  if (const auto& refusal = link.refusal()) {
    // A pinned client cannot be given another server when its cancel hits a prelude.
    if (refusal->code != sqlstate::kQueryCanceled) throw Violation("refused: " + refusal->message);
    refuse(refusal->message);
    return false;
  }
  if (link.setback() != Setback::None) {
    Buffer requests;
    requests.append(link.requests().unanswered());
    requests.append(in_.view());
    in_.swap(requests);
    cancel_next_ |= cancelling_ || link.setback() == Setback::Cancelled;
    unlink().hang_up();
    return true;
  }
  if (cancelling_ || !server_->in_step()) return false;
  const Link::Standing standing = link.settle();
  if (standing != Link::Standing::Busy && link.replies().holds_ready()) {
    link.replies().release_ready();
    write_ready(out(), 'I');  // at once, as no client here has channels to subscribe to
  }
  if (standing == Link::Standing::Kept && link.mode() != PoolMode::Session &&
      !std::exchange(was_kept_, true)) {
    world_.count(Count::Pins);
  }
  if (standing != Link::Standing::Free) return false;
  server_->awaited = session_.wants_server == server_->id;
  unlink().release(worker_index);
  return true;
}

GlueServer& GlueClient::unlink() {
  if (state_ == State::Linked) state_ = State::Idle;
  return *std::exchange(server_, nullptr);
}

void GlueClient::on_server_lost() {
  world_.count(Count::ServersLost);
  const ReplyRouter& replies = server_->link().replies();
  replies.said_fatal() ? shut() : refuse("server conn crashed?");
}

// Cancelling

void GlueClient::cancel(std::function<void()> receipt) {
  if (state_ == State::Linked && server_->link().running() && !server_->link().state().probing()) {
    world_.count(Count::CancelsAtServer);
    cancelling_ = true;
    return world_.within(5ms, [this, &backend = server_->backend, receipt = std::move(receipt)] {
      world_.note(backend.name(), "gets a cancel request");
      backend.cancel();
      cancelling_ = false;
      if (state_ == State::Linked) on_replies();
      receipt();
    });
  }
  withdraw();
  if (peek_message(in_.view()) && !finished() &&
      (server_ == nullptr || !server_->link().in_transaction())) {
    cancel_next_ = true;
    advance();
  }
  receipt();
}

void GlueClient::cancel_buffered_request() {
  cancel_next_ = false;
  const auto message = peek_message(in_.view());
  if (!message || session_.unread > 0) return;
  world_.count(Count::CancelsAtPooler);
  const bool simple = message->type == frontend::kQuery;
  answer_cancelled(session_, !simple, out());
  if (simple) session_.unread = message->size;
}

// Closing

void GlueClient::tick() {
  if (state_ == State::Waiting && world_.now() >= expiry(since, pooler_.wait_timeout())) {
    world_.count(Count::WaitTimeouts);
    refuse("query_wait_timeout");
  } else if (state_ == State::Linked && server_->link().state().pins().has(Pin::Sequence)) {
    server_->link().state().end_sequence_pin();
    advance();
  }
}

void GlueClient::withdraw() {
  if (state_ != State::Waiting) return;
  pooler_.pool().withdraw(*this);
  state_ = State::Idle;
}

void GlueClient::refuse(std::string_view reason) {
  if (server_ == nullptr || !server_->link().replies().mid_message()) {
    write_error(out(), "FATAL", sqlstate::kConnectionFailure, reason);
  }
  shut();
}

// The last part is clean_up_after_client's.
void GlueClient::shut() {
  withdraw();
  state_ = State::Closed;
  close();
  if (server_ == nullptr) return;
  GlueServer& server = unlink();
  Link& link = server.link();
  if (cancelling_ || !link.at_rest() || link.refusal() || !server.in_step()) {
    server.hang_up();
  } else if (link.mode() == PoolMode::Session || link.state().leaves_state()) {
    server.reset(worker_index);
  } else {
    server.release(worker_index);
  }
}

}  // namespace cistern::simulator
