#pragma once

#include "pooler/config/keywords.h"

namespace cistern::simulator {

// Clients that read as fast as they are answered, from a server with so many cores, in a world with
// no faults. It shows what the pooler's choices do on machines that the tests do not have.
struct ReadLoad {
  int clients = 0;
  int cores = 0;
  Duration read_cost{};
  Tristate shared_pipelines{};

  // In simulated time, once the pooler has settled.
  double reads_a_second() const;
};

}  // namespace cistern::simulator
