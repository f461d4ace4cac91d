#include "pooler/session/pin_keeper.h"

#include "pooler/sql/analysis.h"

namespace cistern {
namespace {

using namespace effect;

struct Kind {
  Flags flag;
  Pin pin;
};
constexpr std::array kFoundByProbe{Kind{kTempObjects, Pin::TempObject},
                                   Kind{kAdvisoryLocks, Pin::AdvisoryLock},
                                   Kind{kHeldCursors, Pin::HeldCursor}, Kind{kLinks, Pin::Link}};
constexpr std::array kFoundByNoProbe{Kind{kPrivateState, Pin::Function},
                                     Kind{kUntraceable, Pin::Other}, Kind{kHiddenLoad, Pin::Load}};

}  // namespace

void PinKeeper::begin_link() {
  pins_.clear();
  if (!std::exchange(has_suspects_, false)) return;
  last_ = {};
  by_kind_ = {};
}

void PinKeeper::note(const SqlEffects& request, std::string_view sql) {
  if (!request.has(kPins | kLasting | kSettings | kSequences)) return;
  has_suspects_ = true;
  const bool may_pin = request.has(kPins | kLasting);
  if (!sql.empty() && (may_pin || last_.fingerprint == 0)) last_.fingerprint = fingerprint_of(sql);
  for (std::size_t i = 0; i < kFoundByProbe.size(); ++i) {
    if (!request.has(kFoundByProbe[i].flag)) continue;
    const Culprit* culprit = request.culprit_of(kFoundByProbe[i].flag);
    const bool is_guess =
        ((culprit != nullptr ? culprit->kinds : request.flags) & kDynamicSql) != 0;
    if (by_kind_[i].is_guess || !is_guess)
      by_kind_[i] = {last_.fingerprint, culprit != nullptr ? culprit->name : "", is_guess};
  }
  for (const Kind& kind : kFoundByNoProbe) {
    if (!request.has(kind.flag)) continue;
    const Culprit* culprit = request.culprit_of(kind.flag);
    last_.function = culprit != nullptr ? culprit->name : "";
    set(kind.pin, true);
  }
  if (const Culprit* culprit = request.culprit_of(kSettings)) last_.function = culprit->name;
}

void PinKeeper::set(Pin reason, bool held) {
  Suspect* of_kind = nullptr;
  for (std::size_t i = 0; i < kFoundByProbe.size(); ++i) {
    if (kFoundByProbe[i].pin == reason) of_kind = &by_kind_[i];
  }
  if (!held) {
    if (of_kind != nullptr) of_kind->is_guess = true;
    return pins_.remove(reason);
  }
  if (pins_.has(reason)) return;
  const Suspect& cause = of_kind != nullptr && of_kind->fingerprint != 0 ? *of_kind : last_;
  if (talk_.observer != nullptr) talk_.observer->on_pin(cause.fingerprint);
  pins_.add(reason, {talk_.now, cause.fingerprint, cause.function}, *talk_.stats);
}

Flags PinKeeper::flags_to_recheck() const {
  const bool has_tables =
      !talk_.server.temp_tables.empty() || talk_.server.baseline.temp_objects > 0;
  Flags flags = has_tables ? kTempObjects : 0;
  for (const Kind& kind : kFoundByProbe) flags |= pins_.has(kind.pin) ? kind.flag : 0;
  // Asking for an unnamed connection waits for its server, and only a known call closes one.
  return flags & ~kLinks;
}

void PinKeeper::hold_sequences() {
  if (!pins_.has(Pin::Sequence)) held_since_ = talk_.now;
  pins_.remove(Pin::Sequence);
  set(Pin::Sequence, true);
}

bool PinKeeper::has_had_turn() const {
  constexpr auto kLongestTurn = std::chrono::milliseconds(250);
  return talk_.now - held_since_ > kLongestTurn;
}

}  // namespace cistern
