#pragma once

#include <condition_variable>
#include <deque>

#include "pooler/base/lifetime.h"
#include "pooler/runtime/tls_relay.h"
#include "pooler/upgrade/link.h"

namespace cistern {

// A HandoverLink over a Unix socket, with a thread for each direction.
class SocketLink final : public HandoverLink {
 public:
  // `socket` must be blocking.
  SocketLink(Fd socket, Loop& control, TlsRelays& relays)
      : socket_(std::move(socket)), control_(control), relays_(relays) {}
  // Gives what is unsent a moment to leave.
  ~SocketLink() override;

  void start(Receiver& receiver) override;
  void send(std::string frame, std::vector<Fd> sockets) override;
  void end_output() override;
  Fd prepare(LooseSocket& socket, bool is_server) override;
  bool has_descriptors(std::size_t count) override;

 private:
  struct Frame {
    std::string bytes;
    std::vector<Fd> sockets;
  };

  void write_frames();
  bool write(const Frame& frame);
  std::expected<Frame, std::string> read_frame();
  std::expected<std::string, std::string> read(std::size_t size, std::vector<Fd>& sockets);

  const Fd socket_;
  Loop& control_;
  TlsRelays& relays_;
  Lifetime lifetime_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Frame> unsent_;
  bool ending_ = false;
  bool written_ = false;
  bool read_ = false;
};

}  // namespace cistern
