#pragma once

#include <deque>

#include "common/posix/fd.h"
#include "pooler/simulator/socket.h"

namespace cistern::simulator {

// The pooler's end of a connection, as a kernel keeps it: bytes wait here until they are read.
class Descriptor final : public Socket {
 public:
  using Socket::Socket;

  bool readable() const { return !received_.empty() || closed(); }
  // Some of what has arrived; nothing means the end. Needs `readable`.
  std::string read();
  // Returns how much it took. What goes to a closed connection is lost.
  std::size_t write(std::string_view bytes);

  // While a loop has it: called when a read or write may have become possible.
  std::function<void()> on_event;
  // Called before each write.
  std::function<void()> on_write;
  bool released = false;  // the pooler has closed it

 private:
  void on_data(std::string_view bytes) override;
  void on_closed() override { on_drained(); }
  void on_drained() override {
    if (on_event) on_event();
  }

  Buffer received_;
};

// The descriptors of all simulated processes. Their numbers are beyond any real one's.
class Network {
 public:
  explicit Network(World& world) : world_(world) {}

  Fd connect(Socket& peer);
  Descriptor& at(int fd);
  void close(Fd fd);
  int count_open() const;

 private:
  World& world_;
  std::deque<Descriptor> descriptors_;
};

}  // namespace cistern::simulator
