#include "pooler/simulator/socket.h"

#include <algorithm>

namespace cistern::simulator {

Socket::Socket(World& world, std::string name)
    : world_(world),
      name_(std::move(name)),
      splits_one_in_(world.one_of({1, 2, 4, 16})),
      latency_(world.one_of({20, 300, world.pace.longest_latency})) {}

void Socket::connect(Socket& peer) {
  peer_ = &peer;
  peer.peer_ = this;
}

bool Socket::can_deliver() const {
  return peer_ != nullptr && !peer_->closed_ && peer_->reading_ && (!out_.empty() || closed_);
}

void Socket::flush() {
  if (!can_deliver() || std::exchange(in_flight_, true)) return;
  world_.within(latency_, [this] { deliver(); });
}

void Socket::set_reading(bool reading) {
  reading_ = reading;
  peer_->flush();
}

void Socket::close() {
  closed_ = true;
  flush();
}

void Socket::abort() {
  out_.clear();
  close();
}

void Socket::deliver() {
  in_flight_ = false;
  if (!can_deliver()) return;
  if (out_.empty()) {
    world_.note(peer_->name_, "finds its connection closed");
    peer_->closed_ = true;
    return peer_->on_closed();
  }
  const int waiting = static_cast<int>(out_.size());
  const int size = world_.one_in(splits_one_in_) ? world_.between(1, waiting) : waiting;
  // A copy of the exact size lets AddressSanitizer see a read past its end, or one that comes late.
  const std::vector<char> piece(out_.data(), out_.data() + size);
  const bool was_congested = congested();
  out_.consume(size);
  flush();
  world_.note_delivery(peer_->name_, {piece.data(), piece.size()});
  peer_->on_data({piece.data(), piece.size()});
  if (was_congested && !congested() && !closed_) on_drained();
}

}  // namespace cistern::simulator
