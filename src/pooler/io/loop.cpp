#include "pooler/io/loop.h"

#include <algorithm>

namespace cistern {

void Alarm::clear_alarm() {
  if (std::exchange(set_for_, kNever) != kNever) loop_->alarms_.erase(place_);
}

void Alarm::move_to(Loop& loop, Time when) {
  DCHECK(loop.is_current());
  clear_alarm();
  set_for_ = when;
  loop_ = &loop;
  place_ = loop.alarms_.emplace(when, this);
}

void Loop::run_once(Time deadline) {
  constexpr Duration kLongestWait = std::chrono::seconds(60);
  DCHECK(is_current());
  ++counts_.passes;
  service_scheduled();
  poll(std::min(elapsed(now_, std::min(deadline, next_due())), kLongestWait));
  if (std::exchange(has_mail_, false)) run_mail();
  run_alarms();
  hurried_ = false;
  for (Task& task : pass_tasks_) task();
}

Time Loop::next_due() const {
  if (hurried_ || !scheduled_.empty()) return now_;
  return alarms_.empty() ? kNever : alarms_.begin()->first;
}

void Loop::post(Task task) {
  bool first = false;
  {
    const std::lock_guard lock(mailbox_mutex_);
    first = mailbox_.empty();
    mailbox_.push_back(std::move(task));
  }
  if (first) wake();
}

void Loop::run_alarms() {
  while (!alarms_.empty() && alarms_.begin()->first <= now_) {
    Alarm& alarm = *alarms_.begin()->second;
    alarm.clear_alarm();
    alarm.on_alarm();
  }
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
