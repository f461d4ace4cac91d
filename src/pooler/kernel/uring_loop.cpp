#include <liburing.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <system_error>

#include "pooler/kernel/kernel_loop.h"

namespace cistern {

// Buffers that the kernel picks from when bytes arrive, so that a waiting socket holds none.
// It takes them in rotation, so it is offered only as many as it has needed at once.
class BufferRing {
 public:
  BufferRing(int group, unsigned count, std::size_t size)
      : group_(group), count_(count), size_(size) {}
  BufferRing(const BufferRing&) = delete;
  ~BufferRing() {
    if (memory_ != MAP_FAILED) munmap(memory_, offset(count_));
  }

  // Returns 0 or a negative error number.
  int open(io_uring& uring) {
    memory_ =
        mmap(nullptr, offset(count_), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory_ == MAP_FAILED) return -errno;
    io_uring_buf_reg request{.ring_addr = reinterpret_cast<std::uint64_t>(memory_),
                             .ring_entries = count_,
                             .bgid = static_cast<std::uint16_t>(group_)};
    if (const int result = io_uring_register_buf_ring(&uring, &request, 0)) return result;
    while (offered_ < kOfferedAtFirst) offer_another();
    return 0;
  }

  void offer_another() {
    if (offered_ < count_) give_back(offered_++);
  }

  int group() const { return group_; }
  std::size_t size() const { return size_; }
  char* data(unsigned id) const { return static_cast<char*>(memory_) + offset(id); }

  // By hand, because C++ puts the flexible array of liburing's ring type at another offset.
  void give_back(unsigned id) {
    auto* entries = static_cast<io_uring_buf*>(memory_);
    io_uring_buf& entry = entries[tail_ & (count_ - 1)];
    entry.addr = reinterpret_cast<std::uint64_t>(data(id));
    entry.len = size_;
    entry.bid = id;
    __atomic_store_n(&entries[0].resv, ++tail_, __ATOMIC_RELEASE);
  }

 private:
  static constexpr unsigned kOfferedAtFirst = 32;

  // The extra cache line keeps the buffers' first bytes in different cache sets.
  std::size_t offset(unsigned id) const {
    return count_ * sizeof(io_uring_buf) + id * (size_ + 64);
  }

  int group_;
  unsigned count_;
  unsigned offered_ = 0;
  std::size_t size_;
  void* memory_ = MAP_FAILED;
  std::uint16_t tail_ = 0;
};

// One system call a pass submits every send and collects every receive.
class UringLoop final : public KernelLoop {
 public:
  explicit UringLoop(int index) : KernelLoop(index) {}
  ~UringLoop() override {
    if (open_) io_uring_queue_exit(&uring_);
  }

  // Returns 0 or a negative error number. The flags need Linux 6.1, which has all else used here.
  int start() {
    io_uring_params params{};
    params.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                   IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE;
    params.cq_entries = 4096;
    if (const int result = io_uring_queue_init_params(1024, &uring_, &params)) return result;
    open_ = true;
    if ((params.features & kHasNoIowait) != 0) wait_flags_ |= kNoIowait;
    if (io_uring_register_ring_fd(&uring_) == 1) wait_flags_ |= IORING_ENTER_REGISTERED_RING;
    if (const int result = chatty_.open(uring_)) return result;
    if (const int result = bulk_.open(uring_)) return result;
    arm_doorbell();
    return 0;
  }

  void watch(int fd, Task ready) override {
    const std::uint64_t key = ++last_watch_ << kTagBits;
    watches_[key] = {fd, std::move(ready)};
    io_uring_sqe* sqe = next_sqe();
    io_uring_prep_poll_add(sqe, fd, POLLIN);
    sqe->user_data = key | kWatch;
  }

  void unwatch(int fd) override {
    std::erase_if(watches_, [&](const auto& entry) {
      if (entry.second.fd == fd) cancel(entry.first | kWatch);
      return entry.second.fd == fd;
    });
    // A waiting request keeps the socket open.
    io_uring_submit_and_get_events(&uring_);
  }

 private:
  // The low bits of a request's user data; the rest is a stream's address or a watch's number.
  enum Tag : std::uint64_t { kIgnore, kDoorbell, kWatch, kSend, kReceiveChatty, kReceiveBulk };
  static constexpr int kTagBits = 3;
  static constexpr std::uint64_t kTagMask = (1 << kTagBits) - 1;

  // From Linux 6.15. Without the flag, a worker that waits for its sockets shows as waiting for a
  // disk in top and vmstat.
  static constexpr unsigned kHasNoIowait = 1U << 17;
  static constexpr unsigned kNoIowait = 1U << 7;

  static constexpr std::size_t kSmallSend = 4 << 10;
  // A small send that finds the socket full is tried again at the next event, or after this long.
  static constexpr Duration kShortSendNoticed = std::chrono::milliseconds(20);

  struct Watch {
    int fd;
    Task ready;
  };

  static std::uint64_t key(Stream& stream, Tag tag) {
    return reinterpret_cast<std::uint64_t>(&stream) | tag;
  }

  io_uring_sqe* next_sqe() {
    io_uring_sqe* sqe = nullptr;
    while ((sqe = io_uring_get_sqe(&uring_)) == nullptr) {
      io_uring_submit(&uring_);
      completing_at_once_ = 0;
    }
    return sqe;
  }

  void cancel(std::uint64_t user_data) {
    io_uring_sqe* sqe = next_sqe();
    io_uring_prep_cancel64(sqe, user_data, 0);
    sqe->user_data = kIgnore;
  }

  // A multishot poll completes at every write to the counter, which therefore needs no reading.
  void arm_doorbell() {
    io_uring_sqe* sqe = next_sqe();
    io_uring_prep_poll_multishot(sqe, doorbell(), POLLIN);
    sqe->user_data = kDoorbell;
  }

  void add(Stream& /*stream*/) override {}
  void remove(Stream& /*stream*/) override {}

  bool service(Stream& stream) override {
    const bool abandoning = stream.phase_ == Stream::Phase::Abandoning;
    if (!stream.send_blocked_) {
      if (stream.stage()) start_send(stream, abandoning);
    } else if ((abandoning || stream.frozen_) && !std::exchange(stream.send_cancelled_, true)) {
      cancel(key(stream, kSend));
    }

    steer_receive(stream);
    return !stream.send_blocked_ && stream.receive_ == Stream::Receive::None;
  }

  // A small send is made not to wait, so that it completes while being submitted, and `poll` can
  // sleep past its completion instead of returning just for it.
  void start_send(Stream& stream, bool last_try) {
    const bool at_once = stream.sending_.size() <= kSmallSend && !stream.send_fell_short_ &&
                         stream.phase_ == Stream::Phase::Attached;
    if (at_once) ++completing_at_once_;
    io_uring_sqe* sqe = next_sqe();
    io_uring_prep_send(sqe, stream.fd(), stream.sending_.data(), stream.sending_.size(),
                       MSG_NOSIGNAL | (at_once || last_try ? MSG_DONTWAIT : 0));
    sqe->user_data = key(stream, kSend);
    stream.send_blocked_ = true;
  }

  void steer_receive(Stream& stream) {
    switch (stream.receive_) {
      case Stream::Receive::None:
        if (stream.wants_bytes()) start_receive(stream);
        return;
      case Stream::Receive::Single:
        // A lone read is bounded, so a pause can let it be.
        if (stream.phase_ == Stream::Phase::Attached) return;
        return stop_receive(stream, kReceiveBulk);
      case Stream::Receive::Multishot:
        if (stream.wants_bytes() && stream.pace_ == Stream::Pace::Chatty) return;
        // A multishot request overshoots a pause by up to the whole ring: allow that only once.
        stream.pace_ = Stream::Pace::Bulk;
        return stop_receive(stream, kReceiveChatty);
      case Stream::Receive::Cancelling: return;
    }
  }

  void start_receive(Stream& stream) {
    const bool chatty = stream.pace_ == Stream::Pace::Chatty;
    io_uring_sqe* sqe = next_sqe();
    io_uring_prep_recv(sqe, stream.fd(), nullptr, 0, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = (chatty ? chatty_ : bulk_).group();
    sqe->user_data = key(stream, chatty ? kReceiveChatty : kReceiveBulk);
    if (chatty) {
      sqe->ioprio |= IORING_RECV_MULTISHOT;
    } else if (!stream.more_to_read_) {
      sqe->ioprio |= IORING_RECVSEND_POLL_FIRST;
    }
    stream.receive_ = chatty ? Stream::Receive::Multishot : Stream::Receive::Single;
  }

  void stop_receive(Stream& stream, Tag tag) {
    cancel(key(stream, tag));
    stream.receive_ = Stream::Receive::Cancelling;
  }

  // By hand, because liburing 2.3 cannot pass kNoIowait.
  void submit_and_wait(unsigned completions, Duration timeout) {
    io_uring_sq& queue = uring_.sq;
    queue.sqe_head = queue.sqe_tail;
    io_uring_smp_store_release(queue.ktail, queue.sqe_tail);
    const __kernel_timespec limit{.tv_sec = timeout.count() / 1'000'000,
                                  .tv_nsec = timeout.count() % 1'000'000 * 1000};
    io_uring_getevents_arg argument{.ts = reinterpret_cast<std::uint64_t>(&limit)};
    syscall(SYS_io_uring_enter, uring_.enter_ring_fd, io_uring_sq_ready(&uring_), completions,
            wait_flags_, &argument, sizeof argument);
  }

  void poll(Duration timeout) override {
    const unsigned sends = std::exchange(completing_at_once_, 0);
    if (sends > 0) timeout = std::min(timeout, kShortSendNoticed);
    const bool waits = timeout > Duration::zero() && io_uring_cq_ready(&uring_) == 0;
    const bool trickle = gathering().take_trickle();
    const unsigned goal = trickle ? 64 : waits ? gathering().next_goal() : 1;
    if (goal > 1) timeout = std::min(timeout, trickle ? kTrickleWait : kLongestGathering);
    if (!waits) {
      io_uring_submit_and_get_events(&uring_);
    } else {
      submit_and_wait(sends + goal, timeout);
    }
    // The kernel counts here only the completions that it had no memory to keep. Nothing says
    // whose they were, so a socket, or the doorbell, would wait for ever.
    if (IO_URING_READ_ONCE(*uring_.cq.koverflow) != 0) {
      throw std::system_error(ENOMEM, std::generic_category(), "io_uring lost a completion");
    }
    gathering().count(static_cast<int>(io_uring_cq_ready(&uring_) - sends));
    begin_pass(Clock::now());
    for (unsigned left = io_uring_cq_ready(&uring_); left > 0; --left) {
      const io_uring_cqe& next = uring_.cq.cqes[*uring_.cq.khead & uring_.cq.ring_mask];
      const std::uint64_t user_data = next.user_data;
      const int result = next.res;
      const unsigned flags = next.flags;
      io_uring_cq_advance(&uring_, 1);
      complete(user_data, result, flags);
    }
  }

  void complete(std::uint64_t user_data, int result, unsigned flags) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel carries the address as a number.
    auto* stream = reinterpret_cast<Stream*>(user_data & ~kTagMask);
    switch (user_data & kTagMask) {
      case kSend: complete_send(*stream, result); break;
      case kReceiveChatty: complete_receive(*stream, chatty_, result, flags); break;
      case kReceiveBulk: complete_receive(*stream, bulk_, result, flags); break;
      case kDoorbell:
        note_mail();
        if ((flags & IORING_CQE_F_MORE) == 0) arm_doorbell();
        break;
      case kWatch:
        if (auto watch = watches_.extract(user_data & ~kTagMask)) watch.mapped().ready();
        break;
      default: break;
    }
  }

  void complete_send(Stream& stream, int result) {
    stream.send_blocked_ = false;
    if (result == -EAGAIN && stream.phase_ != Stream::Phase::Abandoning) result = 0;
    stream.send_fell_short_ = std::cmp_not_equal(result, stream.sending_.size());
    if (stream.phase_ != Stream::Phase::Attached || std::cmp_not_equal(result, stream.backlog())) {
      schedule(stream);
    }
    // A send that was taken back by `freeze` stays with the socket.
    if (stream.phase_ != Stream::Phase::Abandoning &&
        std::exchange(stream.send_cancelled_, false) && result == -ECANCELED) {
      return;
    }
    if (result >= 0) {
      stream.sent(result);
      return;
    }
    // The peer's last words may still be unread: let the next read report the end.
    stream.sending_.clear();
    stream.out_.clear();
    if (!stream.reading_) stream.fail(-result);
  }

  void complete_receive(Stream& stream, BufferRing& ring, int result, unsigned flags) {
    const unsigned id = flags >> IORING_CQE_BUFFER_SHIFT;
    if ((flags & IORING_CQE_F_MORE) == 0) {
      stream.receive_ = Stream::Receive::None;
      stream.more_to_read_ = std::cmp_equal(result, ring.size()) || result == -ENOBUFS;
      schedule(stream);
    }
    if (result == -ENOBUFS) ring.offer_another();
    if (result > 0) {
      stream.receive({ring.data(id), static_cast<std::size_t>(result)});
    } else if (result != -ENOBUFS && result != -ECANCELED && result != -EINTR) {
      stream.fail(-result);
    }
    if ((flags & IORING_CQE_F_BUFFER) != 0) ring.give_back(id);
  }

  BufferRing chatty_{0, 1024, kChattyRead};
  BufferRing bulk_{1, 32, kBulkRead};
  io_uring uring_{};
  bool open_ = false;
  unsigned wait_flags_ = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
  unsigned completing_at_once_ = 0;
  std::map<std::uint64_t, Watch> watches_;
  std::uint64_t last_watch_ = 0;
};

KernelLoop::Made KernelLoop::make_io_uring(int index) {
  auto loop = std::make_unique<UringLoop>(index);
  if (const int result = loop->start()) {
    return std::unexpected(std::generic_category().message(-result));
  }
  return loop;
}

}  // namespace cistern
