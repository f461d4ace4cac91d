#include "pooler/process/cpu_pressure.h"

#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

namespace cistern {

bool CpuPressure::saturated() {
  // On a large machine /proc/stat is slow to read, which a process with little to do is spared.
  const std::clock_t used = std::clock();
  if (used - std::exchange(used_, used) < CLOCKS_PER_SEC / 500) return false;
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return false;
  std::ifstream proc_stat("/proc/stat");
  return saturated(proc_stat, cpus);
}

bool CpuPressure::saturated(std::istream& proc_stat, const cpu_set_t& cpus) {
  std::uint64_t idle = 0;
  std::uint64_t total = 0;
  for (std::string line; std::getline(proc_stat, line) && line.starts_with("cpu");) {
    if (line[3] == ' ') continue;  // the sum over all CPUs
    char* rest = nullptr;
    if (!CPU_ISSET(std::strtoul(line.c_str() + 3, &rest, 10), &cpus)) continue;
    // user, nice, system, idle, iowait, irq, softirq, steal
    for (int field = 0; field < 8; ++field) {
      const std::uint64_t ticks = std::strtoull(rest, &rest, 10);
      total += ticks;
      if (field == 3 || field == 4) idle += ticks;
    }
  }
  const std::uint64_t passed = total - std::exchange(total_, total);
  const std::uint64_t spare = idle - std::exchange(idle_, idle);
  return passed > 0 && spare <= passed / 10;
}

}  // namespace cistern
