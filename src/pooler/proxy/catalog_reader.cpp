#include "pooler/proxy/catalog_reader.h"

#include "pooler/log/log.h"
#include "pooler/proxy/proxy.h"
#include "pooler/session/server_version.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

bool needs_catalog(const Route::Lane& lane) {
  return lane.rules.mode != PoolMode::Session &&
         (lane.rules.tracking || lane.settings.shared_pipelines);
}

}  // namespace

void CatalogReader::ensure(Worker& worker, const std::shared_ptr<Route>& route) {
  std::atomic<bool>& has_reader = route->database->catalog.has_reader;
  if (has_reader || !needs_catalog(route->lane(worker.index())) || has_reader.exchange(true))
    return;
  worker.set_alarm(*new CatalogReader(worker, route), worker.now());
}

// One with clients, and if possible one whose role may read the catalog.
std::shared_ptr<Route> CatalogReader::choose_route() {
  const auto serves = [this](const std::shared_ptr<Route>& route) {
    return route && route->database == database_ && route->clients > 0 &&
           needs_catalog(route->refresh_lane(worker_.index(), worker_.runtime()));
  };
  std::shared_ptr<Route> chosen = route_.lock();
  if (serves(chosen) && !chosen->context.lacks_catalog) return chosen;
  chosen = nullptr;
  for (const auto& route : worker_.proxy().directory().routes()) {
    if (serves(route) && (!chosen || chosen->context.lacks_catalog)) chosen = route;
  }
  route_ = chosen;
  return chosen;
}

void CatalogReader::on_alarm() {
  DatabaseCatalog& catalog = database_->catalog;
  const auto route = choose_route();
  if (!route) {
    catalog.has_reader = false;
    // A client that came just now has seen this reader, and started none.
    if (const auto late = choose_route()) ensure(worker_, late);
    delete this;
    return;
  }
  const auto defaults = route->defaults();
  const int version =
      defaults ? major_version(defaults->reported.find("server_version").value_or("")) : 0;
  std::optional<CatalogWatch::Query> query;
  if (version < kOldestTrackedVersion || worker_.suspended() || worker_.proxy().shutting_down()) {
    catalog.watch.on_unsent(worker_.now());
  } else {
    query = catalog.watch.next_query(worker_.now(), version,
                                     route->lane(worker_.index()).rules.state_functions);
  }
  if (!query) return worker_.set_alarm(*this, catalog.watch.due());
  Errand::observe(worker_, route, query->sql, query->brief,
                  [this](auto answer) { on_answer(std::move(answer)); });
}

void CatalogReader::on_answer(std::expected<Errand::Answer, Errand::Failure> answer) {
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
    return worker_.proxy().blocking().run([this, &watch, answer = std::move(*answer)] {
      watch.on_replies(answer.replies, answer.took, Clock::now());
      worker_.post([this] { go_on(); });
    });
  }
  if (answer) watch.on_replies(answer->replies, answer->took, worker_.now());
  go_on();
}

void CatalogReader::go_on() {
  database_->catalog.set_status(database_->catalog.watch.status());
  worker_.set_alarm(*this, worker_.now());
}

}  // namespace cistern
