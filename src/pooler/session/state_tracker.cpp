#include "pooler/session/state_tracker.h"

#include <fmt/core.h>

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/session/encoding.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace effect;

constexpr std::uint32_t kUsesSequences = kAdvancesSequence | kReadsSequence;

struct ProbedPin {
  std::uint32_t flag;
  Pin pin;
  ProbeRow::Kind row;
};
constexpr std::array<ProbedPin, 3> kProbedPins{{
    {kTempObjects, Pin::TempObject, ProbeRow::Kind::TempObject},
    {kAdvisoryLocks, Pin::AdvisoryLock, ProbeRow::Kind::AdvisoryLock},
    {kHeldCursors, Pin::HeldCursor, ProbeRow::Kind::HeldCursor},
}};

// A function may end what pins a client, so a pinned client's transactions are probed this often.
constexpr auto kPinRecheck = std::chrono::seconds(1);

bool lists(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Whether the request at the front, which has failed, is this one or makes the server skip it.
bool error_reaches(ReplyQueue& queue, std::uint64_t number) {
  if (number < queue.answered()) return false;
  if (queue.front().request == Request::Query) return number == queue.answered();
  for (auto earlier = queue.answered(); earlier < number; ++earlier) {
    if (queue.at(earlier).request == Request::Sync) return false;
  }
  return true;
}

}  // namespace

void StateTracker::begin_link() {
  flags_ = probed_ = 0;
  names_.clear();
  fingerprint_ = 0;
  rolled_back_ = discarded_ = channels_on_server_ = probe_failed_ = false;
  unexplained_report_ = hidden_reset_ = false;
  talk_.parse_epoch = 0;
  pins_.clear();
  if (talk_.server.sequence_owner != talk_.client->id) talk_.server.sequence_owner = 0;
}

// A function or trigger may advance a sequence unseen, and what it leaves for currval must outlast
// our DISCARD SEQUENCES. So that comes first wherever currval may follow.
bool StateTracker::needs_sequences(std::uint32_t flags) const {
  return talk_.tracks && !owns_sequences() &&
         ((flags & (kUsesSequences | kBegins)) != 0 || talk_.client->reads_sequences);
}

bool StateTracker::may_read_foreign_sequences(std::uint32_t flags) const {
  return (flags & kReadsSequence) != 0 && (flags & kEnds) != 0 && needs_sequences(flags);
}

// A lone query that names no channel cannot tell whether the server listens to the client's.
bool StateTracker::needs_channels(std::uint32_t flags, bool simple) const {
  return talk_.tracks && !talk_.client->channels.empty() && !channels_on_server_ &&
         (!simple || (flags & (kChannels | kBegins)) != 0);
}

bool StateTracker::must_drain(std::uint32_t flags, bool simple) const {
  // What the earlier batches notify must reach the client before DISCARD ALL ends its listening.
  if ((flags & kResetsSession) != 0 && involves_channels()) return true;
  // An error may yet skip our DISCARD SEQUENCES, and leave another client's values in place.
  if (talk_.queue.in_doubt(sequences_claimed_by_) && owns_sequences()) return true;
  if (simple && may_read_foreign_sequences(flags)) return true;
  return (flags_ & (kChannels | kResetsSession)) != 0 || needs_channels(flags, simple) ||
         ((flags & kBegins) != 0 && needs_sequences(flags));
}

// The prelude is a transaction of its own, so the client's rollback cannot undo it. It has no Sync,
// so if it fails the server skips the client's request instead of running it with the wrong state.
void StateTracker::send_prelude(std::uint32_t flags, bool simple) {
  ReplyQueue& queue = talk_.queue;
  reported_at_start_ = talk_.client->reported->hash();
  discarded_ = false;
  if (talk_.translates) named_.close_foreign_literals();

  const bool sequences = needs_sequences(flags);
  const bool channels = needs_channels(flags, simple);
  const bool settings = talk_.server.settings != talk_.client->settings;
  if (!sequences && !channels && !settings) return;

  unnamed_.displace();
  // The last client's default may be a level at which a transaction waits to begin.
  queue.run(Role::Prelude, "BEGIN ISOLATION LEVEL READ COMMITTED");
  if (settings) restore_settings();
  if (sequences) {
    queue.run(Role::Prelude, "DISCARD SEQUENCES");
    claim_sequences();
  }
  if (channels) restore_channels();
  queue.run(Role::Prelude, "COMMIT");
}

void StateTracker::restore_settings() {
  Parameters& held = talk_.server.settings;
  const Parameters& wanted = talk_.client->settings;
  // The last client's time limit must not apply to the rest of the prelude, and only RESET ALL can
  // undo a setting that the login has no right to make.
  bool drops_one = false;
  Parameters identity;
  held.for_each([&](std::string_view name, std::string_view value) {
    if (is_identity_setting(name)) return identity.set(name, value);
    drops_one |= !is_custom_setting(name) && !wanted.find(name);
  });
  if (held.find("statement_timeout") || (drops_one && (talk_.tracks || !identity.empty()))) {
    talk_.queue.run(Role::Prelude, "RESET ALL");
    held = std::move(identity);
  }
  const bool role_is_mightier = talk_.client->reported->find("is_superuser") == "on" &&
                                talk_.client->reported_at_login->find("is_superuser") == "off";
  if (held != wanted) {
    talk_.queue.run(Role::Prelude, settings_change_sql(held, wanted, role_is_mightier));
  }
  held = wanted;
}

void StateTracker::restore_channels() {
  for (const std::string& channel : talk_.client->channels) {
    const auto name = to_client_encoding(channel, *talk_.client->reported);
    if (name) talk_.queue.run(Role::Prelude, "LISTEN " + quote_identifier(*name));
  }
  channels_on_server_ = true;
  flags_ |= kChannels;
}

// The client has discarded what it had for currval, which may lie on another server.
void StateTracker::forget_sequences() {
  if (!owns_sequences()) talk_.client->sequence_server = 0;
}

void StateTracker::claim_sequences() {
  talk_.server.sequence_owner = talk_.client->id;
  talk_.client->sequence_server = talk_.server.id;
  sequences_claimed_by_ = talk_.queue.sent() - 1;
}

// For a request that came too late for the prelude.
void StateTracker::discard_sequences(const SqlEffects& effects, bool simple) {
  ReplyQueue& queue = talk_.queue;
  if (simple && !queue.batch_open()) {
    queue.query(Role::Literal, "DISCARD SEQUENCES");
    return claim_sequences();
  }
  queue.run_aside(Role::Support, "DISCARD SEQUENCES");
  claim_sequences();
  // A DO or CALL that is the first to run in its transaction may commit, so it must stay the first.
  const bool first = last_run_ <= queue.batch_start() && queue.status() == 'I' &&
                     (flags_ & (kBegins | kOpaque)) == 0;
  if (first && effects.has(kUtility) && talk_.batches_are_blocks()) {
    queue.run_aside(Role::Support, "COMMIT");
  }
}

void StateTracker::before(const SqlEffects& effects, bool simple) {
  if (effects.has(kUsesSequences) && !owns_sequences()) discard_sequences(effects, simple);
  last_run_ = talk_.queue.sent() + 1;
  if (effects.has(kReadsSequence)) {
    talk_.client->reads_sequences = true;
    flags_ &= ~kAdvancesSequence;
  }
  flags_ |= effects.has(kReadsSequence) ? effects.flags & ~kAdvancesSequence : effects.flags;
  probe_failed_ = false;
  if (effects.fingerprint != 0) fingerprint_ = effects.fingerprint;
  hidden_reset_ |= effects.has(kHiddenReset);
  if (effects.has(kAffectsParsing)) talk_.parse_epoch = ++talk_.server.statements.clock;
  if (effects.has(kAffectsPlans) && talk_.parse_epoch == 0) {
    talk_.parse_epoch = ~talk_.client->id;  // the same next time, so that its copies serve again
  }
  if (effects.has(kListedFunction)) pin(Pin::Function);
  if (effects.has(kOpaque)) pin(Pin::Other);
  // DISCARD ALL does not remove a library, a seed, or an extension's own state.
  if (effects.has(kListedFunction | kOpaque)) talk_.server.spoilt = true;
  if (effects.has(kMayUnpin)) flags_ |= pinned_flags();
  if (!effects.has(kSettings)) return;
  for (const std::string& name : effects.settings) {
    if (!lists(names_, name)) names_.push_back(name);
  }
}

std::uint32_t StateTracker::pinned_flags() const {
  std::uint32_t flags = 0;
  for (const ProbedPin& each : kProbedPins) flags |= pins_.has(each.pin) ? each.flag : 0;
  return flags;
}

void StateTracker::on_error() {
  rolled_back_ = true;
  if (error_reaches(talk_.queue, sequences_claimed_by_)) talk_.server.sequence_owner = 0;
}

void StateTracker::on_command_tag(std::string_view tag) {
  if (tag == "ROLLBACK") {
    rolled_back_ = true;
  } else if (tag == "DEALLOCATE ALL") {
    named_.forget_all();
  } else if (tag == "DISCARD ALL") {
    discard_all();
  } else if (tag == "DISCARD SEQUENCES") {
    forget_sequences();
  } else if (tag == "LOAD" && talk_.tracks) {
    pin(Pin::Load);
  }
}

void StateTracker::discard_all() {
  ClientSession& client = *talk_.client;
  named_.forget_all();
  forget_sequences();
  talk_.server.settings = {};
  std::erase_if(names_, [&](const std::string& name) {
    return is_identity_setting(name) || client.startup.find(name);
  });
  // A custom setting, once named, stays defined and empty.
  client.settings.for_each([&](std::string_view name, std::string_view) {
    if (is_custom_setting(name) && !client.startup.find(name) && talk_.tracks)
      names_.emplace_back(name);
  });
  client.settings = client.startup;
  if (!names_.empty()) flags_ |= kAnySetting;
  channels_on_server_ = involves_channels();  // none, which is all that the client now has
  if (channels_on_server_) flags_ |= kChannels;
  pins_.keep_only(Pin::Load);
  discarded_ = true;
}

void StateTracker::report_parameters() {
  ClientSession& client = *talk_.client;
  // DISCARD ALL took the server to its own defaults; the next prelude brings back the client's.
  const bool discarded = std::exchange(discarded_, false);
  const Parameters& values = discarded ? *client.reported_at_login : talk_.server.reported;
  if (values.hash() == client.reported->hash()) return;
  values.for_each([&](std::string_view name, std::string_view value) {
    if (client.reported->find(name) == value) return;
    write_parameter_status(*talk_.to_client, name, value);
    const std::string lower = text::to_lower(name);
    unexplained_report_ |= !lists(names_, lower == "is_superuser" ? "role" : lower);
    if (!talk_.tracks && !discarded && lists(talk_.rules->tracked_parameters, lower)) {
      client.settings.set(lower, value);
      talk_.server.settings.set(lower, value);
    }
  });
  client.reported = std::make_shared<const Parameters>(values);
  if (discarded) reported_at_start_ = values.hash();
}

// The listener has the client's old channels, but takes over a new one only after the probe.
bool StateTracker::should_forward(std::string_view notification) const {
  if (!talk_.tracks) return true;
  Reader reader(notification);
  reader.u32();
  const std::string_view channel = reader.text();
  const bool may_listen =
      (flags_ & kChannels) != 0 || pins_.has(Pin::Function) || pins_.has(Pin::Other);
  return may_listen && std::ranges::none_of(talk_.client->channels, [&](const std::string& old) {
           return to_client_encoding(old, *talk_.client->reported) == channel;
         });
}

void StateTracker::end_transaction() {
  if (!talk_.tracks) return;
  // A reported parameter changed inside a function.
  if (std::exchange(unexplained_report_, false) &&
      talk_.client->reported->hash() != reported_at_start_) {
    flags_ |= kAnySetting;
  }
  if (pins_.any() && talk_.now - last_probe_ >= kPinRecheck) flags_ |= pinned_flags();
  // Other transactions may come before currval or lastval, such as one that only parses it.
  if (!owns_sequences()) {
    talk_.client->wants_server = 0;
  } else if ((flags_ & kUsesSequences) != 0) {
    talk_.client->wants_server = talk_.server.id;
  }
  // A client that has used currval or lastval will probably ask after this INSERT too.
  pins_.remove(Pin::Sequence);
  if ((flags_ & kAdvancesSequence) != 0 && talk_.client->reads_sequences) pin(Pin::Sequence);
  flags_ &= kProbed;
  if (flags_ == 0) rolled_back_ = false;
  if ((flags_ & kSettings) == 0) talk_.parse_epoch = 0;
}

void StateTracker::send_probe() {
  ReplyQueue& queue = talk_.queue;
  // A SET that was undone may name something that cannot be set, or is back at its default.
  if (rolled_back_ && (flags_ & kSettings) != 0) flags_ |= kAnySetting;
  probed_ = flags_ & (queue.idle() ? kProbed : kStatements);
  std::vector<std::string> names = names_;
  if ((probed_ & kAnySetting) != 0) {
    talk_.server.settings.for_each([&](std::string_view name, std::string_view) {
      if (!lists(names, name)) names.emplace_back(name);
    });
  }
  const bool mid_batch = queue.batch_open();
  queue.run_aside(Role::Probe, probe_sql(probed_, names));
  if ((probed_ & kChannels) != 0) queue.run_aside(Role::Probe, "UNLISTEN *");
  if (!mid_batch) queue.sync(Role::Probe);
  found_ = 0;
  found_settings_ = {};
  found_channels_.clear();
  named_.begin_observing();
}

void StateTracker::on_probe_row(const ProbeRow& row) {
  using Kind = ProbeRow::Kind;
  switch (row.kind) {
    case Kind::Setting: found_settings_.set(text::to_lower(row.name), row.value); break;
    case Kind::Channel: found_channels_.emplace_back(row.name); break;
    case Kind::SqlStatement:
    case Kind::ParsedStatement:
      named_.observe(row.name, row.value, row.types, row.kind == Kind::SqlStatement);
      break;
    default:
      for (const ProbedPin& each : kProbedPins) found_ |= each.row == row.kind ? each.flag : 0;
  }
}

void StateTracker::finish_probe() {
  const std::uint32_t probed = std::exchange(probed_, 0);
  if (probe_failed_) {
    // The client's own statement_timeout, say. It keeps the server, and its next SQL asks again.
    rolled_back_ = true;
    return pin(Pin::FailedProbe);
  }
  pins_.remove(Pin::FailedProbe);
  // Inside a transaction, a portal that is already bound may have yet to run.
  if (talk_.queue.idle()) flags_ &= ~probed;
  last_probe_ = talk_.now;
  if ((probed & kSettings) != 0) {
    if ((probed & kAnySetting) != 0) talk_.server.settings = {};
    adopt_settings();
  }
  if ((probed & kStatements) != 0) named_.reconcile();
  if ((probed & kChannels) != 0) {
    std::ranges::sort(found_channels_);
    talk_.client->channels.swap(found_channels_);
    channels_on_server_ = false;
  }
  for (const ProbedPin& each : kProbedPins) {
    if ((found_ & each.flag) != 0) {
      pin(each.pin);
    } else if ((probed & each.flag) != 0) {
      pins_.remove(each.pin);
    }
  }
  if (talk_.client->state_bytes() > talk_.rules->max_session_state) {
    talk_.refuse(sqlstate::kProgramLimitExceeded,
                 fmt::format("session state is larger than max_session_state ({} bytes)",
                             talk_.rules->max_session_state));
  }
}

void StateTracker::adopt_settings() {
  ServerSession& server = talk_.server;
  // SET SESSION AUTHORIZATION sets the role to none too.
  const bool role_was_set = lists(names_, "role") || lists(names_, "session_authorization") ||
                            (talk_.client->settings.find("role") == "none" && !hidden_reset_);
  drop_default_identity(found_settings_, server.user, role_was_set);
  server.settings.overlay(found_settings_);
  // What the server has reset, a direct connection would have back at its startup value.
  talk_.client->settings = talk_.client->startup;
  server.settings.for_each([&](std::string_view name, std::string_view value) {
    // A custom setting that has been reset cannot be told from one that is empty.
    const bool reset = hidden_reset_ && value.empty() && is_custom_setting(name) &&
                       talk_.client->startup.find(name);
    if (!reset) talk_.client->settings.set(name, value);
  });
  names_.clear();
  rolled_back_ = hidden_reset_ = false;
  talk_.parse_epoch = 0;
}

}  // namespace cistern
