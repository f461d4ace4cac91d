#include "cache/intercept/refill.h"

#include <bit>

namespace cistern::cache {
namespace {

// A gap of this many pages ends a read.
constexpr int kRefillGap = 8;

// From the lowest bit, which is set, to the last one before a gap.
int stretch_length(uint64_t pages) {
  int length = 0;
  while ((pages >> length) % (1U << kRefillGap) != 0) ++length;
  return length;
}

}  // namespace

double Refill::progress() const {
  return done() ? 1 : static_cast<double>(finished_) / static_cast<double>(list_.size() + 1);
}

uint32_t Refill::missing_pages(const Extent& extent) {
  Index& index = store_.index();
  uint32_t missing = 0;
  for (uint32_t at = 0; at < kExtentPages; ++at) {
    const PageKey key = extent.first + at;
    if ((extent.pages >> at & 1) != 0 && !index.probe(key, 0, Index::Touch::No).location &&
        index.has_room_for(key)) {
      missing |= 1U << at;
    }
  }
  return missing;
}

Refill::Step Refill::load(const Extent& extent) {
  store_.demand().heat().restore(extent.first, extent.level);
  Step step;
  for (uint64_t missing = missing_pages(extent); missing != 0;) {
    const int start = std::countr_zero(missing);
    const auto length = static_cast<uint32_t>(stretch_length(missing >> start));
    // A page that storage cannot give is the business of the query that wants it.
    const auto warmed =
        calls_.warm({extent.first + start, length}, Admission::IfRoom, missing >> start);
    if (warmed && warmed->loaded > 0) {
      step.read += length;
      step.loaded += warmed->loaded;
    }
    missing = missing >> (start + length) << (start + length);
  }
  return step;
}

Result<Refill::Step> Refill::step() {
  const auto end = Clock::now() + std::chrono::milliseconds(5);
  while (!done() && store_.serving() && Clock::now() < end) {
    if (next_ < extents_.size()) {
      ++finished_;
      if (const Step step = load(extents_[next_++]); step.read > 0) return step;
      continue;
    }
    auto extents = list_.next();
    if (!extents) return std::unexpected(extents.error());
    extents_ = std::move(*extents);
    next_ = 0;
  }
  return Step{};
}

}  // namespace cistern::cache
