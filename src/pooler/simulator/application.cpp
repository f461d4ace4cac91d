#include "pooler/simulator/application.h"

#include "pooler/config/text.h"
#include "pooler/session/lost_transaction.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {

using namespace std::chrono_literals;

class Application::Canceller final : public Socket {
 public:
  Canceller(World& world, const std::string& name, std::function<void()> done)
      : Socket(world, name), done_(std::move(done)) {}

 private:
  void on_data(std::string_view /*bytes*/) override {
    throw Violation("a cancel request got a reply");
  }
  void on_closed() override { done_(); }

  std::function<void()> done_;
};

Application::Application(World& world, const std::string& name, const Shape& shape,
                         Deployment& pooler, const ModelCluster& cluster)
    : Socket(world, name),
      pooler_(pooler),
      cluster_(cluster),
      workload_(world, name),
      database_(database_name(world.between(0, shape.databases - 1))),
      user_(user_name(world.between(0, shape.users - 1))),
      only_reads_(shape.shares_pipelines && !world.one_in(4)),
      runs_blocks_(shape.queues_transactions && !world.one_in(8)),
      startup_(!is_steady() || world.one_in(runs_blocks_ ? 8 : 3) ? workload_.startup_settings()
                                                                  : SettingValues{}),
      likes_read_only_(shape.reads_from_standbys && world.one_in(2)),
      oracle_(startup_),
      turns_left_(world.between(1, is_steady() ? 60 : 9)),
      wants_to_listen_(shape.has_listeners && (runs_blocks_ ? world.one_in(6) : !world.one_in(3))) {
}

void Application::start() {
  pooler_.connect(*this);
  {
    Writer packet(out(), '\0');
    packet.u32(kProtocol30).text("user").text(user_).text("database").text(database_);
    for (const auto& [name, value] : startup_) packet.text(name).text(value);
    packet.byte('\0');
  }
  flush();
  if (world_.one_in(40)) world_.within(8ms, [this] { abort(); });
}

// Requests

void Application::take_turn() {
  if (closed()) return;
  if (turns_left_-- == 0) {
    write_empty(out(), frontend::kTerminate);
    return close();
  }
  in_turn_ = true;
  owed_commits_ = cluster_.owed_commits();
  timeline_ = cluster_.timeline();
  committed_before_turn_ = cluster_.notifications();
  if (!doubts_unnamed_ && oracle_.sql().status() != 'E' && world_.one_in(runs_blocks_ ? 40 : 8))
    return send_cancellable_read();
  write_requests();
  flush();
  if (world_.one_in(is_steady() ? 40 : 10)) {
    world_.count(Count::SlowReads);
    set_reading(false);
    world_.within(20ms, [this] { set_reading(true); });
  }
  if (world_.one_in(is_steady() ? 100 : 30)) {
    world_.within(3ms, [this] {
      world_.count(Count::Disconnects);
      abort();
    });
  }
}

void Application::write_requests() {
  Buffer requests;
  if (std::exchange(doubts_unnamed_, false)) {
    Writer(requests, frontend::kClose).byte('S').text("");
    write_empty(requests, frontend::kSync);
  }
  if (oracle_.sql().status() == 'E' && world_.one_in(2))
    Writer(requests, frontend::kQuery).text("ROLLBACK");
  if (wants_to_listen_ && !oracle_.sql().listens() && !world_.one_in(4)) {
    Writer(requests, frontend::kQuery).text(fmt::format("LISTEN {}", kChannel));
  }
  submit(requests);
  do {
    if (only_reads_) {
      workload_.write_short_read(requests);
    } else if (runs_blocks_) {
      workload_.write_in_block(oracle_.sql().status(), requests);
    } else {
      likes_read_only_ ? workload_.write_in_read_only(oracle_.sql().status(), requests)
                       : workload_.write_batch(requests);
    }
    submit(requests);
  } while (world_.one_in(runs_blocks_ ? 12 : 4));
}

// Like libpq, it sends nothing more until the cancel has been dealt with.
void Application::send_cancellable_read() {
  expendable_ = world_.one_in(2);
  expendable_   ? workload_.write_expendable_read(cancellable_)
  : only_reads_ ? workload_.write_short_read(cancellable_)
                : workload_.write_read(cancellable_);
  out().append(cancellable_.view());
  flush();
  cancelling_ = doubts_unnamed_ = true;
  world_.within(3ms, [this] {
    world_.count(Count::Cancels);
    Canceller& canceller =
        *cancellers_.emplace_back(std::make_shared<Canceller>(world_, name() + "'s cancel", [this] {
          cancelling_ = false;
          end_turn_if_answered();
        }));
    pooler_.connect(canceller);
    Writer(canceller.out(), '\0').u32(kCancelRequestCode).bytes(cancel_key_);
    canceller.flush();
  });
}

void Application::submit(Buffer& requests) {
  // The pooler answers a lone Sync itself, so that is no transaction either.
  using namespace std::literals;
  if (requests.view() == "S\0\0\0\4"sv || requests.view() == "H\0\0\0\4S\0\0\0\4"sv)
    committed_before_turn_ = 0;
  ask_oracle(requests.view());
  out().append(requests.view());
  requests.clear();
}

void Application::ask_oracle(std::string_view requests) {
  while (const auto request = take_message(requests)) {
    oracle_.handle(*request, expected_);
    if (!oracle_.sql().listens()) owed_from_.reset();
  }
}

// Replies

void Application::on_data(std::string_view bytes) {
  arriving_.append(bytes);
  std::string_view rest = arriving_.view();
  while (const auto reply = closed() ? std::nullopt : take_message(rest)) {
    if (reply->type == backend::kError && is_fatal(reply->body())) {
      on_last_word(*reply);
    } else if (!logged_in_) {
      on_login_reply(*reply);
    } else if (reply->type == backend::kNotification) {
      on_notification(*reply);
    } else if (reply->type == backend::kError &&
               error_field(reply->body(), 'C') == lost_transaction_error().code) {
      on_lost_transaction();
    } else if (lost_transaction_) {
      continue;
    } else {
      received_.append(checked_for_freshness(*reply));
      cancellable_.empty() ? check_replies() : check_cancellable_read();
    }
  }
  arriving_.consume(arriving_.size() - rest.size());
}

void Application::on_login_reply(const Message& reply) {
  Reader fields(reply.body());
  if (reply.type == backend::kAuthentication &&
      fields.u32() == static_cast<std::uint32_t>(AuthCode::Cleartext)) {
    Writer(out(), frontend::kPassword).text(user_);
    flush();
  } else if (reply.type == backend::kParameterStatus && fields.text() == "application_name") {
    require(fields.text() == oracle_.sql().setting("application_name"),
            "a login reported another client's name");
  } else if (reply.type == backend::kBackendKeyData) {
    cancel_key_ = reply.body();
  } else if (reply.type == backend::kReady) {
    logged_in_ = true;
    world_.within(5ms, [this] { take_turn(); });
  }
}

void Application::on_last_word(const Message& error) {
  const std::string_view text = error_field(error.body(), 'M');
  if (!world_.is_excused(text))
    throw Violation(fmt::format("{} was disconnected without cause: {}", name(), text));
  world_.count(text.contains("timeout") ? Count::Timeouts : Count::Refusals);
  abort();
}

// One that is cut off in the middle of a message is told nothing.
void Application::on_closed() {
  require(world_.has_excuses() && (!arriving_.empty() || world_.is_excused(kServerLost)),
          "a connection ended without a word");
  if (!logged_in_ || lost_transaction_ || !cancellable_.empty() ||
      arriving_.view().contains("rows=") || arriving_.view().starts_with(backend::kNotification) ||
      arriving_.view().starts_with(backend::kError))
    return;
  received_.append(arriving_.view());
  if (!expected_.view().starts_with(received_.view())) mismatch();
}

void Application::on_notification(const Message& notification) {
  Reader fields(notification.body());
  fields.u32();
  fields.text();
  const int number = text::whole_number<int>(fields.text()).value_or(0);
  require(wants_to_listen_, "a notification reached a client that never listened");
  require(number > heard_, "a notification came twice, or out of order");
  require(!owed_from_ || number <= std::max(heard_ + 1, *owed_from_), "a notification was missed");
  heard_ = number;
  world_.count(Count::Notifications);
}

// The oracle knows nothing of that, so the client goes no further.
void Application::on_lost_transaction() {
  require(world_.is_excused(kServerLost), "a transaction failed though no server had");
  world_.count(Count::LostTransactions);
  if (!std::exchange(lost_transaction_, true)) world_.within(5ms, [this] { abort(); });
}

// The oracle's ledger is empty, so this takes out the number of rows that it has checked.
std::string Application::checked_for_freshness(const Message& reply) const {
  std::string bytes(reply.bytes);
  const std::size_t at = bytes.find("rows=");
  if (at == std::string::npos) return bytes;
  require(std::stoi(bytes.substr(at + 5, 6)) >= owed_commits_ || cluster_.timeline() != timeline_,
          "a read missed a commit that came before it");
  return bytes.replace(at + 5, 6, "000000");
}

// A client that rolls back hears nothing of its server's loss, but that alone knew the number.
bool Application::misses_lost_draw(const Message& reply) const {
  const auto expected = peek_message(expected_.view());
  return reply.type == backend::kError &&
         error_field(reply.body(), 'C') == sqlstate::kNotInPrerequisiteState && expected &&
         expected->type == backend::kDataRow &&
         cluster_.has_lost_draw(first_row(expected->bytes).value().value_or(""));
}

void Application::check_replies() {
  while (const auto reply = peek_message(received_.view())) {
    if (!expected_.view().starts_with(reply->bytes))
      return misses_lost_draw(*reply) ? on_lost_transaction() : mismatch();
    world_.count(Count::Replies);
    expected_.consume(reply->size);
    received_.consume(reply->size);
  }
  end_turn_if_answered();
}

void Application::check_cancellable_read() {
  std::string_view rest = received_.view();
  std::string_view error;
  bool ran = false;
  std::optional<Message> reply;
  do {
    reply = take_message(rest);
    if (!reply) return;
    if (reply->type == backend::kError) error = error_field(reply->body(), 'C');
    ran |= reply->type == backend::kDataRow || reply->type == backend::kCommandComplete;
  } while (reply->type != backend::kReady);

  const bool hit = !error.empty();
  // A request that the pooler turns away is no transaction, and so waits for no notification.
  if (hit && !ran) committed_before_turn_ = 0;
  if (error == sqlstate::kInsufficientResources || error == sqlstate::kInsufficientPrivilege) {
    require(expendable_, "a request that nothing limits was shed or blocked");
    require(!ran, "a request that was shed or blocked has run");
    world_.count(error == sqlstate::kInsufficientResources ? Count::Shed : Count::Blocked);
    return expect_failure(received_.size() - rest.size() - reply->size);
  }

  oracle_.set_cancelled(hit);
  ask_oracle(cancellable_.view());
  cancellable_.clear();
  // A cancel may come while the request is parsed, or is planned at its Bind.
  if (received_.view().starts_with(backend::kParseComplete) &&
      expected_.view().starts_with(backend::kParseComplete)) {
    for (Buffer* replies : {&received_, &expected_}) replies->consume(kHeaderSize);
  }
  if (peek_message(received_.view())->type == backend::kError) {
    while (peek_message(expected_.view())->type != backend::kError)
      expected_.consume(peek_message(expected_.view())->size);
  }
  check_replies();
}

// It must leave the session as any other error would.
void Application::expect_failure(std::size_t before_ready) {
  received_.consume(before_ready);
  cancellable_.clear();
  Buffer failing;
  Writer(failing, frontend::kQuery).text("SELECT fail('')");
  ask_oracle(failing.view());
  while (peek_message(expected_.view())->type != backend::kReady)
    expected_.consume(peek_message(expected_.view())->size);
  check_replies();
}

void Application::end_turn_if_answered() {
  if (closed() || cancelling_ || !cancellable_.empty() || !expected_.empty() ||
      !std::exchange(in_turn_, false))
    return;
  if (oracle_.sql().listens() && oracle_.sql().status() == 'I') {
    // A listener that is lost, or late for a cancel, is not waited for.
    const bool exact = !world_.is_excused(kListenerLost);
    require(!exact || !owed_from_ || committed_before_turn_ < *owed_from_ ||
                heard_ >= committed_before_turn_,
            "a transaction ended before an earlier notification had come");
    if (!owed_from_) owed_from_ = cluster_.notifications() + 1;
  }
  world_.within(world_.one_in(is_steady() ? 8 : 2) ? 10ms : 0ms, [this] { take_turn(); });
}

void Application::mismatch() const {
  constexpr std::size_t kShown = 120;
  throw Violation(fmt::format("{} got \"{}\" where a direct connection gives \"{}\"", name(),
                              printable(received_.view().substr(0, kShown)),
                              printable(expected_.view().substr(0, kShown))));
}

}  // namespace cistern::simulator
