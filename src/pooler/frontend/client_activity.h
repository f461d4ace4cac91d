#pragma once

#include "pooler/backend/reports.h"
#include "pooler/frontend/client.h"

namespace cistern {

// What a client is doing, for SHOW ACTIVITY.
struct Activity {
  std::uint64_t id = 0;
  std::string user;
  std::string database;
  Address address;
  std::string application_name;
  std::string class_name;
  std::string_view state;

  struct Backend {
    std::string host;
    std::uint32_t pid = 0;
    std::uint16_t local_port = 0;
  };
  std::optional<Backend> backend;

  std::optional<Duration> transaction_age;
  std::optional<Duration> idle_for;
  std::optional<Duration> wait;
  std::optional<std::uint64_t> fingerprint;  // of what it runs or waits to run
  std::string query;
};

// Nothing for a client of no pool, nor with `only_busy` for an idle one.
std::optional<Activity> describe_activity(const Client& client, Worker& worker, bool only_busy);

}  // namespace cistern
