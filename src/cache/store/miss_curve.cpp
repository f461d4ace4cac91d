#include "cache/store/miss_curve.h"

#include <algorithm>

namespace cistern::cache {
namespace {

// A simulated cache has groups << shift sets, and one set of each group is sampled.
struct Sampling {
  uint64_t groups;
  unsigned shift;
};

// Small sizes have smaller samples, since a sample's cost is the share of reads that it takes.
constexpr auto kSamplings = [] {
  std::array<Sampling, MissCurve::kSizes> samplings{};
  for (size_t size = 0; size < samplings.size(); ++size) {
    const uint64_t sets = uint64_t{size % 2 == 0 ? 64U : 96U} << size / 2;
    unsigned shift = size < 3 ? 2 : 3;
    while (sets >> shift > MissCurve::kMostSets) ++shift;
    samplings[size] = {sets >> shift, shift};
  }
  return samplings;
}();

// Every number of sets divides this, so one division serves them all.
constexpr uint64_t kCommonSets = uint64_t{3} << 32;

// Which set of each group is sampled. One place for all could keep step with a stride.
constexpr auto kChosenSets = [] {
  std::array<uint64_t, MissCurve::kMostSets> chosen{};
  for (uint64_t group = 0; group < chosen.size(); ++group) chosen[group] = mix(1, group);
  return chosen;
}();

// A longer range is removed by looking at every slot.
constexpr uint32_t kLongestRemovalByPage = 1024;

template <typename Work>
void if_free(std::atomic<bool>& busy, Work work) {
  if (busy.exchange(true, std::memory_order_acquire)) return;
  work();
  busy.store(false, std::memory_order_release);
}

}  // namespace

// Whole sets are sampled, not pages, because the cache spreads a relation evenly over its sets and
// a sample of pages would not.
template <typename Visit>
void MissCurve::for_each_sample(const PageKey& key, Visit visit) {
  const uint64_t set = set_of(key, kCommonSets);
#pragma GCC unroll 64  // Each divisor is then a constant.
  for (size_t size = 0; size < kSizes; ++size) {
    const auto [groups, shift] = kSamplings[size];
    const uint64_t group = (set >> shift) % groups;
    if (((set ^ kChosenSets[group]) & ((uint64_t{1} << shift) - 1)) != 0) continue;
    SampledSet& sampled = models_[size].sets[group];
    if_free(sampled.busy, [&] { visit(models_[size], Set(sampled.slots)); });
  }
}

void MissCurve::admit(Model& model, Set set, const PageKey& key, Access access) {
  const Admission admission = admission_for(access);
  Slot* slot = choose_slot(set, key, admission);
  if ((!slot || slot->state == SlotState::Valid) && !model.overflowed) model.overflowed = true;
  if (slot != nullptr) slot->take(Slot::for_page(key, admission), SlotState::Valid);
}

void MissCurve::read(const PageKey& key, Access access) {
  reads_[0][access].fetch_add(1, std::memory_order_relaxed);
  for_each_sample(key, [&](Model& model, Set set) {
    if (Slot* slot = find_slot(set, key)) {
      if (access == Access::Random) slot->touch();
      return;
    }
    model.misses[access].fetch_add(1, std::memory_order_relaxed);
    admit(model, set, key, access);
  });
}

void MissCurve::write(const PageKey& key, Access access) {
  for_each_sample(key, [&](Model& model, Set set) {
    if (Slot* slot = find_slot(set, key)) {
      slot->take(Slot::for_page(key, Admission::Always), SlotState::Valid);
    } else {
      admit(model, set, key, access);
    }
  });
}

void MissCurve::forget(const PageKey& first, uint32_t count) {
  const auto remove_from = [&](Set set) {
    for (Slot& slot : set) {
      if (slot.within(first, count)) slot.state = SlotState::Free;
    }
  };
  if (count <= kLongestRemovalByPage) {
    for (uint32_t step = 0; step < count; ++step) {
      for_each_sample(first + step, [&](Model& /*model*/, Set set) { remove_from(set); });
    }
    return;
  }
  for (Model& model : models_.all()) {
    for (SampledSet& set : model.sets) if_free(set.busy, [&] { remove_from(set.slots); });
  }
}

MissCurve::Points MissCurve::points() const {
  const ByAccess<uint64_t> reads{{reads_[0][Access::Random], reads_[0][Access::Scan]}};
  Points points{.reads = reads[Access::Random] + reads[Access::Scan]};
  Point best;
  for (size_t size = 0; size < kSizes; ++size) {
    const auto [groups, shift] = kSamplings[size];
    // The sample thins out as the size grows, and past the size that holds everything it is noise.
    if (size == points.useful && (size == 0 || models_[size - 1].overflowed)) {
      ++points.useful;
      Point point;
      for (const Access access : kAccesses) {
        const uint64_t misses = models_[size].misses[access] << shift;
        point.hits[access] = reads[access] - std::min(misses, reads[access]);
      }
      if (point.all_hits() > best.all_hits()) best = point;
    }
    points.all[size] = {(groups << shift) * kWays, best.hits};
  }
  return points;
}

void MissCurve::reset_counts() {
  for (auto& reads : reads_[0]) reads = 0;
  for (Model& model : models_.all()) {
    for (auto& misses : model.misses) misses = 0;
    model.overflowed = false;
  }
}

void MissCurve::recover() {
  for (Model& model : models_.all()) {
    for (SampledSet& set : model.sets) set.busy = false;
  }
}

}  // namespace cistern::cache
