#include "pooler/session/link.h"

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
  talk_.dialect_in_doubt = false;
  talk_.query_sent = 0;
  talk_.events.clear();
  resolver_.begin_link();
  named_.begin_link();
  unnamed_.begin_link();
  state_.begin_link();
  router_.begin_link();
  relay_.begin_link();
}

bool Link::is_quiet() const {
  return talk_.queue.drained() && relay_.streaming() == 0 && !router_.mid_reply() &&
         !router_.needs_fence() && !router_.said_fatal() && talk_.setback == Setback::None &&
         talk_.query_sent == 0;
}

std::optional<Link::Rest> Link::point_of_rest() const {
  if (!is_quiet() || router_.holds_ready() || broken() || state_.has_unsettled_state())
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

Link::Result Link::settle(bool holds) {
  using enum Result::Kind;
  if (talk_.refusal) return {.kind = Refused, .refusal = &*talk_.refusal};
  if (talk_.setback != Setback::None) {
    return {.kind = talk_.setback == Setback::Retry ? Resend : Cancelled,
            .requests = relay_.unanswered()};
  }
  if (holds || !talk_.queue.idle() || relay_.streaming() > 0) return {};
  if (router_.needs_fence()) {
    router_.send_fence();
  } else if (state_.wants_probe() && !router_.mid_reply() && !router_.said_fatal()) {
    state_.send_probe();
  }
  if (!at_rest()) return {};
  // On another server the request would begin again, for ever if its lookup keeps failing.
  if (resolver_.has_looked_up() && relay_.stop() == RequestRelay::Stop::NeedsReplies) return {};

  const bool withheld = router_.holds_ready();
  router_.release_ready();
  const bool kept = talk_.mode == PoolMode::Session || state_.pins().any() || state_.leaves_state();
  return {.kind = kept ? Kept : Free, .withheld_ready = withheld};
}

}  // namespace cistern
