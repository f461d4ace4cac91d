#include "pooler/session/leftovers.h"

namespace cistern {
namespace {

using namespace effect;

// Whether the request may look at its session, or go on to.
bool looks_at_session(const SqlEffects& request) {
  bool looks = request.flags != 0;
  request.mentions.for_each([&](Mentions::Use, std::string_view name) {
    looks |= name.starts_with("pg_") || name.starts_with("to_reg") || name == "current_schemas";
  });
  return looks;
}

}  // namespace

bool Leftovers::need_scrub(const SqlEffects& request, bool is_held) const {
  const ServerSession& server = talk_.server;
  const bool changed = catalog_changed();
  if (talk_.shared != nullptr) {
    return changed || (server.ran & (kRunsCode | kStatements | kAnyStatement)) != 0 ||
           (talk_.shared->isolated && server.reader != 0);
  }
  const bool changes_hands = server.last_client != talk_.client->id && server.last_client != 0;
  if (changes_hands && ((server.ran & kRunsCode) != 0 || changed)) return true;
  return !is_held && (changed ? has_others_reads() : would_meet_others_reads(request));
}

bool Leftovers::has_others_reads() const {
  const std::uint64_t reader = talk_.server.reader;
  return reader != 0 && reader != talk_.client->id && talk_.tracks;
}

// Even a plain table may have just gained a policy. Only plain reads follow one another unscrubbed.
bool Leftovers::would_meet_others_reads(const SqlEffects& request) const {
  return has_others_reads() && looks_at_session(request);
}

bool Leftovers::must_sweep_statements(const SqlEffects& request) const {
  if (!request.has(kRunsCode) || talk_.server.swept_for == talk_.client->id) return false;
  return talk_.server.has_plpgsql && talk_.client->id < ClientSession::kBystander &&
         (request.has(kDynamicSql | kListsStatements) ||
          std::ranges::count(request.facts, Fact::Kind::Executes, &Fact::kind) > 0);
}

bool Leftovers::can_find_links() const {
  const ServerSession& server = talk_.server;
  return server.has_plpgsql && !server.pool->lacks_catalog && !server.baseline.has_private_state;
}

// Code may have just been made to call dblink_connect, or do so by a name that is spelt out
// nowhere.
bool Leftovers::may_have_links() const {
  return (talk_.server.ran & (kRunsFunction | kDynamicSql)) != 0 && can_find_links() &&
         resolver_.knowledge().may_have_function("dblink_connect");
}

void Leftovers::note_reader() {
  std::uint64_t& reader = talk_.server.reader;
  reader = reader == 0 || reader == talk_.client->id ? talk_.client->id : ClientSession::kOwn;
}

void Leftovers::note_shared_reads() {
  if (talk_.shared->name_anything()) talk_.server.reader = ClientSession::kOwn;
  talk_.server.has_plans |= talk_.shared->isolated;
}

// Where a scrub cannot end them, only closing the server does.
void Leftovers::note_foreign_sessions(const SqlEffects& request) {
  ServerSession& server = talk_.server;
  if (!talk_.rules->closes_foreign_connections) return;
  if (server.version >= 14 && !server.pool->lacks_disconnect && !server.pool->lacks_catalog) {
    server.ran |= kReachesForeign;
  } else if (request.has(kReachesForeign)) {
    server.tainted |= resolver_.knowledge().may_have_function("postgres_fdw_handler");
  }
}

}  // namespace cistern
