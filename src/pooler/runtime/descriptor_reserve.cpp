#include "pooler/runtime/descriptor_reserve.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>

#include "common/posix/fd.h"

namespace cistern {
namespace {

int descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

}  // namespace

DescriptorReserve::DescriptorReserve(const Settings& settings)
    : limit_(descriptor_limit()),
      servers_end_(limit_ - std::clamp(limit_ / 16, 16, 256)),
      clients_end_(servers_end_ - 2 * std::clamp(settings.nominal_pool_size(), 0, limit_ / 8)) {}

bool DescriptorReserve::allows_new_server() const {
  const Fd lowest_free(eventfd(0, EFD_CLOEXEC));
  return lowest_free && lowest_free.get() < servers_end_;
}

}  // namespace cistern
