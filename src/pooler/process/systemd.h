#pragma once

#include <chrono>
#include <optional>

// Notifications for a Type=notify or Type=notify-reload service. They do nothing when systemd did
// not start us, or in a build without libsystemd.

namespace cistern::systemd {

bool supported();  // by this build

void notify_ready();  // after starting, and after each reload
void notify_reloading();
void notify_stopping();
void notify_watchdog();
void notify_main_pid(int pid);  // makes another process the main one

// How often to call notify_watchdog(), if the service has a watchdog.
std::optional<std::chrono::microseconds> watchdog_period();

}  // namespace cistern::systemd
