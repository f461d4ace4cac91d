#include "cache/store/resize.h"

#include <algorithm>
#include <cerrno>

namespace cistern::cache {
namespace {

constexpr uint64_t kPagesPerMove = 128;
constexpr Clock::duration kResizeStep = std::chrono::milliseconds(10);

std::array<Page, kPagesPerMove> moving_pages;

bool is_valid(const Index::Leaver& leaver) { return leaver.slot.state == SlotState::Valid; }

}  // namespace

Resize::Resize(const Folder& folder, Store& store)
    : folder_(folder), store_(store), left_(store.index().leaving_capacity()) {
  store_.hold_back_pages(under_way());
}

double Resize::progress() const {
  const uint64_t all = store_.index().leaving_capacity();
  return all == 0 ? 1 : 1 - static_cast<double>(left_) / static_cast<double>(all);
}

Result<void> Resize::begin(uint64_t pages) {
  Index& index = store_.index();
  const Side next = other(index.side());
  const Device& device = store_.disk().device(next);
  const uint64_t free_bytes = folder_.free_bytes();
  // Both files have their full size for a while only if that leaves the disk plenty of room.
  reserved_ = Device::offset_of(pages) <= free_bytes / (index.capacity() == 0 ? 1 : 2);
  const bool fits =
      pages <= index.capacity() || Device::offset_of(pages - index.capacity()) <= free_bytes;
  errno = ENOSPC;
  Result<void> outcome;
  if (!fits || !device.format(pages) || (reserved_ && !device.reserve(pages))) {
    outcome = system_failure("allocate", folder_.path_of(kPagesFiles[next]));
  } else {
    left_ = index.capacity();
    store_.hold_back_pages(!reserved_);
    if (!index.begin_resize(pages)) outcome = no_memory_for_index(pages);
  }
  if (!outcome) {
    device.clear();
    store_.hold_back_pages(false);
  } else if (!under_way()) {
    finish();
  }
  return outcome;
}

void Resize::read_and_claim(std::span<const Index::Leaver> leavers,
                            std::span<std::optional<Fill>> fills) {
  Index& index = store_.index();
  // Before the read, so that a write which overtakes it voids them.
  std::array<Ticket, kPagesPerMove> tickets;
  for (size_t at = 0; at < leavers.size(); ++at) {
    const PageKey key = leavers[at].slot.key();
    tickets[at] = index.ticket(key, index.generation(key.segment()));
  }
  const auto pages = std::span(moving_pages).first(leavers.size());
  const Location& first = leavers[0].location;
  if (!store_.disk().read(first.side, first.position, pages)) {
    if (errno != ETIMEDOUT) store_.health().record(Fault::Read, {errno, leavers[0].slot.key()});
    return;
  }
  for (size_t at = 0; at < leavers.size(); ++at) {
    const auto& [slot, location] = leavers[at];
    if (!is_valid(leavers[at]) || !store_.check(slot.key(), location, pages[at])) continue;
    if (const auto place = index.claim_moved(slot, tickets[at])) fills[at] = {slot.key(), *place};
  }
}

bool Resize::move_last_pages() {
  Index& index = store_.index();
  std::array<Index::Leaver, kPagesPerMove> all;
  const uint64_t start = left_ - std::min(left_, kPagesPerMove);
  std::span leavers = std::span(all).first(left_ - start);
  for (size_t at = 0; at < leavers.size(); ++at) {
    leavers[at] = index.leaving(start + at);
    // A write to this slot is still on its way, and must land before the slot goes.
    if (!is_valid(leavers[at]) && leavers[at].slot.state != SlotState::Free) return false;
  }
  while (!leavers.empty() && !is_valid(leavers.front())) leavers = leavers.subspan(1);
  while (!leavers.empty() && !is_valid(leavers.back())) leavers = leavers.first(leavers.size() - 1);
  left_ = start;
  if (leavers.empty()) return true;

  std::array<std::optional<Fill>, kPagesPerMove> fills;
  if (index.capacity() != 0) read_and_claim(leavers, fills);
  for (const auto& [slot, location] : leavers) index.drop(slot.key(), location);
  // The new pages may need the very space that the old ones had.
  if (!reserved_) store_.disk().device(other(index.side())).cut(left_);
  store_.write(fills, moving_pages);
  return true;
}

bool Resize::step() {
  const auto end = Clock::now() + kResizeStep;
  bool moving = true;
  while (moving && left_ > 0 && Clock::now() < end) {
    moving = !store_.health().suspended() && move_last_pages();
  }
  if (store_.health().suspended()) return false;
  if (left_ == 0) finish();
  return moving;
}

void Resize::finish() {
  Index& index = store_.index();
  index.end_resize();
  store_.disk().device(other(index.side())).clear();
  if (!store_.disk().device(index.side()).reserve(index.capacity())) {
    store_.health().record(Fault::Write, {.error = errno});
  }
  store_.hold_back_pages(false);
}

}  // namespace cistern::cache
