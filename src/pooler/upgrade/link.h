#pragma once

#include <string>
#include <vector>

#include "pooler/io/stream.h"

namespace cistern {

// Raise this with any change to handover.proto that an earlier release could not follow. A process
// takes over only from its own version.
constexpr unsigned kHandoverVersion = 2;

// The connection between the two processes of a live upgrade, as the control thread uses it.
class HandoverLink {
 public:
  class Receiver {
   public:
    virtual void on_frame(std::string_view frame, std::vector<Fd> sockets) = 0;
    // Comes last, unless the link is destroyed first.
    virtual void on_link_ended(std::string_view reason) = 0;

   protected:
    ~Receiver() = default;
  };

  virtual ~HandoverLink() = default;
  // Comes first.
  virtual void start(Receiver& receiver) = 0;
  // Never waits. Frames arrive in order.
  virtual void send(std::string frame, std::vector<Fd> sockets) = 0;
  // The other side finds the end after all that has been sent.
  virtual void end_output() = 0;

  // The descriptor through which the other process is to reach the socket's peer. That is the
  // socket itself, unless it has a cipher: this then takes that, and the bytes that are already
  // sealed.
  virtual Fd prepare(LooseSocket& socket, bool is_server) = 0;
  // Whether this process could open so many more.
  virtual bool has_descriptors(std::size_t count) = 0;
};

struct ListeningSocket {
  enum class Role : std::uint8_t { Clients, ClientsOwningFile, Upgrades };
  Fd fd;
  Role role;
};

}  // namespace cistern
