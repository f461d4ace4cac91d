#include "insights/app/churn_command.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "insights/app/progress_bar.h"
#include "insights/churn/analyze.h"
#include "insights/churn/render.h"

namespace cistern::insights {
namespace {

Result<std::optional<TimeBound>> parse_bound(std::string_view flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  const auto bound = TimeBound::parse(text, std::time(nullptr));
  if (!bound) return failure(fmt::format("{}: {}", flag, bound.error()));
  return *bound;
}

Result<ChurnRequest> make_request(const ChurnOptions& options) {
  ChurnRequest request{.paths = options.logs, .keep_every_second = options.interval == "second"};
  if (request.paths.empty()) {
    if (isatty(STDIN_FILENO) != 0) return failure("name a log file or folder, or pipe a log in");
    request.paths = {"-"};
  }
  for (const std::string& path : request.paths) {
    std::error_code missing;
    if (std::filesystem::equivalent(path, options.output, missing)) {
      return failure(fmt::format("--output would overwrite the log {}", path));
    }
  }
  if (options.prefix) {
    auto pattern = PrefixPattern::compile(*options.prefix);
    if (!pattern) return failure(pattern.error());
    request.prefix = std::move(*pattern);
  }
  const auto since = parse_bound("--since", options.since);
  const auto until = parse_bound("--until", options.until);
  if (!since || !until) return failure(since ? until.error() : since.error());
  request.window = {*since, *until};
  if (!options.source.empty()) {
    request.source = options.source == "pooler" ? Source::Pooler : Source::Postgres;
  }
  return request;
}

Result<Report> analyze_with_progress(ChurnRequest request) {
  ProgressBar bar;
  if (isatty(STDERR_FILENO) != 0) {
    request.on_progress = [&](std::int64_t done, std::int64_t total) { bar.update(done, total); };
  }
  return analyze(request);
}

TerminalStyle terminal_style() {
  TerminalStyle style;
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return style;
  if (size.ws_col > 0) style.width = std::clamp<int>(size.ws_col, 60, 140);
  const char* const terminal = std::getenv("TERM");
  style.colour = std::getenv("NO_COLOR") == nullptr && terminal != nullptr &&
                 std::string_view(terminal) != "dumb";
  return style;
}

void render(const Report& report, const ChurnOptions& options, std::ostream& out) {
  if (options.format == "json") {
    render_json(report, out);
  } else if (options.format == "html") {
    render_html(report, options.top, out);
  } else if (options.format == "csv") {
    render_csv(report, options.interval == "minute" ? 60 : report.interval, out);
    // The table has no place for them.
    for (const std::string& note : report.notes) std::cerr << "cistern-insights: " << note << '\n';
  } else {
    render_text(report, options.top, options.output.empty() ? terminal_style() : TerminalStyle{},
                out);
  }
}

}  // namespace

Result<> run_churn(const ChurnOptions& options) {
  auto request = make_request(options);
  if (!request) return failure(request.error());
  const auto report = analyze_with_progress(std::move(*request));
  if (!report) return failure(report.error());
  if (options.format == "csv" && !report->timed()) {
    return failure("a time series needs times in the log; add %m to log_line_prefix");
  }

  std::ofstream file;
  if (!options.output.empty()) file.open(options.output);
  std::ostream& out = options.output.empty() ? std::cout : file;
  if (out) render(*report, options, out);
  if (!out.flush()) {
    return failure(fmt::format("cannot write {}: {}",
                               options.output.empty() ? "the report" : options.output,
                               std::strerror(errno)));
  }
  return {};
}

}  // namespace cistern::insights
