#include "pooler/routing/standby_transaction.h"

#include "pooler/session/opening.h"

namespace cistern {

void StandbyTransaction::note(const BatchFacts& batch, char status) {
  if (status == 'I') return clear();
  if (!is_open()) {
    opening_ = "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY";
    has_read_ = false;
  }
  // A transaction that had failed already has refused them, unless they have mended it.
  if (!failed_ || status != 'E' || batch.begins) opening_ += batch.controls;
  // After its first query, a transaction may no longer change its modes.
  if (batch.takes_snapshot && status == 'T' && !std::exchange(has_read_, true))
    opening_ += "\n;SELECT WHERE false";
  failed_ = status == 'E';
}

void StandbyTransaction::hand_to(ClientSession& client) {
  if (!is_open()) return;
  if (failed_) opening_.append("\n").append(Opening::kFailure);
  client.change_rare().opening = std::exchange(opening_, {});
}

}  // namespace cistern
