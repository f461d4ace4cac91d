#pragma once

#include "pooler/control/closer.h"

namespace cistern {

// DROP DATABASE and its like wait up to five seconds for other connections to a database to end.
// This closes the idle servers of that database meanwhile, while no other client is using it.
class Vacating {
 public:
  Vacating(ManagedPools& pools, Closer& closer) : pools_(pools), closer_(closer) {}

  // A client of `issuer` has sent such a command for the database that its hosts call `dbname`.
  void begin(const ManagedPool& issuer, const std::string& dbname, Time now);
  // Call several times a second: the last client may still be on its way out.
  void tick(Time now);

 private:
  struct Request {
    std::weak_ptr<Route> issuer;
    std::shared_ptr<HostList> hosts;
    std::string dbname;
    Time until;
  };

  void serve(const Request& request);

  ManagedPools& pools_;
  Closer& closer_;
  std::vector<Request> requests_;
};

}  // namespace cistern
