#include "pooler/backend/shared_session.h"

#include <algorithm>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

constexpr std::string_view kApplication = "application_name";
constexpr std::string_view kReadOnly = "default_transaction_read_only";
constexpr std::string_view kSeveralApplications = "cistern (shared reads)";

// Returning to the savepoint undoes settings, cursors and channels, and frees the locks on tables.
// The batch commits, so that the server does not count a failed transaction.
constexpr std::string_view kBegin = "BEGIN READ ONLY;SAVEPOINT _cistern";
constexpr std::string_view kUndo =
    "ROLLBACK TO _cistern;SELECT pg_catalog.pg_advisory_unlock_all()";
constexpr std::string_view kUndoAndCommit =
    "ROLLBACK TO _cistern;SELECT pg_catalog.pg_advisory_unlock_all();COMMIT";

// Sharing a read saves about what it costs the server to look at this many rows of its catalog.
constexpr std::size_t kRowsWorthARead = 200;

// All the code, or a relation's namesakes in other schemas.
std::size_t rows_to_check(const Catalog& catalog, ReadKind kind) {
  if (kind == ReadKind::Code) return CatalogVersions::rows_in(catalog.versions.code);
  return CatalogVersions::rows_in(catalog.versions.relations) / (catalog.relations + 10);
}

bool is_own(const Message& request) {
  const std::string_view sql = request.type == frontend::kQuery ? sql_of(request.body()) : "";
  return sql == kBegin || sql == kUndo || sql == kUndoAndCommit;
}

}  // namespace

void SharingTerms::assign(const ClientSession& client, ReadKind kind) {
  settings = client.settings;
  reported = *client.reported;
  isolates = kind == ReadKind::Code;
  if (isolates) return;
  settings.erase(kApplication);
  reported.erase(kApplication);
  if (kind != ReadKind::Constant) return;
  client.settings.for_each([this](std::string_view name, std::string_view) {
    if (is_custom_setting(name)) settings.erase(name);
  });
}

void SharedSession::open(const SharingTerms& terms, const Sharable& first,
                         const SessionRules& rules) {
  constexpr std::size_t kMostState = 64 << 10;
  terms_ = terms;
  session_.id = ClientSession::kOwn;
  session_.settings = first.client.settings;
  session_.reported = first.client.reported;
  session_.reported_at_login = first.client.reported_at_login;
  session_.awaits_sync = false;
  reads_.isolated = terms.isolates;
  fewest_members_ = 2;
  if (const Catalog* catalog = first.knowledge.whole.get()) {
    reads_.code_version = catalog->versions.code;
    fewest_members_ += rows_to_check(*catalog, first.kind) / kRowsWorthARead;
  }
  rules_.mode = PoolMode::Transaction;
  rules_.max_prepared_statements = std::max(rules.max_prepared_statements, 1);
  rules_.max_session_state = kMostState;
  rules_.max_packet_size = rules.max_packet_size;
}

void SharedSession::add(const Sharable& member) {
  const ShortRead& read = member.read;
  mixed_ |= member.client.settings != session_.settings;
  terms_.isolates ? add_own(requests_.empty() ? kBegin : kUndo) : add_names(member);
  read.statement != nullptr ? add_named(read) : requests_.append(read.bytes);
}

void SharedSession::add_names(const Sharable& member) {
  member.mentions.for_each([&](Mentions::Use use, std::string_view name) {
    const bool is_relation = use == Mentions::Use::Read ||
                             (use == Mentions::Use::Maybe && member.knowledge.has_relation(name));
    if (is_relation && std::ranges::count(reads_.relations, name) == 0)
      reads_.relations.emplace_back(name);
    if (use == Mentions::Use::Call && std::ranges::count(reads_.functions, name) == 0)
      reads_.functions.emplace_back(name);
  });
}

void SharedSession::add_named(const ShortRead& read) {
  const std::string_view name = name_for(*read.statement);
  for (std::string_view rest = read.bytes; const auto message = take_message(rest);) {
    Reader fields(message->body());
    if (message->type == frontend::kBind) {
      fields.text();
      fields.text();
      Writer(requests_, frontend::kBind).text("").text(name).bytes(fields.rest());
    } else if (message->type == frontend::kDescribe && fields.byte() == 'S') {
      Writer(requests_, frontend::kDescribe).byte('S').text(name);
    } else {
      requests_.append(message->bytes);
    }
  }
}

std::string_view SharedSession::name_for(const std::shared_ptr<Statement>& statement) {
  for (auto& [name, held] : session_.statements) {
    if (held->definition != statement->definition || held->shape != statement->shape) continue;
    // The server's copy must be no older than any member's, or a schema change could fail it.
    if (statement->id > held->id) held = statement;
    return name;
  }
  return session_.statements.emplace(std::to_string(session_.statements.size()), statement)
      .first->first;
}

void SharedSession::add_own(std::string_view sql) { Writer(requests_, frontend::kQuery).text(sql); }

void SharedSession::seal() {
  if (terms_.isolates) add_own(kUndoAndCommit);
  auto reported = std::make_shared<Parameters>(*session_.reported);
  const auto set = [&](std::string_view name, std::string_view value) {
    session_.settings.set(name, value);
    if (reported->find(name)) reported->set(name, value);
  };
  if (mixed_) {
    session_.settings = terms_.settings;
    set(kApplication, kSeveralApplications);
  }
  set(kReadOnly, "on");
  // Being read-only must not make a serializable read wait for other sessions' writes to end.
  set("default_transaction_deferrable", "off");
  session_.reported = std::move(reported);
}

void SharedSession::clear() {
  session_.statements.clear();
  reads_.relations.clear();
  reads_.functions.clear();
  requests_.clear();
  mixed_ = false;
}

bool SharedSession::can_isolate_on(const ServerSession& server) const {
  return !terms_.isolates || (server.baseline.advisory_locks == 0 && !server.pool->lacks_unlock);
}

bool SharedSession::would_hear_news(const ServerSession& server) const {
  return server.settings == session_.settings &&
         server.reported.hash() != session_.reported->hash();
}

void SharedSession::send(Link& link, Time now) {
  if (!terms_.isolates) return requests_.consume(link.from_client(requests_.view(), now));
  while (const auto request = peek_message(requests_.view())) {
    const std::size_t used = is_own(*request) ? link.from_pooler(request->bytes, now)
                                              : link.from_client(request->bytes, now);
    if (used == 0) return;
    requests_.consume(used);
  }
}

}  // namespace cistern
