#pragma once

#include "pooler/backend/supervision.h"
#include "pooler/routing/directory.h"
#include "pooler/session/conversation.h"

namespace cistern {

class CancelRouter;

// Does what one client's SQL means for other clients and pools. Thread-safe.
class SqlEvents {
 public:
  SqlEvents(Directory& directory, Supervision& supervision, CancelRouter& cancels)
      : directory_(directory), supervision_(supervision), cancels_(cancels) {}

  void act_on(const Event& event, const RoutePtr& route, const Config& config);

 private:
  void outdate_namesakes(const Route& route, const Config& config);

  Directory& directory_;
  Supervision& supervision_;
  CancelRouter& cancels_;
};

}  // namespace cistern
