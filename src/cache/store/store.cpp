#include "cache/store/store.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace cistern::cache {
namespace {

constexpr uint64_t kQueuePages = 4096;
constexpr size_t kLongestWrite = 64;

Result<void> allocate(const Folder& folder, const Device& device, uint64_t pages) {
  bool done = device.clear();
  // Finding this out from fallocate would fill the disk for a moment, under its other users.
  if (done && pages != 0 && Device::offset_of(pages) > folder.free_bytes()) {
    errno = ENOSPC;
    done = false;
  }
  if (done && (pages == 0 || (device.format(pages) && device.reserve(pages)))) return {};
  auto failure = system_failure("allocate", folder.path_of(kPagesFiles[0]));
  device.clear();  // A failed fallocate keeps what it got.
  return failure;
}

}  // namespace

uint64_t Store::existing_capacity(const Folder& folder) {
  const auto device = Device::open(folder, 0);
  const uint64_t pages = device ? device->capacity() : 0;
  return pages % kWays == 0 ? pages : 0;
}

Result<std::unique_ptr<Store>> Store::open(const Folder& folder, uint64_t pages) {
  auto first = Device::open(folder, 0);
  auto second = Device::open(folder, 1);
  if (!first || !second) return std::unexpected(first ? second.error() : first.error());
  second->clear();
  if (pages == 0 || first->capacity() != pages) {
    if (auto done = allocate(folder, *first, pages); !done) return std::unexpected(done.error());
  } else {
    first->reserve(pages);  // A stop may have cut a resize short.
  }
  return make({std::move(*first), std::move(*second)}, pages);
}

Result<std::unique_ptr<Store>> Store::without_disk() { return make({}, 0); }

Result<std::unique_ptr<Store>> Store::make(std::array<Device, 2> devices, uint64_t pages) {
  if (SharedArray<Health> health(1); health) {
    auto store = std::make_unique<Store>(std::move(devices), pages, std::move(health));
    if (store->index_ && store->queue_ && store->demand_ && store->shared_) return store;
  }
  return no_memory_for_index(pages);
}

Store::Store(std::array<Device, 2> devices, uint64_t pages, SharedArray<Health> health)
    : health_(std::move(health)),
      disk_(std::move(devices), health_[0]),
      index_(pages),
      queue_(kQueuePages),
      shared_(1) {}

void Store::reset_counts() {
  counters().pages_written = counters().pages_dropped = counters().pages_verified = 0;
  index_.reset_evictions();
  demand_.reset_counts();
  health().reset_counts();
}

// Fetches the first page, and as many of the others as lie behind it on the disk.
Disk::Fetch* Store::fetch(const PageKey& first, std::span<const Probe> probes, Disk::Need need) {
  if (Disk::Fetch* begun = disk_.find(*probes[0].location)) return begun;
  std::array<Location, Disk::kLongestFetch> locations;
  size_t count = 0;
  while (count < std::min(probes.size(), locations.size()) && probes[count].location &&
         probes[count].location->follows(*probes[0].location, count)) {
    locations[count] = *probes[count].location;
    ++count;
  }
  return disk_.fetch(first, std::span(locations).first(count), need);
}

void Store::fetch_ahead(const PageKey& first, std::span<const Probe> probes) {
  for (size_t at = 0; at < probes.size(); ++at) {
    if (!fetch(first + at, probes.subspan(at), Disk::Need::Soon)) break;
  }
  disk_.flush();
}

// Looks up only as far as it can fetch: over scattered pages, a scan often finds no buffer free.
uint32_t Store::prefetch(const PageRun& run) {
  if (run.count > 1 && !disk_.can_fetch_many()) return 0;
  std::array<Location, Disk::kLongestFetch> stretch;
  uint32_t length = 0;
  uint32_t at = 0;
  const auto fetch_stretch = [&] {
    const PageKey first = run.first + (at - length);
    if (length > 0 && disk_.fetch(first, std::span(stretch).first(length), Disk::Need::Soon)) {
      length = 0;
    }
    return length == 0;
  };
  for (; at < run.count; ++at) {
    const auto location = index_.probe(run.first + at, 0, Index::Touch::No).location;
    if (location && length > 0 && length < stretch.size() &&
        location->follows(stretch[0], length)) {
      stretch[length++] = *location;
      continue;
    }
    if (!fetch_stretch()) break;
    if (location && !disk_.find(*location)) stretch[length++] = *location;
  }
  fetch_stretch();
  disk_.flush();
  return at - length;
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
                 std::span<std::byte* const> targets) {
  if (probes.size() > 1) fetch_ahead(first, probes);
  bool intact = true;
  for (size_t at = 0; at < probes.size(); ++at) {
    const Location& location = *probes[at].location;
    Disk::Fetch* source = fetch(first + at, probes.subspan(at), Disk::Need::Now);
    if (source == nullptr) return false;
    if (!disk_.wait(*source)) {
      source->size = 0;
      const FaultReport report{errno, first + at};
      // A resize cuts off the pages that have moved.
      if (report.error != ETIMEDOUT && index_.still_holds(first + at, location)) {
        health().record(Fault::Read, report);
        index_.drop(first + at, location);
      }
      return false;
    }
    health().record_success(Fault::Read);
    const size_t place = source->place_of(location);
    // Going on after a bad page finds the other bad ones now, not one in each later read.
    intact = check(first + at, location, source->pages[place]) && intact;
    std::memcpy(targets[at], source->pages[place].bytes.data(), kPageSize);
    if (place + 1 == source->size) source->size = 0;
  }
  return intact;
}

std::optional<Location> Store::claim(const PageKey& key, const Ticket& ticket, Admission admission,
                                     Lsn redo) {
  if (!serving() || shared_->holding_back) return std::nullopt;
  return index_.claim(key, ticket, admission, redo);
}

bool Store::offer(const PageKey& key, const Ticket& ticket, const std::byte* page,
                  Admission admission, Lsn redo, Writer writer) {
  // A scan gets half of the queue, so that it cannot crowd out the pages that matter.
  const size_t share = queue_.capacity() / (admission == Admission::IfRoom ? 2 : 1);
  if (writer == Writer::Filler && queue_.size() >= share) {
    ++counters().pages_dropped;
    return false;
  }
  const auto location = claim(key, ticket, admission, redo);
  if (!location) return false;

  const Fill fill{key, *location};
  if (queue_.push(fill, page)) return true;
  const auto now = Clock::now();
  if (writer == Writer::FillerOrCaller && now >= next_caller_write_ && health().may_wait(now)) {
    return write_as_caller(fill, page);
  }
  ++counters().pages_dropped;
  index_.abandon(*location);
  return false;
}

// After a slow write the caller makes none for a while, so a slow disk takes 5% of its time.
bool Store::write_as_caller(const Fill& fill, const std::byte* page) {
  static Page aligned;
  std::memcpy(aligned.bytes.data(), page, kPageSize);
  const auto start = Clock::now();
  const bool written = write_run({{&fill, 1}, {&aligned, 1}});
  const auto time = Clock::now() - start;
  if (time > demand_.allowance(1)) next_caller_write_ = start + 20 * time;
  return written;
}

bool Store::can_spare_write(bool file_in_memory) {
  if (shared_->in_memory_budget.spend(Clock::now(), file_in_memory ? 10 : 1)) return true;
  ++counters().pages_dropped;
  return false;
}

bool Store::write_run(const FillQueue::Run& run) {
  const Fill& first = run.fills.front();
  const bool attempted = !health().suspended();
  if (!attempted || !disk_.write(first.location.side, first.location.position, run.pages)) {
    if (attempted && errno != ETIMEDOUT) health().record(Fault::Write, {errno, first.key});
    for (const Fill& fill : run.fills) index_.abandon(fill.location);
    return false;
  }
  health().record_success(Fault::Write);
  counters().pages_written += run.fills.size();
  for (size_t at = 0; at < run.fills.size(); ++at) {
    Location location = run.fills[at].location;
    location.checksum = page_checksum(run.fills[at].key, run.pages[at]);
    index_.publish(location);
  }
  return true;
}

size_t Store::write(std::span<const std::optional<Fill>> fills, std::span<const Page> pages) {
  size_t written = 0;
  for (size_t at = 0; at < fills.size();) {
    std::array<Fill, kLongestWrite> run;
    size_t count = 0;
    while (count < std::min(run.size(), fills.size() - at) && fills[at + count] &&
           fills[at + count]->location.follows(fills[at]->location, count)) {
      run[count] = *fills[at + count];
      ++count;
    }
    if (count > 0 && write_run({std::span(run).first(count), pages.subspan(at, count)})) {
      written += count;
    }
    at += std::max<size_t>(count, 1);
  }
  return written;
}

size_t Store::drain(Clock::duration time) {
  size_t done = 0;
  for (const auto end = Clock::now() + time; Clock::now() < end;) {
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
  demand_.curve().recover();
  health().forget_waits();
}

}  // namespace cistern::cache
