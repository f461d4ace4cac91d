#pragma once

#include "pooler/proxy/proxy.h"

namespace cistern {

// While this exists, every worker stands between two passes of its loop with its streams held, and
// the control thread may use all that is theirs.
class Standstill {
 public:
  explicit Standstill(Proxy& proxy);
  Standstill(const Standstill&) = delete;
  ~Standstill();

  // Whether nothing is in the kernel for an open connection, and nothing in a mailbox.
  bool complete() const;

  // The workers never return to their loops. Each thread runs `task` with its worker's index.
  void divert(std::function<void(int)> task);

 private:
  struct Meeting;

  Proxy& proxy_;
  std::shared_ptr<Meeting> meeting_;
};

}  // namespace cistern
