#pragma once

#include "pooler/engine/steering.h"
#include "pooler/runtime/acceptor.h"

namespace cistern {

// Takes a shutdown that waits for clients through the stages that drain_delay and drain_timeout
// set. It belongs to the control thread.
class Drain {
 public:
  Drain(Loop& loop, const ConfigPtr& config, Steering& steering, const Workers& workers,
        Acceptor& acceptor)
      : loop_(loop), config_(config), steering_(steering), workers_(workers), acceptor_(acceptor) {}

  void begin();
  bool begun() const { return stage_ != Stage::NotBegun; }
  // Another kind of shutdown has been ordered.
  void cut_short();
  // Call it often.
  void tick();

 private:
  enum class Stage : std::uint8_t { NotBegun, StillAccepting, Waiting, Dismissing, Over };

  // A length of 0 is unlimited.
  void enter(Stage stage, Duration length);
  void wait_for_clients();

  Loop& loop_;
  const ConfigPtr& config_;
  Steering& steering_;
  const Workers& workers_;
  Acceptor& acceptor_;
  Stage stage_ = Stage::NotBegun;
  Time stage_ends_ = kNever;
  Duration half_timeout_{};
};

}  // namespace cistern
