// What the extension's background workers have in common.
#pragma once

namespace cistern::cache {

// `function` is the exported name of its main function.
void register_worker(const char* name, const char* function);

// The file that this code was loaded from.
const char* library_path();

void start_worker();

// Exits so as to be started again, unless the server is stopping. Returning from main is for good.
[[noreturn]] void restart_worker();

// Sleeps until the latch is set, the time is up or `socket` has one of `socket_events`. Then
// applies any new settings. Returns false if the worker has been told to stop.
bool worker_wait(long milliseconds, int socket = -1, int socket_events = 0);

}  // namespace cistern::cache
