#include "pooler/simulator/simulated_loop.h"

namespace cistern {

using namespace std::chrono_literals;

void SimulatedLoop::run_now(const std::function<void()>& task) {
  set_current(this);
  begin_pass(world_.now());
  task();
  set_current(nullptr);
  const Time due = next_due();
  due <= world_.now() ? run_soon() : run_at(due);
}

// Now and then a thread loses its CPU for a while.
void SimulatedLoop::run_soon() {
  if (next_pass_ <= world_.now() + world_.pace.thread_lag) return;
  const Duration longest = world_.one_in(40) ? 2ms : world_.pace.thread_lag;
  run_at(world_.now() + Duration(world_.between(0, static_cast<int>(longest.count()))));
}

void SimulatedLoop::run_at(Time when) {
  if (when >= next_pass_) return;
  next_pass_ = when;
  world_.after(std::chrono::ceil<Duration>(when - world_.now()), [this, when] {
    if (next_pass_ != when) return;
    next_pass_ = kNever;
    run_now([this] { run_once(world_.now()); });
  });
}

void SimulatedLoop::wake() {
  woken_ = true;
  run_soon();
}

void SimulatedLoop::add(Stream& stream) {
  simulator::Descriptor& descriptor = network_.at(stream.fd());
  simulator::require(!descriptor.on_event, "two loops have one socket");
  descriptor.on_event = [this] { run_soon(); };
  streams_.push_back(&stream);
}

void SimulatedLoop::remove(Stream& stream) {
  network_.at(stream.fd()).on_event = nullptr;
  std::erase(streams_, &stream);
}

bool SimulatedLoop::service(Stream& stream) {
  simulator::Descriptor& descriptor = network_.at(stream.fd());
  if (stream.stage()) stream.sent(descriptor.write(stream.sending_.view()));
  if (keeps_reads_ && stream.wants_bytes()) stream.receive_ = Stream::Receive::Single;
  const bool attached = stream.phase_ == Stream::Phase::Attached;
  if (!attached && stream.receive_ != Stream::Receive::None)
    stream.receive_ = Stream::Receive::Cancelling;
  const bool gives_up = stream.frozen_ || stream.phase_ == Stream::Phase::Abandoning;
  return stream.receive_ == Stream::Receive::None && (stream.backlog() == 0 || gives_up);
}

void SimulatedLoop::poll(Duration /*timeout*/) {
  if (std::exchange(woken_, false)) note_mail();
  // Streams that are added meanwhile wait for the next pass.
  const int count = static_cast<int>(streams_.size());
  const int first = count > 1 ? world_.between(0, count - 1) : 0;
  for (int i = 0; i < count; ++i) {
    Stream& stream = *streams_[(first + i) % count];
    const simulator::Descriptor& descriptor = network_.at(stream.fd());
    if (stream.backlog() > 0 && (!descriptor.congested() || descriptor.closed())) schedule(stream);
    receive(stream);
  }
}

void SimulatedLoop::receive(Stream& stream) {
  simulator::Descriptor& descriptor = network_.at(stream.fd());
  const bool reads =
      descriptor.readable() && (stream.wants_bytes() || stream.receive_ != Stream::Receive::None);
  if (!reads && stream.receive_ != Stream::Receive::Cancelling) return;
  stream.receive_ = Stream::Receive::None;
  schedule(stream);
  if (!reads) return;
  const std::string bytes = descriptor.read();
  bytes.empty() ? stream.fail(0) : stream.receive(bytes);
}

}  // namespace cistern
