#include "pooler/frontend/gate.h"

#include "pooler/log/log.h"
#include "pooler/queries/request_sql.h"
#include "pooler/session/intake.h"

namespace cistern {
namespace {

bool replaces_unnamed(const Message& request) {
  return request.type == frontend::kQuery ||
         (request.type == frontend::kParse && request.body().starts_with('\0'));
}

std::int64_t in_milliseconds(Duration duration) { return duration / std::chrono::milliseconds(1); }

}  // namespace

const ClassConfig* Gate::class_of(const Asker& asker, std::string_view application) const {
  const std::vector<ClassConfig>& classes = worker_.config()->classes;
  if (classes.empty()) return nullptr;
  Requester requester{asker.membership.user()->name, asker.membership.route()->database->name,
                      application};
  if (match_sql(classes))
    requester.sql = first_work_in(asker.transport.in.view(), asker.session).value_or("");
  return classify(classes, requester);
}

bool Gate::may_share(const Asker& asker) const {
  if (worker_.config()->classes.empty()) return true;
  const ClassConfig* its = class_of(asker, application_of(asker.session, worker_.settings()));
  return its == nullptr || !its->is_group();
}

GroupSpec Gate::admit(const Asker& asker, PendingRequest& request) const {
  const std::string_view application = application_of(asker.session, worker_.settings());
  const ClassConfig* its = class_of(asker, application);
  request.max_wait = its != nullptr ? its->max_wait : Duration::zero();
  request.only_warns = its != nullptr && its->mode == ClassMode::Warn;
  if (request.shed_at == kNever && !request.only_warns)
    request.shed_at = expiry(worker_.now(), request.max_wait);
  return group_for(its, application, worker_.settings());
}

void Gate::on_served(const PendingRequest& request, const ServerRequest& place) {
  if (!request.only_warns) return;
  const Time since = std::max(request.since, place.route().pool.steady_since());
  const bool late = since != kNever && worker_.now() > expiry(since, request.max_wait);
  if (!late && !place.over_limit) return;
  ++place.group->incidents.warnings;
  warn(place, late ? "would have shed a request for max_wait"
                   : "would have made a request wait for max_servers");
}

// Every request that the client has sent fails, or one that was to follow a BEGIN would run outside
// its transaction.
bool Gate::sheds(const Asker& asker, PendingRequest& request, const ServerRequest& place) {
  constexpr Duration kLookAgain = std::chrono::milliseconds(100);
  Buffer& in = asker.transport.in;
  const Time now = worker_.now();
  const Time steady_since = place.route().pool.steady_since();
  const WorkerMode& mode = worker_.mode();
  const bool is_held = steady_since == kNever || mode.suspended ||
                       mode.handover != HandoverPhase::None ||
                       asker.transport.has_unread_pipeline();
  request.shed_at = is_held ? now + std::max(request.max_wait, kLookAgain)
                            : expiry(steady_since, request.max_wait);
  if (request.shed_at > now) return false;

  Group& group = *place.group;
  const Duration wait = elapsed(request.since, now);
  const Refusal error{std::string(sqlstate::kInsufficientResources),
                      fmt::format("the database is overloaded: no server came free in {} ms "
                                  "(max_wait of class \"{}\"); the statement did not run",
                                  in_milliseconds(wait), group.class_name)};
  ++group.incidents.shed;
  count_error(asker, error.code, wait);
  warn(place, "is shedding requests that wait past max_wait");
  const SessionRules& rules = worker_.shard(*asker.membership.route()).rules;
  fail_requests(asker.session, in, rules, asker.transport.out(),
                [&](const Message& next) { fail(asker, next, error); });
  return true;
}

// A named statement can be prepared, as some applications prepare all of theirs when they connect.
bool Gate::refuse_if_blocked(const Asker& asker) {
  const auto request = peek_message(asker.transport.in.view());
  if (!request || (request->type != frontend::kBind && !replaces_unnamed(*request))) return false;
  const auto sql = sql_in(*request, asker.session);
  if (!sql) return false;
  QueryTable& queries = worker_.queries();
  QueryRecord& record =
      queries.identify(QueryScope(asker.membership.route()->database->name), *sql);
  if (!queries.is_blocked(record.fingerprint)) return false;
  const Refusal error = block_error(record.fingerprint);
  record.counts.add_error(error.code);
  fail(asker, *request, error);
  return true;
}

// PostgreSQL drops the unnamed statement before it reads the next, and a later Bind must not find
// it.
void Gate::fail(const Asker& asker, const Message& request, const Refusal& error) const {
  if (replaces_unnamed(request)) asker.session.unnamed.clear();
  fail_first_request(asker.session, request.bytes, worker_.shard(*asker.membership.route()).rules,
                     error, asker.transport.out());
}

void Gate::count_error(const Asker& asker, std::string_view code, Duration wait) {
  const auto sql = first_work_in(asker.transport.in.view(), asker.session);
  if (!sql || !worker_.queries().is_wanted()) return;
  QueryCounts& counts =
      worker_.queries().identify(QueryScope(asker.membership.route()->database->name), *sql).counts;
  counts.add_error(code);
  counts.wait += wait;
}

void Gate::warn(const ServerRequest& place, std::string_view what) {
  constexpr auto kQuietFor = std::chrono::seconds(10);
  const std::string& name = place.group->class_name;
  const auto [last, is_first] = warned_at_.try_emplace(name, worker_.now());
  if (!is_first && worker_.now() - last->second < kQuietFor) return;
  last->second = worker_.now();
  const Route& route = place.route();
  log_warning("{}/{}: class \"{}\" {}; see SHOW APPLICATIONS", route.database->name,
              route.user->name, name, what);
}

}  // namespace cistern
