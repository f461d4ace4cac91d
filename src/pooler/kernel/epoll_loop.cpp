#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <map>
#include <system_error>
#include <thread>

#include "pooler/kernel/kernel_loop.h"

namespace cistern {

// Edge-triggered, so that a socket is registered once and pausing it costs no system call. Events
// name descriptors, not streams: a stream that has left is simply not found.
class EpollLoop final : public KernelLoop {
 public:
  explicit EpollLoop(int index) : KernelLoop(index), epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

  bool start() { return control(EPOLL_CTL_ADD, doorbell(), EPOLLIN | EPOLLET); }

  void watch(int fd, Task ready) override {
    watches_[fd] = std::move(ready);
    if (!control(EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLONESHOT)) {
      control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLONESHOT);
    }
  }

  void unwatch(int fd) override {
    watches_.erase(fd);
    control(EPOLL_CTL_DEL, fd, 0);
  }

 private:
  bool control(int operation, int fd, std::uint32_t events) {
    epoll_event event{.events = events, .data = {.fd = fd}};
    return epoll_ctl(epoll_.get(), operation, fd, &event) == 0;
  }

  void add(Stream& stream) override {
    const std::size_t fd = stream.fd();
    if (fd >= streams_.size()) streams_.resize(2 * fd + 1);
    streams_[fd] = &stream;
    // A server usually returns to the worker that had it last, so it stays registered while idle.
    if (stream.registered_epoll_ == epoll_.get()) return;
    if (stream.registered_epoll_ >= 0) {
      epoll_ctl(stream.registered_epoll_, EPOLL_CTL_DEL, stream.fd(), nullptr);
    }
    stream.registered_epoll_ = epoll_.get();
    if (!control(EPOLL_CTL_ADD, stream.fd(), EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)) {
      // No event will come: make the first read find the socket closed.
      shutdown(stream.fd(), SHUT_RDWR);
      stream.hung_up_ = stream.more_to_read_ = true;
    }
  }

  void remove(Stream& stream) override { streams_[stream.fd()] = nullptr; }

  void poll(Duration timeout) override {
    // epoll cannot wait for several events, so this sleeps for about as long as they should take.
    const int goal = timeout > Duration::zero() ? gathering().next_goal() : 1;
    const Duration nap = std::min({timeout, event_gap_ * goal, kLongestGathering});
    if (gathering().take_trickle()) {
      std::this_thread::sleep_for(std::min(timeout, kTrickleWait));
    } else if (goal > 1) {
      std::this_thread::sleep_for(nap);
    }
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
    const int count = epoll_wait(epoll_.get(), events_.data(), events_.size(), milliseconds);
    gathering().count(goal > 1 ? 2 * count : count);  // a nap is a guess, so half is good enough
    if (goal > 1) event_gap_ = std::max((event_gap_ + nap / std::max(count, 1)) / 2, Duration(2));
    begin_pass(Clock::now());
    for (int i = 0; i < count; ++i) dispatch(events_[i].data.fd, events_[i].events);
  }

  void dispatch(int fd, std::uint32_t events) {
    if (Stream* stream = std::cmp_less(fd, streams_.size()) ? streams_[fd] : nullptr) {
      if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) stream->hung_up_ = true;
      if ((events & EPOLLIN) != 0 || stream->hung_up_) stream->more_to_read_ = true;
      if (std::exchange(stream->send_blocked_, false)) schedule(*stream);
      read(*stream);
    } else if (fd == doorbell()) {
      note_mail();
    } else if (auto watch = watches_.extract(fd)) {
      watch.mapped()();
    }
  }

  void read(Stream& stream) {
    if (!stream.more_to_read_ || !stream.wants_bytes()) return;
    const ssize_t count = recv(stream.fd(), scratch_.data(), scratch_.size(), 0);
    const int error = count < 0 ? errno : 0;
    // A short read empties the socket, but an end of file behind it raises no second edge.
    stream.more_to_read_ = std::cmp_equal(count, scratch_.size()) || (count > 0 && stream.hung_up_);
    if (stream.more_to_read_) schedule(stream);
    if (count > 0) {
      stream.receive({scratch_.data(), static_cast<std::size_t>(count)});
    } else if (error != EAGAIN) {
      stream.fail(error);
    }
  }

  bool service(Stream& stream) override {
    if (stream.frozen_) return true;
    write(stream);
    read(stream);
    if (stream.backlog() > 0 && !stream.send_blocked_) schedule(stream);
    return stream.backlog() == 0 || stream.phase_ == Stream::Phase::Abandoning;
  }

  void write(Stream& stream) {
    if (stream.send_blocked_ || !stream.stage()) return;
    const std::string_view bytes = stream.sending_.view();
    const ssize_t count = send(stream.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      stream.sent(count);
    } else if (errno == EAGAIN) {
      stream.send_blocked_ = true;
    } else {
      // The peer's last words may still be unread: let the read that follows report the end.
      const int error = errno;
      stream.sending_.clear();
      stream.out_.clear();
      stream.hung_up_ = stream.more_to_read_ = true;
      if (!stream.reading_) stream.fail(error);
    }
  }

  Fd epoll_;
  Duration event_gap_{10};  // between events, while gathering
  std::vector<Stream*> streams_;
  std::map<int, Task> watches_;
  std::array<epoll_event, 256> events_{};
  std::array<char, kBulkRead> scratch_{};
};

KernelLoop::Made KernelLoop::make_epoll(int index) {
  auto loop = std::make_unique<EpollLoop>(index);
  if (!loop->start()) return std::unexpected(std::generic_category().message(errno));
  return loop;
}

}  // namespace cistern
