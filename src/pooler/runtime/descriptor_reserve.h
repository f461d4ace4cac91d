#pragma once

#include <cstddef>

#include "pooler/config/settings.h"

namespace cistern {

// Keeps the highest descriptor numbers from clients, for their servers, and the very highest from
// servers too, for cancels, host checks, the console and reloads. The kernel always gives out the
// lowest free number, so a number tells how many are left, and nothing has to be counted.
class DescriptorReserve {
 public:
  // Follows the process's limit as it is now.
  explicit DescriptorReserve(const Settings& settings);

  bool allows_client(int fd) const { return fd < clients_end_; }
  bool allows_new_server() const;
  // How many connections of one kind, TCP or Unix, may wait in the reserve to say what they want.
  std::size_t places_for_callers() const { return (limit_ - servers_end_) / 4; }

 private:
  int limit_;
  int servers_end_;
  int clients_end_;
};

}  // namespace cistern
