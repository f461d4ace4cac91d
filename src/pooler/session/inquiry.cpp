#include "pooler/session/inquiry.h"

#include <fmt/core.h>

namespace cistern {

using namespace effect;

// Code may end what pins a client unseen, so a pinned client's transactions are probed now and
// then.
void Inquiry::end_transaction() {
  constexpr auto kPinRecheck = std::chrono::seconds(1);
  if (changes_.pins().need_cleaning() && talk_.now - last_probe_ >= kPinRecheck)
    changes_.flags |= changes_.keeper.flags_to_recheck();
}

void Inquiry::send_probe() {
  if (!talk_.queue.idle()) return probe_.send(changes_.flags & kStatements, {}, {});
  if (resolver_.in_doubt()) {
    const auto found = resolver_.resolve_doubts();
    if (!found) return;
    // The request was taken to do anything, so this adds only names, and reasons to pin.
    changes_.note(*found, {});
    changes_.sequences.note_advances(*found);
    changes_.flags &= kProbed | kDynamicSql;
  }
  const Flags asked = changes_.flags & kProbed;
  AskedSettings settings;
  if (changes_.has(kDynamicSql)) {
    const Knowledge& known = resolver_.knowledge();
    settings = {known.custom_settings(), known.read_settings()};
  }
  settings.names = changes_.settings.names_to_ask(asked, settings.names);
  probe_.send(asked, std::move(settings),
              changes_.sequences.wants_capture() ? changes_.sequences.capture_sql() : "");
}

void Inquiry::send_capture(const SqlEffects& next) {
  probe_.send(0, {}, changes_.sequences.capture_sql(next.has(kSequences)));
}

void Inquiry::on_answered() {
  if (!probe_.on_answered()) return;
  failed_ = probe_.failed();
  // The client's own statement_timeout, say. It keeps the server, and its next SQL asks again.
  changes_.keeper.set(Pin::FailedProbe, failed_);
  if (failed_) return;
  last_probe_ = talk_.now;
  if (probe_.ran_more()) has_new_values_ |= changes_.sequences.finish_capture();
  adopt(probe_.findings(), probe_.asked());
  // Inside a transaction, a portal that is already bound may have yet to run.
  if (!talk_.queue.idle()) return;
  changes_.flags = 0;
  changes_.committed = false;
  const bool met_lock = changes_.sequences.take_met_lock();
  if (std::exchange(has_new_values_, false) && changes_.sequences.owns_server()) {
    talk_.client->change_rare().wants_server = talk_.server.id;
    if (met_lock || talk_.server.pool->knowledge.should_hold_sequences(resolver_.knowledge()))
      changes_.keeper.hold_sequences();
  }
  if (talk_.client->state_bytes() > talk_.rules->max_session_state) {
    talk_.refuse(sqlstate::kProgramLimitExceeded,
                 fmt::format("session state is larger than max_session_state ({} bytes)",
                             talk_.rules->max_session_state));
  }
}

void Inquiry::adopt(ProbeResult& found, Flags asked) {
  const Baseline& baseline = talk_.server.baseline;
  if ((asked & kSettings) != 0) {
    const bool travels = changes_.settings.adopt(found, asked);
    if ((asked & kAnySetting) != 0) changes_.keeper.set(Pin::PrivilegedSetting, !travels);
    talk_.parse_epoch = 0;
  }
  if ((asked & kStatements) != 0) named_.reconcile();
  if ((asked & kChannels) != 0) changes_.channels.adopt(std::move(found.channels));
  if ((asked & kTempObjects) != 0) {
    changes_.keeper.set(
        Pin::TempObject,
        !changes_.temp_tables.settle(found.temp_objects, changes_.pins().has(Pin::TempObject)));
  }
  if ((asked & kAdvisoryLocks) != 0) {
    changes_.keeper.set(Pin::AdvisoryLock, found.advisory_locks > baseline.advisory_locks);
  }
  if ((asked & kHeldCursors) != 0)
    changes_.keeper.set(Pin::HeldCursor, found.held_cursors > baseline.held_cursors);
  if ((asked & kLinks) != 0) changes_.keeper.set(Pin::Link, talk_.server.has_link = found.has_link);
  if (found.hides_links) changes_.note_hidden_links({});
}

}  // namespace cistern
