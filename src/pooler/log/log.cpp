#include "pooler/log/log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "pooler/log/control.h"
#include "pooler/log/line.h"
#include "pooler/log/outputs.h"
#include "pooler/log/queue.h"

namespace cistern {
namespace {

class ProcessLog {
 public:
  // Never destroyed: other threads may log while the process exits, and the writer may be stuck.
  static ProcessLog& get() {
    static auto* const log = new ProcessLog;
    return *log;
  }

  LogOutputs& outputs() { return outputs_; }
  LogQueue& queue() { return queue_; }
  void set_format(LogFormat format) { format_ = format; }

  void start() {
    if (pid_.exchange(getpid()) != 0) return;
    queue_.start();
    std::atexit(flush_log);
  }

  void append_line(LogLine& out, LogLevel level, std::string_view text) const {
    const int pid = pid_.load(std::memory_order_relaxed);
    const bool json = format_.load(std::memory_order_relaxed) == LogFormat::Json;
    (json ? append_json_line : append_log_line)(out, std::chrono::system_clock::now(),
                                                pid != 0 ? pid : getpid(), level, text);
  }

 private:
  void write(std::string_view lines, std::size_t dropped) {
    outputs_.write(lines);
    if (dropped == 0) return;
    LogLine line;
    append_line(line, LogLevel::Warning,
                fmt::format("dropped {} log lines: the log's output is too slow", dropped));
    outputs_.write({line.data(), line.size()});
  }

  std::atomic<int> pid_ = 0;  // known once no fork can follow
  std::atomic<LogFormat> format_ = LogFormat::Text;
  LogOutputs outputs_;
  LogQueue queue_{std::bind_front(&ProcessLog::write, this), {}};
};

}  // namespace

void detail::write_log(LogLevel level, fmt::string_view format, fmt::format_args args) {
  const int callers_errno = errno;
  fmt::memory_buffer text;
  fmt::vformat_to(fmt::appender(text), format, args);
  LogLine line;
  ProcessLog& log = ProcessLog::get();
  log.append_line(line, level, {text.data(), text.size()});
  log.queue().push({line.data(), line.size()});
  if (level == LogLevel::Fatal) flush_log();
  errno = callers_errno;
}

std::expected<void, std::string> configure_log(const Settings& settings, bool quiet, int verbose) {
  detail::log_debug_enabled = verbose > 0 || settings.verbose > 0;
  ProcessLog::get().set_format(settings.log_format);
  return ProcessLog::get().outputs().configure(settings, quiet);
}

void start_log_thread() { ProcessLog::get().start(); }

void after_logged(std::move_only_function<void()> then) {
  ProcessLog::get().queue().after_written(std::move(then));
}

void flush_log() { ProcessLog::get().queue().flush(); }

}  // namespace cistern
