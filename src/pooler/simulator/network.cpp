#include "pooler/simulator/network.h"

#include <algorithm>

namespace cistern::simulator {
namespace {

constexpr int kFirstDescriptor = 1 << 30;
constexpr std::size_t kReceiveBuffer = 4000;

}  // namespace

void Descriptor::on_data(std::string_view bytes) {
  received_.append(bytes);
  set_reading(received_.size() < kReceiveBuffer);
  on_drained();
}

std::string Descriptor::read() {
  std::string bytes(received_.view());
  received_.clear();
  set_reading(true);
  return bytes;
}

std::size_t Descriptor::write(std::string_view bytes) {
  if (closed() || peer_closed()) return bytes.size();
  if (congested()) return 0;
  if (on_write) on_write();
  const std::size_t taken =
      world_.one_in(20) ? world_.between(1, static_cast<int>(bytes.size())) : bytes.size();
  out().append(bytes.substr(0, taken));
  flush();
  return taken;
}

Fd Network::connect(Socket& peer) {
  descriptors_.emplace_back(world_, "the pooler, from " + peer.name() + ",").connect(peer);
  return Fd(kFirstDescriptor + static_cast<int>(descriptors_.size()) - 1);
}

Descriptor& Network::at(int fd) {
  require(fd >= kFirstDescriptor, "a connection without a socket was used");
  Descriptor& descriptor = descriptors_.at(fd - kFirstDescriptor);
  require(!descriptor.released, "a closed socket was used");
  return descriptor;
}

void Network::close(Fd fd) {
  Descriptor& descriptor = at(fd.release());
  require(!descriptor.on_event, "a socket was closed while a loop had it");
  descriptor.released = true;
  descriptor.close();
}

int Network::count_open() const {
  return static_cast<int>(std::ranges::count(descriptors_, false, &Descriptor::released));
}

}  // namespace cistern::simulator
