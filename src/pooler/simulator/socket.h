#pragma once

#include "pooler/simulator/world.h"
#include "pooler/wire/buffer.h"

namespace cistern::simulator {

// One end of a connection. Bytes reach the other end in order, in pieces of any size, after random
// delays, and only while it reads. No callback is made from inside a call to the socket.
class Socket {
 public:
  Socket(World& world, std::string name);
  Socket(const Socket&) = delete;
  virtual ~Socket() = default;

  void connect(Socket& peer);

  // What is written stays here until it has been delivered.
  Buffer& out() { return out_; }
  void flush();
  bool congested() const { return out_.size() > kHighWater; }
  void set_reading(bool reading);
  Socket& peer() const { return *peer_; }
  bool peer_closed() const { return peer_->closed_; }

  // Stops reading, and ends the connection after what has been written.
  void close();
  // The same, but what has not been delivered is lost.
  void abort();
  bool closed() const { return closed_; }

  const std::string& name() const { return name_; }

 protected:
  virtual void on_data(std::string_view bytes) = 0;
  // The other end has closed, and so this one has.
  virtual void on_closed() = 0;
  virtual void on_drained() {}

  World& world_;

 private:
  static constexpr std::size_t kHighWater = 1500;

  bool can_deliver() const;
  void deliver();

  std::string name_;
  Socket* peer_ = nullptr;
  Buffer out_;
  int splits_one_in_;
  Duration latency_;
  bool reading_ = true;
  bool closed_ = false;
  bool in_flight_ = false;
};

}  // namespace cistern::simulator
