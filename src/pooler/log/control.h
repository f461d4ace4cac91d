#pragma once

#include <expected>
#include <functional>
#include <string>

#include "pooler/config/settings.h"

// Where log lines go, and when. Until configured, they go to stderr.
//
// This uses fmt alone. spdlog's asynchronous logger wakes its thread for each line, takes its
// formatter's and sinks' locks for each, and cannot say when a given line has been written.

namespace cistern {

// Applies logfile, log_format, syslog, syslog_ident, syslog_facility and verbose, and reopens the
// file. `quiet` and `verbose` are the command line's. If the file cannot be opened the rest still
// applies, and lines keep going to the old file, if any. May block on the disk.
std::expected<void, std::string> configure_log(const Settings& settings, bool quiet, int verbose);

// Until this is called, each line is written by its caller. Call it after any fork. The thread
// blocks all signals, and writes what is left when the process exits normally.
void start_log_thread();

// Runs `then` once all earlier lines are written. It runs on the log's thread, or else inside this
// call: when nothing is left to write, or when the log is stalled or overflowing. If the log stalls
// while `then` is waiting, a watchdog thread runs it within about a second.
void after_logged(std::move_only_function<void()> then);

// Waits until after_logged() would run its callback.
void flush_log();

}  // namespace cistern
