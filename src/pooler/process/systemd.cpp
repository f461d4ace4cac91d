#include "pooler/process/systemd.h"

#include <fmt/core.h>

#include <cstdint>
#include <string>

#ifdef CISTERN_HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

namespace cistern::systemd {

#ifdef CISTERN_HAVE_SYSTEMD

bool supported() { return true; }

static void notify(const std::string& state) { sd_notify(0, state.c_str()); }

std::optional<std::chrono::microseconds> watchdog_period() {
  std::uint64_t timeout = 0;
  if (sd_watchdog_enabled(0, &timeout) <= 0) return std::nullopt;
  return std::chrono::microseconds(timeout / 2);  // as sd_watchdog_enabled(3) advises
}

#else

bool supported() { return false; }
static void notify(const std::string& /*state*/) {}
std::optional<std::chrono::microseconds> watchdog_period() { return std::nullopt; }

#endif

void notify_ready() { notify("READY=1"); }

void notify_reloading() {
  using namespace std::chrono;
  const auto now = duration_cast<microseconds>(steady_clock::now().time_since_epoch());
  notify(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()));
}

void notify_stopping() { notify("STOPPING=1"); }

void notify_watchdog() { notify("WATCHDOG=1"); }

void notify_main_pid(int pid) { notify(fmt::format("MAINPID={}", pid)); }

}  // namespace cistern::systemd
