#pragma once

#include <span>
#include <vector>

#include "pooler/config/settings.h"
#include "pooler/io/fd.h"
#include "pooler/upgrade/handover.h"
#include "pooler/wire/time.h"

namespace cistern {

// The blocking connection between the old process and the new one.
class UpgradeChannel {
 public:
  // In the order of their use. Either side may say Refusal instead, with the reason.
  enum class Word : char {
    Hello = 'H',    // new: the highest version that it reads, in decimal
    Sockets = 'D',  // old: carries descriptors
    State = 'S',    // old: an Envelope
    Ready = 'R',    // new: it has restored everything, and touched no socket
    Go = 'G',       // old: the sockets are the new process's
    Refusal = 'E',
  };

  // A call fails when the other side does nothing for as long as `patience`.
  UpgradeChannel(Fd socket, Duration patience);

  Handover::Result<> say(Word word, std::string_view body = {});
  Handover::Result<> send_sockets(std::span<const int> sockets);
  // The body of the next message, which must be `word`. Descriptors on the way go to `sockets`.
  Handover::Result<std::string> hear(Word word);
  // The same, for as long as the other process lives.
  Handover::Result<std::string> await(Word word);
  void await_close();

  std::vector<Fd> sockets;

 private:
  Handover::Result<> write(std::string_view bytes, std::span<const int> attached = {});
  Handover::Result<std::string> read(std::size_t size);

  Fd socket_;
};

// The door is the socket on which a process waits for its successor. It has an abstract name, made
// from where clients reach the pooler, and is handed over like the rest.
Handover::Result<Fd> open_door(const Settings& settings);

// Connects to the running process. Gives an empty Fd if there is none.
Handover::Result<Fd> knock(const Settings& settings);

}  // namespace cistern
