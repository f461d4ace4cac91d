#pragma once

#include <optional>

#include "pooler/catalog/knowledge.h"
#include "pooler/routing/read_counts.h"
#include "pooler/session/session.h"

namespace cistern {

// What one whole batch of a client's requests would do, by its SQL and the catalog.
struct BatchFacts {
  // `first_scan`, if given, has the effects of the SQL in its first message. `in_transaction` says
  // that it continues a read-only one.
  static BatchFacts of(std::string_view requests, const ClientSession& client,
                       const Knowledge& catalog, const SqlEffects* first_scan, bool in_transaction);

  // Why no standby may have it, if none may.
  std::optional<WriterReason> obstacle;
  // It can tell which host it runs on. Only the client's own choice then takes it to a standby.
  bool host_bound = false;
  // Running it twice does no more than running it once.
  bool repeatable = true;
  bool runs_code = false;  // of the database's own

  bool reads = false;
  bool takes_snapshot = false;  // in a read-only transaction, which an empty query does not
  bool begins = false;          // with its first statement
  bool may_end = false;         // any transaction
  // Its statements that would have to run again for its transaction to go on elsewhere, each after
  // a semicolon.
  std::string controls;

  // By a comment.
  std::optional<ReadRoute> route;
  std::optional<ReadConsistency> consistency;
};

}  // namespace cistern
