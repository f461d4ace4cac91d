#pragma once

#include <list>

#include "pooler/io/loop.h"

namespace cistern {

// OpenSSL cannot move a connection to another process. So the old process keeps each TLS socket,
// and passes the plain bytes to and from the new one through a socket pair.
//
// Fill it on one thread, and then run it on one.
class TlsRelay {
 public:
  enum class Peer : std::uint8_t { Client, Server };

  // `loop` must be one that any thread may run.
  explicit TlsRelay(std::unique_ptr<Loop> loop);
  ~TlsRelay();

  // Takes the socket, cipher and staged bytes of `secured`, which must be still.
  void add(Stream& secured, Peer peer, Fd plain);

  // Returns when the last connection has closed.
  void run();

 private:
  class End;
  class Tunnel;

  std::unique_ptr<Loop> loop_;
  std::list<Tunnel> tunnels_;
  std::vector<Tunnel*> ending_;
};

}  // namespace cistern
