#include "pooler/sizing/search.h"

#include <cmath>
#include <utility>

namespace cistern {
namespace {

using Reason = SizeSearch::Reason;

constexpr double kContrast = 1.5;  // between the halves of a trial
constexpr double kQueueing = 0.1;  // the share of requests that queue in a pool that is too small
constexpr int kSlowestTempo = 4;

// The first quarter of each is not measured.
Duration half_length(int tempo) { return kSizingTick * (4 << (2 * tempo)); }

int tempo_for(Seconds hold) {
  int tempo = 0;
  while (tempo < kSlowestTempo && half_length(tempo) < 3 * hold) ++tempo;
  return tempo;
}

// In no order that a periodic load could follow, or a clock that is wrong by whole trials.
bool begins_high(std::int64_t trial) {
  std::uint64_t bits = static_cast<std::uint64_t>(trial) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 31)) * 0xbf58476d1ce4e5b9;
  return (bits >> 63) != 0;
}

// The gain that more servers must bring. It rises with the size, so that neighbours, who all see
// the same gain, come to the same size.
double price_of(double size) { return std::min(0.02 + size / (size + 200), 0.6); }

// Steps that agree grow longer, so that it crosses a wide range soon and yet rests near the top.
void follow_gain(SizeSearch& search, double gain) {
  constexpr double kLongestStep = 0.45;
  const double signal = std::clamp(gain - price_of(search.size), -1.0, 1.0);
  const double momentum =
      signal * search.trend > 0 ? 4 * std::max(std::abs(search.trend) - 0.1, 0.0) : 0;
  const double pace = (search.tempo > 0 ? 0.8 : signal > 0 ? 0.45 : 0.25) + momentum;
  search.trend += (signal - search.trend) * 0.4;
  const double step = std::clamp(pace * signal, -kLongestStep, kLongestStep);
  // Servers take time to open, and those that it has not tried say nothing.
  const double reach = std::max(search.size, kContrast * search.trial.high.busy());
  search.size = std::min(search.size * std::exp(step), reach);
  search.reason = search.trend > 0 ? Reason::MoreHelps : Reason::MoreDoesNotHelp;
}

// With no queue there is nothing to learn. What it found for a load that has gone is given up, for
// room in which to take a burst.
void relax(SizeSearch& search, double busy, int usual_size) {
  const double target = std::max<double>(usual_size, std::min(search.size, 2 * busy));
  search.size = std::clamp(target, search.size / 1.02, search.size * 1.05);
  search.reason = Reason::NoQueue;
  search.trend = 0;
}

// When a large pool's transactions slow down all at once, it has probably tipped the database over.
// Trials at that size would be slow, and if it has not, they soon bring it back.
bool backs_off(SizeSearch& search, const Throughput& whole, int usual_size) {
  const Seconds least = std::min(search.trial.high.hold(), search.trial.low.hold());
  const bool slowed = search.usual_hold > Seconds::zero() && least > 4 * search.usual_hold;
  const Seconds followed = search.usual_hold * std::pow(whole.hold() / search.usual_hold, 0.25);
  search.usual_hold = slowed || search.usual_hold == Seconds::zero() ? whole.hold() : followed;
  if (!slowed || whole.busy() <= usual_size) return false;
  search.size = std::max<double>(whole.busy() / 4, usual_size);
  search.reason = Reason::Slowdown;
  search.trend = 0;
  search.slow_trials = 0;
  return true;
}

// One slow trial may be a hiccup.
void choose_tempo(SizeSearch& search, const Throughput& whole) {
  const int needed = tempo_for(whole.hold());
  search.slow_trials = needed > search.wanted_tempo ? search.slow_trials + 1 : 0;
  if (search.slow_trials != 1) search.wanted_tempo = needed;
}

void conclude(SizeSearch& search, const SearchFacts& facts, int usual_size) {
  const SizeSearch::Trial& trial = search.trial;
  Throughput whole = trial.high;
  whole += trial.low;
  search.rate = whole.rate();
  search.hold = whole.hold();
  const bool queues = std::max(trial.low.pressure(), trial.high.pressure()) >= kQueueing;
  const bool waits = std::ranges::any_of(facts.groups, &GroupReport::waiting);
  if (whole.finished() == 0 && waits) return;
  if (whole.finished() > 0 && backs_off(search, whole, usual_size)) return;
  if (!queues) {
    search.wanted_tempo = 0;
    search.gain.reset();
    return relax(search, whole.busy(), usual_size);
  }
  choose_tempo(search, whole);
  if (search.reason == Reason::NoQueue) search.reason = Reason::MoreHelps;
  if (!trial.varies || tempo_for(whole.hold()) > search.tempo) return;
  if (const auto gain = trial.high.gain_over(trial.low)) {
    search.gain = gain;
    follow_gain(search, *gain);
  } else if (trial.high.pressure() < kQueueing) {
    search.size *= 1.05;  // the servers that it held back were wanted, though not for long
  } else if (trial.high.busy() < search.size / 1.25) {
    // Then not even the lower limit was reached: a cap that it shares is in the way.
    search.size = std::max(search.size / 1.1, trial.high.busy());
    search.reason = Reason::NoRoom;
  }
}

void begin_trial(SizeSearch& search, const SearchFacts& facts) {
  search.tempo = std::max(search.wanted_tempo, facts.least_tempo);
  const std::int64_t number = facts.time_of_day / (2 * half_length(search.tempo));
  // At the ceiling a trial only costs, so few are made while they are clear.
  const bool is_sure = search.size >= facts.ceiling && search.trend > 0.15;
  if (is_sure) search.reason = Reason::Ceiling;
  search.trial = {number, search.reason != Reason::NoQueue && (!is_sure || number % 4 == 0)};
  search.mark.reset();
}

// A long trial is broken off when its transactions have turned short.
bool is_too_long(const SizeSearch& search, const Throughput& so_far, const SearchFacts& facts) {
  return search.tempo > facts.least_tempo &&
         static_cast<double>(so_far.finished()) > 8 * search.size &&
         tempo_for(2 * so_far.hold()) < search.tempo;
}

}  // namespace

SizeSearch continue_search(SizeSearch search, const SearchFacts& facts, int usual_size) {
  const auto is_high = [&] {
    const bool is_first = facts.time_of_day / half_length(search.tempo) % 2 == 0;
    return is_first == begins_high(search.trial.number);
  };
  bool is_over = facts.time_of_day / (2 * half_length(search.tempo)) != search.trial.number;
  if (const auto& mark = search.mark) {
    Throughput so_far(mark->groups, facts.groups, facts.now - mark->time);
    if (is_too_long(search, so_far, facts)) {
      search.wanted_tempo = tempo_for(so_far.hold());
      search.trial = {};
      is_over = true;
    } else if (is_over || mark->high != is_high()) {
      (mark->high ? search.trial.high : search.trial.low) = std::move(so_far);
      search.mark.reset();
    }
  }
  if (is_over && search.trial.high.is_measured() && search.trial.low.is_measured())
    conclude(search, facts, usual_size);
  search.size = std::min<double>(std::max<double>(search.size, facts.floor), facts.ceiling);
  if (is_over) begin_trial(search, facts);

  const Duration half = half_length(search.tempo);
  if (!search.mark && facts.time_of_day % half >= half / 4)
    search.mark = {is_high(), facts.now, facts.groups};
  const bool holds_back = search.trial.varies && !is_high();
  search.limit = std::max(
      static_cast<int>(std::lround(std::round(search.size) / (holds_back ? kContrast : 1))), 1);
  return search;
}

std::string_view explain(SizeSearch::Reason reason) {
  switch (reason) {
    case Reason::NoQueue: break;
    case Reason::MoreHelps: return "more servers do more work";
    case Reason::MoreDoesNotHelp: return "more servers do no more work";
    case Reason::Slowdown: return "transactions have become much slower";
    case Reason::Ceiling: return "more servers would help, but a cap or max_connections is reached";
    case Reason::NoRoom: return "a limit that it shares leaves it no more servers";
  }
  return "few clients have to wait";
}

}  // namespace cistern
