#include "cache/store/disk.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <new>

namespace cistern::cache {
namespace {

// A fetch that this many other reads have overtaken is taken to have been given up.
constexpr uint64_t kFetchLifetime = 256;

}  // namespace

Disk::~Disk() {
  for (Fetch& fetch : fetches_) {
    if (fetch.transfer.running() && !ring_.wait(fetch.transfer, Health::kPatience)) {
      // The kernel may yet write to them.
      std::ignore = short_buffers_.release();
      std::ignore = long_buffers_.release();
    }
  }
}

Disk::Fetch* Disk::find(const Location& location) {
  if (last_found_->has(location)) return last_found_;
  for (Fetch& fetch : fetches_) {
    if (fetch.has(location)) return last_found_ = &fetch;
  }
  return nullptr;
}

Page* Disk::buffer_of(const Fetch& fetch) {
  const size_t number = &fetch - fetches_.data();
  if (number < kShortFetches) {
    if (!short_buffers_) short_buffers_.reset(new (std::nothrow) ShortBuffers);
    return short_buffers_ ? &(*short_buffers_)[number] : nullptr;
  }
  if (!long_buffers_) {
    long_buffers_.reset(new (std::nothrow) LongBuffers);
    if (!long_buffers_) return nullptr;
    madvise(long_buffers_.get(), sizeof(LongBuffers) / 2, MADV_HUGEPAGE);
  }
  return (*long_buffers_)[number - kShortFetches].data();
}

Disk::Fetch* Disk::spare_fetch(std::span<Fetch> candidates, Need need) {
  for (Fetch& fetch : candidates) {
    if (fetch.size == 0 && !fetch.transfer.running()) return &fetch;
  }
  Fetch& oldest = *std::ranges::min_element(candidates, {}, &Fetch::begun);
  if (need == Need::Soon && pages_read_ - oldest.begun < kFetchLifetime) return nullptr;
  if (oldest.transfer.running()) ring_.collect();
  if (oldest.transfer.running() && need == Need::Now) finish(oldest.transfer);
  return oldest.transfer.running() ? nullptr : &oldest;
}

Disk::Fetch* Disk::fetch(const PageKey& first, std::span<const Location> locations, Need need) {
  const bool single = locations.size() == 1;
  const std::span<Fetch> all = fetches_;
  Fetch* fetch = spare_fetch(single ? all.first(kShortFetches) : all.last(kLongFetches), need);
  if (fetch == nullptr) return nullptr;
  fetch->pages = buffer_of(*fetch);
  if (fetch->pages == nullptr) return nullptr;

  std::ranges::copy(locations, fetch->locations.begin());
  fetch->size = locations.size();
  fetch->begun = pages_read_;
  fetch->first = first;
  fetch->transfer = {.fd = devices_[locations[0].side].fd(),
                     .bytes = std::as_writable_bytes(std::span(fetch->pages, fetch->size)),
                     .offset = Device::offset_of(locations[0].position)};
  ring_.start(fetch->transfer);
  return fetch;
}

void Disk::release_behind(const PageKey& position) {
  for (Fetch& fetch : fetches_) {
    const uint32_t distance = position.block - (fetch.first + fetch.size).block;
    if (distance < kFetchLifetime && fetch.first.fork == position.fork) fetch.size = 0;
  }
}

// Telling the disk is costly, above all in a virtual machine, so a long queue of hints is topped up
// a quarter at a time.
void Disk::flush() {
  const size_t unsent = ring_.unsent();
  if (unsent == 0) return;
  const auto awaited = [&](const Fetch& fetch) {
    return fetch.size != 0 && pages_read_ - fetch.begun < kFetchLifetime;
  };
  const size_t queue = std::ranges::count_if(std::span(fetches_).first(kShortFetches), awaited);
  if (4 * unsent >= queue) ring_.flush();
}

bool Disk::finish(Transfer& transfer) {
  if (transfer.state != Transfer::State::Done) {
    health_.begin_wait(Clock::now());
    if (!ring_.wait(transfer, Health::kPatience)) health_.suspend(Suspension::Hung);
    health_.end_wait(Clock::now());
  }
  const int error = transfer.running() ? ETIMEDOUT : transfer.error;
  if (error != 0) errno = error;
  return error == 0;
}

bool Disk::wait(Fetch& fetch) {
  ++pages_read_;
  return finish(fetch.transfer);
}

bool Disk::transfer(Transfer::Direction direction, Side side, size_t offset,
                    std::span<Page> pages) {
  if (lone_transfer_.running()) ring_.collect();
  if (lone_transfer_.running()) {  // Still, since a wait gave up.
    errno = ETIMEDOUT;
    return false;
  }
  lone_transfer_ = {direction, devices_[side].fd(), std::as_writable_bytes(pages), offset};
  ring_.start(lone_transfer_);
  return finish(lone_transfer_);
}

bool Disk::read(Side side, uint64_t position, std::span<Page> pages) {
  return transfer(Transfer::Direction::Read, side, Device::offset_of(position), pages);
}

bool Disk::write(Side side, uint64_t position, std::span<const Page> pages) {
  return transfer(Transfer::Direction::Write, side, Device::offset_of(position),
                  {const_cast<Page*>(pages.data()), pages.size()});
}

// With the header, since a page that was never written is read without troubling the disk.
std::optional<Clock::duration> Disk::try_out(Side side) {
  constexpr int kReads = 8;
  static Page header;
  const auto deadline = Clock::now() + Health::kPatience;
  auto quickest = Health::kPatience;  // On a busy machine, a mean would time the scheduler.
  for (int number = 0; number < kReads; ++number) {
    const auto start = Clock::now();
    if (start > deadline || !transfer(Transfer::Direction::Read, side, 0, {&header, 1})) return {};
    quickest = std::min(quickest, Clock::now() - start);
  }
  if (!transfer(Transfer::Direction::Write, side, 0, {&header, 1})) return {};
  return quickest;
}

}  // namespace cistern::cache
