#include "pooler/session/link.h"

#include "pooler/session/lost_transaction.h"

namespace cistern {

void Link::begin(ClientSession& client, Buffer& to_client, const SessionRules& rules,
                 Stats& stats) {
  talk_.client = &client;
  talk_.to_client = &to_client;
  talk_.rules = &rules;
  talk_.stats = &stats;
  talk_.mode = rules.mode;
  // What the pooler already keeps for a client outlasts a change to session mode.
  const bool has_statements = !client.statements.empty() || !client.unnamed.empty();
  const bool has_state = has_statements || !client.channels.empty() || client.rare_state;
  talk_.tracks = rules.tracking && (rules.mode != PoolMode::Session || has_state);
  talk_.translates = rules.translates() || talk_.tracks || has_statements;
  talk_.shared = nullptr;
  talk_.dialect_in_doubt = false;
  talk_.query_sent = 0;
  talk_.events.clear();
  resolver_.begin_link();
  named_.begin_link();
  unnamed_.begin_link();
  state_.begin_link();
  router_.begin_link();
  relay_.begin_link();
  head_start_.begin_link();
}

std::size_t Link::from_pooler(std::string_view query, Time now) {
  StatementObserver* const observer = std::exchange(talk_.observer, nullptr);
  const std::size_t used = from_client(query, now);
  talk_.observer = observer;
  if (used > 0) talk_.queue.back().role = Role::Prelude;
  return used;
}

bool Link::is_quiet() const {
  return talk_.queue.drained() && relay_.streaming() == 0 && !router_.mid_reply() &&
         !router_.needs_fence() && !router_.said_fatal() && talk_.setback == Setback::None &&
         talk_.query_sent == 0;
}

std::optional<Link::Rest> Link::point_of_rest() const {
  if (!is_quiet() || router_.holds_ready() || broken() || has_head_start() ||
      state_.has_unsettled_state())
    return std::nullopt;
  return Rest{talk_.mode,           talk_.tracks,        talk_.translates,
              talk_.queue.status(), transaction_start(), pins()};
}

void Link::resume(const Rest& rest) {
  talk_.mode = rest.mode;
  talk_.tracks = rest.tracks;
  talk_.translates = rest.translates;
  talk_.queue.set_status(rest.status);
  router_.resume(rest.transaction_start);
  state_.resume(rest.pins);
}

bool Link::withhold_fatal() {
  if (talk_.mode == PoolMode::Session || !talk_.tracks) return false;
  router_.withhold_fatal();
  return true;
}

bool Link::survives_loss() const {
  if (broken() || router_.mid_reply() || router_.holds_ready() || router_.needs_fence() ||
      talk_.query_sent > 0 || (said_fatal() && withheld_fatal().empty()) ||
      state_.keeps_state_on_server()) {
    return false;
  }
  if (!talk_.client->rare().opening.empty()) return true;
  return in_transaction() ? !state_.may_have_ended() && !state_.probing()
                          : transaction_start() == kNever;
}

void Link::give_up_server(Time now) {
  ClientSession& client = *talk_.client;
  talk_.now = now;
  if (state_.sequences().in_doubt()) client.change_rare().sequences = {};
  if (!in_transaction() || !client.rare().opening.empty()) return;
  client.unread += relay_.streaming();
  named_.forget_deallocated();
  if (const auto& before = client.rare().reverted) talk_.server.reported = *before;
  const bool told = router_.fail_requests(lost_transaction_error());
  lose_transaction(client, router_.in_failed_transaction() || client.awaits_sync, told);
}

Link::Result Link::settle(bool holds) {
  using enum Result::Kind;
  if (talk_.refusal) return {.kind = Refused, .refusal = &*talk_.refusal};
  if (talk_.setback != Setback::None) {
    return {.kind = talk_.setback == Setback::Retry ? Resend : Cancelled,
            .requests = relay_.pacer().unanswered()};
  }
  if (holds || !talk_.queue.idle() || relay_.streaming() > 0) return {};
  if (head_start_.is_open() &&
      (is_kept() || router_.needs_fence() || state_.inquiry().wants_probe())) {
    head_start_.undo();
  } else if (router_.needs_fence()) {
    router_.send_fence();
  } else if (state_.inquiry().wants_probe() && !router_.mid_reply() && !router_.said_fatal()) {
    state_.inquiry().send_probe();
  }
  if (!at_rest()) return {};
  // A request that has waited for work of ours here would queue again, and perhaps for ever.
  if ((resolver_.has_looked_up() || head_start_.owes_turn()) &&
      relay_.pacer().stop() == Pacer::Stop::NeedsReplies)
    return {};

  const bool withheld = router_.holds_ready();
  router_.release_ready();
  return {.kind = is_kept() ? Kept : Free, .withheld_ready = withheld};
}

}  // namespace cistern
