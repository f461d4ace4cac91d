#include "pooler/io/loop.h"

#include <sys/eventfd.h>

#include <algorithm>

namespace cistern {

Loop::Loop() : doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Loop::run_once(Time deadline) {
  ++counts_.passes;
  hurried_ = false;
  service_scheduled();
  constexpr Duration kLongestWait = std::chrono::seconds(60);
  const bool may_wait = scheduled_.empty() && !hurried_;
  poll(may_wait ? std::min(elapsed(now_, deadline), kLongestWait) : Duration::zero());
  if (std::exchange(has_mail_, false)) run_mail();
}

void Loop::post(Task task) {
  bool first = false;
  {
    const std::lock_guard lock(mailbox_mutex_);
    first = mailbox_.empty();
    mailbox_.push_back(std::move(task));
  }
  if (first) eventfd_write(doorbell_.get(), 1);
}

bool Loop::has_mail() {
  const std::lock_guard lock(mailbox_mutex_);
  return !mailbox_.empty();
}

void Loop::discard_mail() {
  std::vector<Task> discarded;
  const std::lock_guard lock(mailbox_mutex_);
  discarded.swap(mailbox_);
}

void Loop::run_mail() {
  {
    const std::lock_guard lock(mailbox_mutex_);
    running_.swap(mailbox_);
  }
  counts_.messages += running_.size();
  for (Task& task : running_) task();
  running_.clear();
}

void Loop::service_scheduled() {
  // Departures come first: unless a read must be taken back, a server is in its pool again before
  // its last client hears the reply, and whatever its next client sends leaves in this pass. The
  // list grows meanwhile.
  for (std::size_t i = 0; i < scheduled_.size(); ++i) {
    Stream* stream = scheduled_[i];
    if (stream->phase_ != Stream::Phase::Detaching || !stream->at_rest()) continue;
    scheduled_[i] = nullptr;
    stream->scheduled_ = false;
    let_go(*stream);
  }
  // Streams scheduled from here on wait for the next pass, so that none can starve the others.
  servicing_.swap(scheduled_);
  for (Stream* stream : servicing_) {
    if (stream == nullptr) continue;
    stream->scheduled_ = false;
    const bool quiet = service(*stream);
    if (quiet && !stream->scheduled_ && stream->phase_ != Stream::Phase::Attached) let_go(*stream);
  }
  servicing_.clear();
}

void Loop::let_go(Stream& stream) {
  remove(stream);
  stream.phase_ = Stream::Phase::Detached;
  stream.on_detached();
}

}  // namespace cistern
