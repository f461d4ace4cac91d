#include "pooler/admin/pin_watch.h"

#include "pooler/log/log.h"

namespace cistern {

void PinWatch::tick(Time now) {
  if (now < due_at_) return;
  due_at_ = now + std::chrono::seconds(1);
  const auto routes = directory_.routes();
  if (std::ranges::none_of(routes, [](const RoutePtr& route) { return route->pool.pinned() > 0; }))
    return;
  surveyor_.take(Survey::kRoutes, [this, now](const Survey& survey) {
    for (const Survey::OfRoute& each : survey.routes) {
      if (each.needing_cleaning == 0) continue;
      const std::string& database = each.route->database->name;
      const std::string& user = each.route->user->name;
      const int size = supervisor_.settings_of(*each.route).pool_size;
      if (size == 0 || 2 * each.needing_cleaning <= size) continue;
      due_at_ = now + std::chrono::seconds(60);
      log_warning("{}/{}: pinned clients hold {} of the pool's {} servers; see SHOW PINS", database,
                  user, each.needing_cleaning, size);
    }
  });
}

}  // namespace cistern
