#include "cache/store/store.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace cistern::cache {
namespace {

constexpr uint64_t kQueuePages = 4096;
constexpr size_t kLongestWrite = 64;

}  // namespace

Result<std::unique_ptr<Store>> Store::open(const Folder& folder, uint64_t pages) {
  auto device = Device::open(folder, pages);
  if (!device) return std::unexpected(device.error());
  auto store = std::make_unique<Store>(std::move(*device), pages);
  if (!store->index_ || !store->queue_ || !store->shared_) {
    return std::unexpected("there is not enough memory for an index of " + std::to_string(pages) +
                           " pages");
  }
  return store;
}

Store::Store(Device device, uint64_t pages)
    : device_(std::move(device)), index_(pages), queue_(std::min(pages, kQueuePages)), shared_(1) {}

void Store::reset_counts() {
  counters().pages_written = counters().pages_dropped = counters().pages_verified = 0;
  index_.reset_evictions();
  health().reset_counts();
}

const Page* Store::Window::find(const Location& location) const {
  const uint64_t at = location.position - locations[0].position;
  return at < size && locations[at] == location ? &pages[at] : nullptr;
}

// Reads as many of the wanted pages as lie side by side and, for a scan, those that follow them.
bool Store::load_window(const PageKey& first, std::span<const Probe> probes, Access access) {
  const size_t limit =
      std::min(access == Access::Scan ? kWindowPages : probes.size(), kWindowPages);
  const uint64_t start = probes[0].location->position;
  size_t size = 0;
  for (; size < limit; ++size) {
    const Probe probe =
        size < probes.size() ? probes[size] : index_.probe(first + size, 0, Index::Touch::No);
    if (!probe.location || probe.location->position != start + size) break;
    window_.locations[size] = *probe.location;
  }
  if (!device_.read(start, std::span(window_.pages).first(size))) {
    health().record(Fault::Read, {errno, first});
    index_.drop(first, window_.locations[0]);
    window_.size = 0;
    return false;
  }
  health().record_success(Fault::Read);
  window_.size = size;
  return true;
}

bool Store::check(const PageKey& key, const Location& location, const Page& page) {
  // A slot that was reused during the read holds another page, which is nobody's fault.
  if (!index_.still_holds(key, location)) return false;
  if (page_checksum(key, page) == location.checksum) return true;
  health().record(Fault::Checksum, {.key = key});
  index_.drop(key, location);
  return false;
}

bool Store::read(const PageKey& first, std::span<const Probe> probes,
                 std::span<std::byte* const> targets, Access access) {
  if (access == Access::Random) window_.size = 0;
  bool intact = true;
  for (size_t at = 0; at < probes.size(); ++at) {
    const Location& location = *probes[at].location;
    const Page* page = window_.find(location);
    if (page == nullptr) {
      if (!load_window(first + at, probes.subspan(at), access)) return false;
      page = window_.pages.data();
    }
    // Going on after a bad page finds the other bad ones now, not one in each later read.
    intact = check(first + at, location, *page) && intact;
    std::memcpy(targets[at], page->bytes.data(), kPageSize);
  }
  return intact;
}

bool Store::offer(const PageKey& key, const Ticket& ticket, const std::byte* page,
                  Admission admission, Lsn redo, Writer writer) {
  if (health().suspended()) return false;
  // A scan gets half of the queue, so that it cannot crowd out the pages that matter.
  const size_t share = queue_.capacity() / (admission == Admission::IfRoom ? 2 : 1);
  if (writer == Writer::Filler && queue_.size() >= share) {
    ++counters().pages_dropped;
    return false;
  }
  const auto location = index_.claim(key, ticket, admission, redo);
  if (!location) return false;

  const Fill fill{key, *location};
  if (writer != Writer::Caller && queue_.push(fill, page)) return true;
  if (writer == Writer::Filler) {
    ++counters().pages_dropped;
    index_.abandon(*location);
    return false;
  }
  Page aligned;
  std::memcpy(aligned.bytes.data(), page, kPageSize);
  write_run({{&fill, 1}, {&aligned, 1}});
  return true;
}

bool Store::can_spare_write() {
  if (shared_->in_memory_budget.spend(std::chrono::steady_clock::now())) return true;
  ++counters().pages_dropped;
  return false;
}

void Store::write_run(const FillQueue::Run& run) {
  const Fill& first = run.fills.front();
  const bool attempted = !health().suspended();
  if (!attempted || !device_.write(first.location.position, run.pages)) {
    if (attempted) health().record(Fault::Write, {errno, first.key});
    for (const Fill& fill : run.fills) index_.abandon(fill.location);
    return;
  }
  health().record_success(Fault::Write);
  counters().pages_written += run.fills.size();
  for (size_t at = 0; at < run.fills.size(); ++at) {
    Location location = run.fills[at].location;
    location.checksum = page_checksum(run.fills[at].key, run.pages[at]);
    index_.publish(location);
  }
}

size_t Store::drain(size_t limit) {
  size_t done = 0;
  while (done < limit) {
    const FillQueue::Run run = queue_.front(kLongestWrite);
    if (run.fills.empty()) break;
    write_run(run);
    queue_.pop(run.fills.size());
    done += run.fills.size();
  }
  return done;
}

void Store::recover(std::optional<Lsn> checkpoint_redo) {
  queue_.clear();
  index_.recover(checkpoint_redo);
}

}  // namespace cistern::cache
