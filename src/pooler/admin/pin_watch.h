#pragma once

#include "pooler/engine/survey.h"

namespace cistern {

// Warns when pins hold most of a pool. It belongs to the control thread.
class PinWatch {
 public:
  PinWatch(Directory& directory, const Supervisor& supervisor, Surveyor& surveyor)
      : directory_(directory), supervisor_(supervisor), surveyor_(surveyor) {}

  // Call it often.
  void tick(Time now);

 private:
  Directory& directory_;
  const Supervisor& supervisor_;
  Surveyor& surveyor_;
  Time due_at_;
};

}  // namespace cistern
