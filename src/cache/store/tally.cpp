#include "cache/store/tally.h"

#include <algorithm>
#include <mutex>

namespace cistern::cache {
namespace {

constexpr size_t kBucketSize = 16;

uint64_t tag_of(const Tally::Key& key) { return mix(mix(0, key.high), key.low) | 1; }

void add_to(std::atomic<uint64_t>& counter, uint64_t amount) {
  if (amount != 0) counter.fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace

void SharedUsage::add(const Usage& usage) {
  add_to(tier_hits_, usage.tier_hits);
  add_to(storage_reads_, usage.storage_reads);
  add_to(os_cache_reads_, usage.os_cache_reads);
  add_to(tier_time_, usage.tier_time);
  add_to(storage_time_, usage.storage_time);
}

Usage SharedUsage::load() const {
  return {tier_hits_, storage_reads_, os_cache_reads_, tier_time_, storage_time_};
}

void SharedUsage::clear() {
  tier_hits_ = storage_reads_ = os_cache_reads_ = tier_time_ = storage_time_ = 0;
}

Tally::Tally(size_t capacity)
    : header_(1), entries_((capacity + kBucketSize - 1) / kBucketSize * kBucketSize) {
  if (header_) header_->mutex.reset();
}

std::span<Tally::Entry> Tally::bucket(uint64_t tag) const {
  const size_t number = (tag >> 1) % (capacity() / kBucketSize);
  return entries_.all().subspan(number * kBucketSize, kBucketSize);
}

Tally::Entry* Tally::find(uint64_t tag) const {
  for (Entry& entry : bucket(tag)) {
    if (entry.tag == tag) return &entry;
  }
  return nullptr;
}

Tally::Entry& Tally::insert(uint64_t tag, const Key& key) {
  const std::lock_guard lock(header_->mutex);
  if (Entry* raced = find(tag)) return *raced;
  Entry& entry = *std::ranges::min_element(bucket(tag), {}, [](const Entry& candidate) {
    return candidate.tag == 0 ? 0 : candidate.last_use.load();
  });
  entry.tag = 0;
  entry.key = key;
  entry.usage.clear();
  entry.last_use = ++header_->clock;
  entry.tag = tag;
  return entry;
}

void Tally::add(const Key& key, const Usage& usage) {
  const uint64_t tag = tag_of(key);
  Entry* known = find(tag);
  Entry& entry = known ? *known : insert(tag, key);
  entry.last_use.store(header_->clock, std::memory_order_relaxed);
  entry.usage.add(usage);
}

Usage Tally::take(const Key& key) {
  const std::lock_guard lock(header_->mutex);
  Entry* entry = find(tag_of(key));
  if (entry == nullptr) return {};
  entry->tag = 0;
  return entry->usage.load();
}

void Tally::clear() {
  const std::lock_guard lock(header_->mutex);
  for (Entry& entry : entries_.all()) entry.tag = 0;
}

std::optional<Tally::Row> Tally::row(size_t position) const {
  const std::lock_guard lock(header_->mutex);
  const Entry& entry = entries_[position];
  if (entry.tag == 0) return std::nullopt;
  return Row{entry.key, entry.usage.load()};
}

}  // namespace cistern::cache
