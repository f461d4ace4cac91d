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
// the same gain, come to the same size. But it stays low, since the search rests where the lower
// half of each trial loses that much.
double price_of(double size) { return 0.035 + 0.25 * size / (size + 100); }

// Steps are long while a load is new, and while they agree, so that it crosses a wide range soon
// and yet rests near the top.
void follow_gain(SizeSearch& search, double gain) {
  constexpr double kLongestStep = 0.5;
  // One hiccup of the server's can make a trial say anything, so a strong signal has to build up.
  constexpr double kSurprise = 0.3;
  const double signal =
      std::clamp(gain - price_of(search.size), std::min(search.trend, 0.0) - kSurprise,
                 std::max(search.trend, 0.0) + kSurprise);
  const double momentum =
      signal * search.trend > 0 ? 3.5 * std::max(std::abs(search.trend) - 0.1, 0.0) : 0;
  const double pace = (search.tempo > 0 ? 0.8 : 0.35 + 0.7 * search.novelty) + momentum;
  search.novelty *= 0.88;
  search.trend += (signal - search.trend) * 0.4;
  const double step = std::clamp(pace * signal, -kLongestStep, kLongestStep);
  // Servers take time to open, and those that it has not tried say nothing.
  const double reach = std::max(search.size, kContrast * search.trial.high.busy());
  search.size = std::min(search.size * std::exp(step), reach);
  search.reason = search.trend > 0 ? Reason::MoreHelps : Reason::MoreDoesNotHelp;
}

// The part of the gain that was only taken from pools of a fixed size. It counts once this pool has
// more servers at work than they have, or they would crowd it out instead.
double taken_from_bystanders(const SizeSearch::Trial& trial) {
  constexpr std::uint64_t kFewestToTell = 20;
  const Throughput& high = trial.bystanders_high;
  const Throughput& low = trial.bystanders_low;
  const double share = std::max(high.busy(), low.busy()) / trial.high.busy();
  if (share > 1 || std::min(high.finished(), low.finished()) < kFewestToTell) return 0;
  const double contrast = trial.high.busy() / trial.low.busy();
  return share * std::sqrt(contrast) * std::log(low.rate() / high.rate()) / std::log(contrast);
}

// With no queue there is nothing to learn. What it found for a load that has gone is given up, for
// room in which to take a burst.
void relax(SizeSearch& search, double busy, int usual_size) {
  const double target = std::max<double>(usual_size, std::min(search.size, 2 * busy));
  search.size = std::clamp(target, search.size / 1.02, search.size * 1.05);
  search.reason = Reason::NoQueue;
  search.trend = 0;
  search.novelty = 1;
}

// When a large pool's transactions slow down all at once, it has probably tipped the database over.
// Trials at that size would be slow, and if it has not, they soon bring it back. And when a small
// pool's become far quicker, whatever kept it small has gone.
bool starts_afresh(SizeSearch& search, const Throughput& whole, int usual_size) {
  const Seconds least = std::min(search.trial.high.hold(), search.trial.low.hold());
  const bool slowed = search.usual_hold > Seconds::zero() && least > 4 * search.usual_hold;
  const auto [shorter, longer] = std::minmax({whole.hold(), search.usual_hold});
  if (longer > 1.7 * shorter) search.novelty = 1;
  const bool quickened = 4 * whole.hold() < search.usual_hold;
  const bool tipped = slowed && !search.doubts_slowness && whole.busy() > usual_size;
  // If a hiccup became the usual, the next trial would pass for a speed-up.
  search.doubts_slowness = slowed && !search.doubts_slowness && !tipped;
  const bool is_new = (slowed && !search.doubts_slowness) || quickened;
  const Seconds followed = search.usual_hold * std::pow(whole.hold() / search.usual_hold, 0.25);
  search.usual_hold = is_new || search.usual_hold == Seconds::zero() ? whole.hold() : followed;
  if (quickened && search.size < usual_size) {
    search.size = usual_size;
    search.reason = Reason::Speedup;
    search.trend = 0;
    return true;
  }
  if (!tipped) return false;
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
  if (whole.finished() > 0 && starts_afresh(search, whole, usual_size)) return;
  if (!queues) {
    search.wanted_tempo = 0;
    search.gain.reset();
    return relax(search, whole.busy(), usual_size);
  }
  choose_tempo(search, whole);
  if (search.reason == Reason::NoQueue) search.reason = Reason::MoreHelps;
  if (!trial.varies || tempo_for(whole.hold()) > search.tempo) return;
  if (const auto gain = trial.high.gain_over(trial.low)) {
    search.gain = *gain - taken_from_bystanders(trial);
    follow_gain(search, *search.gain);
  } else if (trial.high.pressure() < kQueueing) {
    search.size *= 1.05;  // the servers that it held back were wanted, though not for long
  } else if (trial.high.busy() < search.size / 1.25 && !facts.is_opening) {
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
      (mark->high ? search.trial.bystanders_high : search.trial.bystanders_low) =
          Throughput({&mark->bystanders, 1}, {&facts.bystanders, 1}, facts.now - mark->time);
      search.mark.reset();
    }
  }
  if (is_over && search.trial.high.is_measured() && search.trial.low.is_measured())
    conclude(search, facts, usual_size);
  search.size = std::min<double>(std::max<double>(search.size, facts.floor), facts.ceiling);
  if (is_over) begin_trial(search, facts);

  const Duration half = half_length(search.tempo);
  if (!search.mark && facts.time_of_day % half >= half / 4)
    search.mark = {is_high(), facts.now, facts.groups, facts.bystanders};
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
    case Reason::Speedup: return "transactions have become much quicker";
    case Reason::Ceiling: return "more servers would help, but a cap or max_connections is reached";
    case Reason::NoRoom: return "a limit that it shares leaves it no more servers";
  }
  return "few clients have to wait";
}

}  // namespace cistern
