#pragma once

#include <sched.h>

#include <cstdint>
#include <ctime>
#include <iosfwd>

namespace cistern {

// Tells whether the CPUs that this process may use have had any time to spare.
class CpuPressure {
 public:
  // Whether they were all but never idle since the last call. False where /proc/stat is hidden,
  // or if this process has itself been all but idle.
  bool saturated();
  // The same, given /proc/stat and the CPUs.
  bool saturated(std::istream& proc_stat, const cpu_set_t& cpus);

 private:
  std::clock_t used_ = 0;
  std::uint64_t idle_ = 0;
  std::uint64_t total_ = 0;
};

}  // namespace cistern
