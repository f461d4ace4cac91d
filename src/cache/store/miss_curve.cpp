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

}  // namespace

template <typename Work>
void MissCurve::Model::if_free(size_t set, Work work) {
  if (busy[set].exchange(true, std::memory_order_acquire)) return;
  work();
  busy[set].store(false, std::memory_order_release);
}

void MissCurve::Model::admit(size_t set, const PageKey& key, Access access) {
  const Admission admission = admission_for(access);
  Slot* slot = choose_slot(sets[set], key, admission);
  if (!slot || slot->state == SlotState::Valid) {
    if (!overflowed) overflowed = true;
    if (!full[set]) full[set] = true;
  }
  if (slot != nullptr) slot->take(Slot::for_page(key, admission), SlotState::Valid);
}

bool MissCurve::Model::read(size_t set, const PageKey& key, Access access) {
  bool missed = false;
  if_free(set, [&] {
    Slot* slot = find_slot(sets[set], key);
    missed = slot == nullptr;
    if (missed) {
      admit(set, key, access);
    } else if (access == Access::Random) {
      slot->touch();
    }
  });
  return missed;
}

void MissCurve::Model::write(size_t set, const PageKey& key, Access access) {
  if_free(set, [&] {
    if (Slot* slot = find_slot(sets[set], key)) {
      slot->take(Slot::for_page(key, Admission::Always), SlotState::Valid);
    } else {
      admit(set, key, access);
    }
  });
}

void MissCurve::Model::forget(size_t set, const PageRun& run) {
  if_free(set, [&] {
    for (Slot& slot : sets[set]) {
      if (!slot.within(run.first, run.count)) continue;
      slot.state = SlotState::Free;
      full[set] = false;
    }
  });
}

// Whole sets are sampled, not pages, because the cache spreads a relation evenly over its sets and
// a sample of pages would not. One size is visited after another.
template <typename Visit>
void MissCurve::for_each_sample(const PageRun& run, Visit visit) {
  const uint64_t first = set_of(run.first, kCommonSets);
#pragma GCC unroll 64  // Each divisor is then a constant.
  for (size_t size = 0; size < kSizes; ++size) {
    const auto [groups, shift] = kSamplings[size];
    const uint64_t width = uint64_t{1} << shift;
    for (uint64_t start = first / width * width; start < first + run.count; start += width) {
      const uint64_t group = start / width % groups;
      const uint64_t step = start + kChosenSets[group] % width - first;
      if (step < run.count) visit(models_[size], group, run.first + step);
    }
  }
}

// A scan changes nothing in a full set, so one look into such a set stands for the whole run.
void MissCurve::read(const PageRun& run, Access access) {
  reads_[0][access].fetch_add(run.count, std::memory_order_relaxed);
  const Model* judged = nullptr;
  bool verdict = false;
  for_each_sample(run, [&](Model& model, size_t set, const PageKey& key) {
    const bool unchanging = access == Access::Scan && model.full[set];
    const bool missed = unchanging && judged == &model ? verdict : model.read(set, key, access);
    if (missed) model.misses[access].fetch_add(1, std::memory_order_relaxed);
    if (!unchanging) return;
    judged = &model;
    verdict = missed;
  });
}

void MissCurve::write(const PageRun& run, Access access) {
  for_each_sample(
      run, [&](Model& model, size_t set, const PageKey& key) { model.write(set, key, access); });
}

void MissCurve::forget(const PageRun& run) {
  if (run.count <= kLongestRemovalByPage) {
    for_each_sample(
        run, [&](Model& model, size_t set, const PageKey& /*key*/) { model.forget(set, run); });
    return;
  }
  for (Model& model : models_.all()) {
    for (size_t set = 0; set < kMostSets; ++set) model.forget(set, run);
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
    for (auto& busy : model.busy) busy = false;
  }
}

}  // namespace cistern::cache
