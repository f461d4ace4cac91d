#pragma once

#include <fmt/core.h>

#include <atomic>

// Log lines in PgBouncer's format: `2026-12-25 06:33:37.123 UTC [pid] LOG text`. Any thread may
// log, and none waits for a disk or a pipe. Control characters are escaped and long lines are cut,
// so a client's text is safe as an argument. control.h says where lines go and when.

namespace cistern {

enum class LogLevel { Fatal, Error, Warning, Info, Debug };

namespace detail {
inline std::atomic<bool> log_debug_enabled{false};
void write_log(LogLevel level, fmt::string_view format, fmt::format_args args);
}  // namespace detail

// Guards a debug line whose arguments cost something to make.
inline bool debug_logging() { return detail::log_debug_enabled.load(std::memory_order_relaxed); }

// Alone among these it waits, as flush_log() does. It does not end the process.
template <typename... Args>
void log_fatal(fmt::format_string<Args...> format, Args&&... args) {
  detail::write_log(LogLevel::Fatal, format, fmt::make_format_args(args...));
}

template <typename... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
  detail::write_log(LogLevel::Error, format, fmt::make_format_args(args...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  detail::write_log(LogLevel::Warning, format, fmt::make_format_args(args...));
}

// Tagged LOG.
template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  detail::write_log(LogLevel::Info, format, fmt::make_format_args(args...));
}

template <typename... Args>
void log_debug(fmt::format_string<Args...> format, Args&&... args) {
  if (debug_logging()) detail::write_log(LogLevel::Debug, format, fmt::make_format_args(args...));
}

}  // namespace cistern
