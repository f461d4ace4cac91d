#include "pooler/backend/catalog_reader.h"

#include "pooler/log/log.h"
#include "pooler/session/server_version.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

bool needs_catalog(const Route::Shard& shard) {
  return shard.rules.mode != PoolMode::Session &&
         (shard.rules.tracking || shard.settings.shared_pipelines == Tristate::On);
}

}  // namespace

void CatalogReaders::ensure(const RoutePtr& route) {
  std::atomic<bool>& has_reader = route->database->catalog.has_reader;
  if (has_reader || !needs_catalog(lender_.worker().shard(*route)) || has_reader.exchange(true))
    return;
  readers_.emplace_back(lender_, route, [this](CatalogReader& ended) {
    readers_.remove_if([&](const CatalogReader& each) { return &each == &ended; });
  });
}

CatalogReader::CatalogReader(Lender& lender, const RoutePtr& route,
                             std::function<void(CatalogReader&)> on_end)
    : lender_(lender),
      worker_(lender.worker()),
      database_(route->database),
      route_(route),
      on_end_(std::move(on_end)) {
  set_alarm(worker_.loop(), worker_.now());
}

// One with clients, and if possible one whose role may read the catalog and that has a server.
RoutePtr CatalogReader::choose_route() {
  const auto serves = [this](const RoutePtr& route) {
    return route && route->database == database_ && route->clients > 0 &&
           needs_catalog(worker_.shard(*route));
  };
  const auto drawbacks = [](const RoutePtr& route) {
    return (route->context.lacks_catalog ? 2 : 0) + (route->has_servers ? 0 : 1);
  };
  RoutePtr chosen = route_.lock();
  if (serves(chosen) && drawbacks(chosen) == 0) return chosen;
  chosen = nullptr;
  for (const auto& route : worker_.directory().routes_of(database_->name)) {
    if (serves(route) && (!chosen || drawbacks(route) < drawbacks(chosen))) chosen = route;
  }
  route_ = chosen;
  return chosen;
}

// The last clients may have run code that had just been changed, and left a lock on an idle server.
RoutePtr CatalogReader::route_for_last_look() {
  constexpr Duration kPatience = std::chrono::seconds(15);
  deserted_at_ = std::min(deserted_at_, worker_.now());
  const CatalogWatch::Status& status = database_->catalog.watch.status();
  RoutePtr route = last_route_.lock();
  if (!route || !route->has_servers || status.loads == 0 || !status.problem.empty() ||
      status.confirmed_at >= deserted_at_ || worker_.now() > deserted_at_ + kPatience ||
      route->database != database_ || !needs_catalog(worker_.shard(*route))) {
    return nullptr;
  }
  route_ = route;
  return route;
}

void CatalogReader::on_alarm() {
  DatabaseCatalog& catalog = database_->catalog;
  auto route = choose_route();
  if (route) {
    last_route_ = route;
    deserted_at_ = kNever;
  } else {
    route = route_for_last_look();
  }
  if (!route) {
    catalog.has_reader = false;
    // A client that came just now has seen this reader, and started none.
    if (choose_route() && !catalog.has_reader.exchange(true)) return go_on();
    return std::exchange(on_end_, nullptr)(*this);
  }
  if (!route->has_servers) {
    // Under a tight cap that is so for most databases, most of the time.
    rest_ =
        std::clamp<Duration>(2 * rest_, std::chrono::milliseconds(100), std::chrono::seconds(1));
    return set_alarm(worker_.loop(), worker_.now() + rest_);
  }
  rest_ = {};
  const auto defaults = route->defaults();
  const int version =
      defaults ? major_version(defaults->reported.find("server_version").value_or("")) : 0;
  std::optional<CatalogWatch::Query> query;
  const WorkerMode& mode = worker_.mode();
  if (version < kOldestTrackedVersion || mode.suspended || mode.shutdown != Shutdown::No ||
      mode.handover == HandoverPhase::Moving) {
    catalog.watch.on_unsent(worker_.now());
  } else {
    query = catalog.watch.next_query(worker_.now(), version,
                                     worker_.shard(*route).rules.state_functions);
  }
  if (!query) return set_alarm(worker_.loop(), catalog.watch.due());
  observe(lender_, route, query->sql, query->brief,
          [this](auto answer) { on_answer(std::move(answer)); });
}

void CatalogReader::on_answer(QueryResult answer) {
  constexpr std::size_t kQuickToRead = 512 << 10;
  CatalogWatch& watch = database_->catalog.watch;
  const auto route = route_.lock();
  if (!answer && !answer.error().from_query) {
    watch.on_unsent(worker_.now());
    route_.reset();
  } else if (!answer) {
    const Refusal& error = answer.error().refusal;
    if (route && error.code == sqlstate::kInsufficientPrivilege)
      route->context.lacks_catalog = true;
    if (watch.status().problem != error.message) {
      log_warning(
          "cannot read the catalog of database {}: {}; until it can be read, every request "
          "is probed for the state that it may leave",
          database_->name, error.message);
    }
    watch.on_failure(error.message, worker_.now());
  } else if (route && route->context.lacks_catalog.exchange(false)) {
    log_info("the catalog of database {} can be read again", database_->name);
  }
  if (answer && (watch.mid_load() || answer->replies.size() > kQuickToRead)) {
    return worker_.environment().run_aside(
        Environment::Helper::Catalog, [this, &watch, answer = std::move(*answer)] {
          watch.on_replies(answer.replies, answer.took, worker_.environment().now());
          worker_.loop().post([this] { go_on(); });
        });
  }
  if (answer) watch.on_replies(answer->replies, answer->took, worker_.now());
  go_on();
}

void CatalogReader::retire_servers() {
  log_info("code in database {} now leaves state that may be on any server; replacing its servers",
           database_->name);
  for (const auto& route : worker_.directory().routes()) {
    if (route && route->database == database_ && needs_catalog(worker_.shard(*route))) {
      route->outdate_servers(worker_.environment().now());
    }
  }
  // The watch, and logins that check their settings, need a server to borrow.
  if (const auto route = route_.lock()) route->wants_successor = true;
}

void CatalogReader::go_on() {
  if (database_->catalog.watch.take_alarm()) retire_servers();
  database_->catalog.set_status(database_->catalog.watch.status());
  set_alarm(worker_.loop(), worker_.now());
}

}  // namespace cistern
