#pragma once

#include <list>

#include "pooler/backend/internal_query.h"

namespace cistern {

// Sends the queries of a database's CatalogWatch, on servers that it borrows from the database's
// pools. It never has one opened, and ends with one more look when the database has no clients.
class CatalogReader final : Alarm {
 public:
  // `on_end` may destroy it.
  CatalogReader(Lender& lender, const RoutePtr& route, std::function<void(CatalogReader&)> on_end);

 private:
  void on_alarm() override;
  RoutePtr choose_route();
  RoutePtr route_for_last_look();
  void on_answer(QueryResult answer);
  void retire_servers();
  void go_on();

  Lender& lender_;
  Worker& worker_;
  std::shared_ptr<Account> database_;
  std::weak_ptr<Route> route_;
  std::weak_ptr<Route> last_route_;  // that had clients
  Time deserted_at_ = kNever;
  Duration rest_{};  // between looks for a server, while there is none
  std::function<void(CatalogReader&)> on_end_;
};

// One worker's. A database has one reader in the process, on whichever worker needed it first.
class CatalogReaders {
 public:
  explicit CatalogReaders(Lender& lender) : lender_(lender) {}

  // Starts one, unless the route's database has one or needs none.
  void ensure(const RoutePtr& route);

 private:
  Lender& lender_;
  std::list<CatalogReader> readers_;
};

}  // namespace cistern
