#include "cache/store/ring.h"

#include <liburing.h>

#include <cerrno>
#include <new>

namespace cistern::cache {
namespace {

// Changes in the child of a fork. Unlike getpid(), it takes no system call.
uint64_t process_number() {
  static uint64_t number = 1;
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++number; });
  return number;
}

bool set_up(io_uring& ring) {
  // From Linux 6.1, these keep completions from interrupting the server's own calls.
  constexpr unsigned kQuiet = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
  if (io_uring_queue_init(Ring::kDepth, &ring, kQuiet) != 0 &&
      io_uring_queue_init(Ring::kDepth, &ring, 0) != 0) {
    return false;
  }
  if ((ring.features & IORING_FEAT_EXT_ARG) != 0) return true;  // Timed waits, from Linux 5.11.
  io_uring_queue_exit(&ring);
  return false;
}

void make_now(Transfer& transfer) {
  const bool whole = transfer.direction == Transfer::Direction::Read
                         ? read_at(transfer.fd, transfer.bytes, transfer.offset)
                         : write_at(transfer.fd, transfer.bytes, transfer.offset);
  transfer.error = whole ? 0 : errno;
  transfer.state = Transfer::State::Done;
}

}  // namespace

Ring::Ring() = default;

Ring::~Ring() {
  if (ring_) io_uring_queue_exit(ring_.get());
}

io_uring* Ring::own_ring() {
  if (std::exchange(made_in_, process_number()) == process_number()) return ring_.get();
  if (ring_) io_uring_queue_exit(ring_.get());
  ring_.reset(new (std::nothrow) io_uring);
  if (ring_ && !set_up(*ring_)) ring_.reset();
  return ring_.get();
}

void Ring::start(Transfer& transfer) {
  io_uring_sqe* entry = own_ring() ? io_uring_get_sqe(ring_.get()) : nullptr;
  transfer.state = entry ? Transfer::State::Running : Transfer::State::Deferred;
  if (entry == nullptr) return;
  if (transfer.direction == Transfer::Direction::Read) {
    io_uring_prep_read(entry, transfer.fd, transfer.bytes.data(), transfer.bytes.size(),
                       transfer.offset);
  } else {
    io_uring_prep_write(entry, transfer.fd, transfer.bytes.data(), transfer.bytes.size(),
                        transfer.offset);
  }
  io_uring_sqe_set_data(entry, &transfer);
}

size_t Ring::unsent() { return own_ring() ? io_uring_sq_ready(ring_.get()) : 0; }

void Ring::flush() {
  if (unsent() > 0) io_uring_submit(ring_.get());
}

void Ring::take_completions() {
  for (io_uring_cqe* entry = nullptr; io_uring_peek_cqe(ring_.get(), &entry) == 0;) {
    auto& transfer = *static_cast<Transfer*>(io_uring_cqe_get_data(entry));
    const int result = entry->res;
    io_uring_cqe_seen(ring_.get(), entry);
    // The plain call finishes what was cut short, or tells why it cannot.
    const bool again = result == -EAGAIN || result == -EINTR || result == -ECANCELED ||
                       (result >= 0 && static_cast<size_t>(result) < transfer.bytes.size());
    transfer.state = again ? Transfer::State::Deferred : Transfer::State::Done;
    transfer.error = result < 0 ? -result : 0;
  }
}

void Ring::collect() {
  if (!own_ring()) return;
  io_uring_submit_and_get_events(ring_.get());
  take_completions();
}

bool Ring::wait(Transfer& transfer, Clock::duration patience) {
  const auto deadline = Clock::now() + patience;
  for (auto left = patience; transfer.running() && left.count() > 0;) {
    constexpr std::chrono::seconds kSecond(1);
    __kernel_timespec timeout{left / kSecond, std::chrono::nanoseconds(left % kSecond).count()};
    io_uring_cqe* entry = nullptr;
    io_uring_submit_and_wait_timeout(ring_.get(), &entry, 1, &timeout, nullptr);
    take_completions();
    if (transfer.running()) left = deadline - Clock::now();
  }
  if (transfer.running()) collect();  // It may be this process that stood still.
  if (transfer.state == Transfer::State::Deferred) make_now(transfer);
  return !transfer.running();
}

}  // namespace cistern::cache
