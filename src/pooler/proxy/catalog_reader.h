#pragma once

#include "pooler/proxy/errand.h"

namespace cistern {

// Sends the queries of a database's CatalogWatch, on servers that it borrows from the database's
// pools. It never has one opened, and ends when the database has no clients. It owns itself.
class CatalogReader final : Alarm {
 public:
  // Starts one on this worker, unless the route's database has one or needs none.
  static void ensure(Worker& worker, const std::shared_ptr<Route>& route);

 private:
  CatalogReader(Worker& worker, const std::shared_ptr<Route>& route)
      : worker_(worker), database_(route->database), route_(route) {}
  ~CatalogReader() override = default;

  void on_alarm() override;
  std::shared_ptr<Route> choose_route();
  void on_answer(std::expected<Errand::Answer, Errand::Failure> answer);
  void go_on();

  Worker& worker_;
  std::shared_ptr<Account> database_;
  std::weak_ptr<Route> route_;
};

}  // namespace cistern
