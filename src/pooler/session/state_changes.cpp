#include "pooler/session/state_changes.h"

namespace cistern {

using namespace effect;

void StateChanges::begin_link() {
  flags = 0;
  committed = false;
  placement.end_transaction();
  keeper.begin_link();
  hidden_tables.begin_link();
  settings.begin_link();
  sequences.begin_link();
  temp_tables.begin_link();
  channels.begin_link();
  libraries.begin_link();
}

void StateChanges::note(const SqlEffects& request, std::string_view sql) {
  ServerSession& server = talk_.server;
  flags |= request.flags;
  server.ran |= request.flags & ~kReachesForeign;
  if (request.has(kReachesForeign | kDynamicSql)) leftovers.note_foreign_sessions(request);
  server.has_plans |= request.has(kRunsFunction);
  placement.note(request);
  if (request.has(kMovesNames)) sequences.note_moved_names();
  keeper.note(request, sql);
  talk_.dialect_in_doubt |= request.has(kAffectsLexing);
  if (request.has(kAffectsParsing)) talk_.parse_epoch = ++server.statements.clock;
  if (request.has(kAffectsPlans) && talk_.parse_epoch == 0) {
    talk_.parse_epoch = ~talk_.client->id;  // the same next time, so that its copies serve again
  }
  // DISCARD ALL does not remove a library, a seed, or an extension's own state.
  if (request.has(kLasting)) server.tainted = true;
  server.has_link |= request.has(kLinks);
  if (request.has(kLinks) && !leftovers.can_find_links()) {
    flags &= ~kLinks;
    note_hidden_links(sql);
  }
  for (const SqlEffects::Reset& reset : request.resets) {
    server.tainted |= reset.name.empty() && !server.baseline.resettable;
  }
  if (request.has(kMayUnpin)) flags |= keeper.flags_to_recheck();
  if (request.has(kRunsCode) && server.baseline.has_empty_tables()) flags |= kTempObjects;
  if (request.has(kReadsOldSequence)) server.pool->knowledge.note_sequence_reader();
  libraries.note(request);
  settings.note(request);
  temp_tables.note(request);
  note_definitions(request, *talk_.client, server);
}

void StateChanges::note_hidden_links(std::string_view sql) {
  note({.flags = kPrivateState, .culprits = {{kPrivateState, "dblink_connect"}}}, sql);
}

}  // namespace cistern
