#include "pooler/simulator/application.h"

#include "pooler/wire/writer.h"

namespace cistern::simulator {
namespace {

using namespace std::chrono_literals;

bool is_last_word(const Message& reply) {
  return reply.type == backend::kError && is_fatal(reply.body());
}

}  // namespace

Application::Application(World& world, const std::string& name, bool with_startup_settings)
    : Socket(world, name),
      workload_(world, name),
      startup_(with_startup_settings ? workload_.startup_settings() : SettingValues{}),
      oracle_(startup_),
      turns_left_(world.between(1, 9)) {}

void Application::start(Canceller canceller) {
  canceller_ = std::move(canceller);
  world_.within(10ms, [this] { take_turn(); });
}

void Application::take_turn() {
  if (closed()) return;
  if (turns_left_-- == 0) {
    write_empty(out(), frontend::kTerminate);
    return close();
  }
  if (!doubts_unnamed_ && oracle_.sql().status() != 'E' && world_.one_in(8)) {
    return send_cancellable_read();
  }
  Buffer requests;
  if (std::exchange(doubts_unnamed_, false)) {
    Writer(requests, frontend::kClose).byte('S').text("");
    write_empty(requests, frontend::kSync);
  }
  if (oracle_.sql().status() == 'E' && world_.one_in(2)) {
    Writer(requests, frontend::kQuery).text("ROLLBACK");
  }
  submit(requests);
  do {
    workload_.write_batch(requests);
    submit(requests);
  } while (world_.one_in(4));
  flush();

  if (world_.one_in(10)) {
    world_.count(Count::SlowReads);
    set_reading(false);
    world_.within(20ms, [this] { set_reading(true); });
  }
  if (world_.one_in(30)) {
    world_.within(3ms, [this] {
      world_.count(Count::Disconnects);
      abort();
    });
  }
}

// Like libpq, it sends nothing more until the cancel has been dealt with.
void Application::send_cancellable_read() {
  workload_.write_read(cancellable_);
  out().append(cancellable_.view());
  flush();
  cancelling_ = doubts_unnamed_ = true;
  world_.within(3ms, [this] {
    world_.note(name(), "cancels");
    canceller_([this] {
      cancelling_ = false;
      end_turn_if_answered();
    });
  });
}

void Application::submit(Buffer& requests) {
  ask_oracle(requests.view());
  out().append(requests.view());
  requests.clear();
}

void Application::ask_oracle(std::string_view requests) {
  while (const auto request = take_message(requests)) oracle_.handle(*request, expected_);
}

void Application::on_data(std::string_view bytes) {
  received_.append(bytes);
  cancellable_.empty() ? check_replies() : check_cancellable_read();
}

void Application::check_replies() {
  std::string_view rest = received_.view();
  while (const auto reply = take_message(rest)) {
    if (is_last_word(*reply)) return abort();
    if (!expected_.view().starts_with(reply->bytes)) mismatch();
    world_.count(Count::Replies);
    expected_.consume(reply->size);
    received_.consume(reply->size);
    if (received_.empty()) return end_turn_if_answered();
  }
}

void Application::check_cancellable_read() {
  std::string_view rest = received_.view();
  bool hit = false;
  std::optional<Message> reply;
  do {
    reply = take_message(rest);
    if (!reply) return;
    if (is_last_word(*reply)) return abort();
    hit |= reply->type == backend::kError;
  } while (reply->type != backend::kReady);

  oracle_.set_cancelled(hit);
  ask_oracle(cancellable_.view());
  cancellable_.clear();
  // A cancel may come before the request was parsed or bound.
  if (peek_message(received_.view())->type == backend::kError) {
    while (peek_message(expected_.view())->type != backend::kError) {
      expected_.consume(peek_message(expected_.view())->size);
    }
  }
  check_replies();
}

void Application::end_turn_if_answered() {
  if (cancelling_ || !cancellable_.empty() || !expected_.empty()) return;
  world_.within(world_.one_in(2) ? 10ms : 0ms, [this] { take_turn(); });
}

// Whether the pooler had cause to close is checked where it does so.
void Application::on_closed() {
  if (cancellable_.empty() && !expected_.view().starts_with(received_.view())) mismatch();
}

void Application::mismatch() const {
  constexpr std::size_t kShown = 120;
  throw Violation(fmt::format("{} got \"{}\" where a direct connection gives \"{}\"", name(),
                              printable(received_.view().substr(0, kShown)),
                              printable(expected_.view().substr(0, kShown))));
}

}  // namespace cistern::simulator
