#pragma once

#include "pooler/engine/pooler.h"
#include "pooler/runtime/acceptor.h"

namespace cistern {

// Takes a shutdown that waits for clients through the stages that drain_delay and drain_timeout
// set. It belongs to the control thread.
class Drain {
 public:
  Drain(Pooler& pooler, Acceptor& acceptor) : pooler_(pooler), acceptor_(acceptor) {}

  void begin();
  bool begun() const { return stage_ != Stage::NotBegun; }
  // Another kind of shutdown has been ordered.
  void abandon() { enter(Stage::Over, {}); }
  // Call it often.
  void tick();

 private:
  enum class Stage : std::uint8_t { NotBegun, StillAccepting, Waiting, Dismissing, Over };

  // A length of 0 is unlimited.
  void enter(Stage stage, Duration length);
  void wait_for_clients();

  Pooler& pooler_;
  Acceptor& acceptor_;
  Stage stage_ = Stage::NotBegun;
  Time stage_ends_ = kNever;
  Duration half_timeout_{};
};

}  // namespace cistern
