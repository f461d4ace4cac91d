#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "insights/churn/rates.h"
#include "insights/churn/render.h"
#include "insights/churn/tables.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::string_view kBold = "1", kDim = "2", kRed = "31", kBlue = "36";

class TerminalWriter {
 public:
  TerminalWriter(TerminalStyle style, std::ostream& out) : style_(style), out_(out) {}

  void line(std::string_view text, std::string_view code = "") {
    out_ << styled(text, code) << '\n';
  }

  void heading(std::string_view text, std::string_view code = kBold) {
    out_ << '\n';
    line(text, code);
  }

  // Wraps `text`, with `lead` before its first line and as many spaces before the others.
  void paragraph(std::string_view lead, const std::string& text, std::string_view code = "") {
    std::istringstream words(text);
    std::string current(lead), word;
    while (words >> word) {
      const bool started = current.size() > lead.size();
      if (started && std::cmp_greater_equal(character_count(current + word), style_.width)) {
        line(current, code);
        current.assign(lead.size(), ' ');
      } else if (started) {
        current += ' ';
      }
      current += word;
    }
    line(current, code);
  }

  void table(const Table& table) {
    heading(table.title);
    std::vector<std::size_t> widths(table.header.size());
    const auto measure = [&](const std::vector<std::string>& row) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        widths[i] = std::max(widths[i], std::min(character_count(row[i]), kWidestCell));
      }
    };
    measure(table.header);
    std::ranges::for_each(table.rows, measure);
    widths[0] = std::max<std::size_t>(widths[0], 16);
    if (!table.rows.empty()) line(aligned(table.header, widths), kDim);
    for (const auto& row : table.rows) line(aligned(row, widths));
    if (!table.footer.empty()) paragraph("  ", table.footer);
  }

  void charts(const Report& report) {
    const std::int64_t room = style_.width - kAxisWidth - 2;
    const Chart chart = make_chart(report, room);
    const auto repeat = std::clamp<std::size_t>(room / std::ssize(chart.columns), 1, 6);
    const auto values = [&](auto field) {
      std::vector<double> result;
      for (const ChartColumn& column : chart.columns) {
        result.insert(result.end(), repeat, static_cast<double>(column.*field));
      }
      return result;
    };
    heading(fmt::format("Connections a second (each bar is {})",
                        duration_text(static_cast<double>(chart.step) * 1000)));
    bars(values(&ChartColumn::connections), 8, kBlue);
    time_axis(report, repeat * chart.columns.size());
    if (report.totals[Failures] == 0) return;
    heading("Failed logins a second");
    bars(values(&ChartColumn::failed_logins), 2, kRed);
  }

 private:
  static constexpr std::size_t kWidestCell = 40;
  static constexpr int kAxisWidth = 9;

  std::string styled(std::string_view text, std::string_view code) const {
    return style_.colour && !code.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", code, text)
                                          : std::string(text);
  }

  static std::string aligned(const std::vector<std::string>& row,
                             const std::vector<std::size_t>& widths) {
    std::string text;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = shorten(row[i], kWidestCell);
      const std::string padding(widths[i] - character_count(cell), ' ');
      text.append("  ").append(i == 0 ? cell : padding).append(i == 0 ? padding : cell);
    }
    return text;
  }

  void bars(const std::vector<double>& values, int height, std::string_view code) {
    static constexpr std::string_view kEighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const double top = std::ranges::max(values);
    for (int row = height; row > 0; --row) {
      std::string blocks;
      for (const double value : values) {
        const int eighths = value > 0 ? static_cast<int>(std::ceil(value / top * height * 8)) : 0;
        blocks += kEighths[std::clamp(eighths - (row - 1) * 8, 0, 8)];
      }
      absl::StripTrailingAsciiWhitespace(&blocks);
      const bool labelled = row == height || (height > 4 && row == height / 2);
      const std::string label = labelled ? number_text(top * row / height) : "";
      out_ << fmt::format("{:>{}} {}", label, kAxisWidth - 1, labelled ? "┤" : "│");
      line(blocks, code);
    }
    out_ << fmt::format("{:>{}} └{:─<{}}\n", 0, kAxisWidth - 1, "", values.size());
  }

  void time_axis(const Report& report, std::size_t width) {
    const std::size_t skip = report.last - report.first < 86400 ? 11 : 0;
    const std::string from = clock_text(report.first, report.offset).substr(skip);
    const std::string to = clock_text(report.last, report.offset).substr(skip);
    const std::size_t rest = std::max(width, 2 * from.size() + 2) - from.size();
    line(fmt::format("{:{}}{}{:>{}}", "", kAxisWidth + 1, from, to, rest), kDim);
  }

  TerminalStyle style_;
  std::ostream& out_;
};

std::string_view verdict_colour(Verdict verdict) {
  switch (verdict) {
    case Verdict::UsePooler: return "1;31";
    case Verdict::ConsiderPooler:
    case Verdict::Unknown: return "1;33";
    default: return "1;32";
  }
}

}  // namespace

void render_text(const Report& report, std::size_t top, TerminalStyle style, std::ostream& out) {
  TerminalWriter writer(style, out);
  writer.line(
      report.source == Source::Pooler ? "Connection churn at the pooler" : "Connection churn",
      kBold);
  writer.paragraph("  ", period_text(report));
  writer.paragraph("  ", input_text(report), kDim);
  for (const std::string& note : report.notes) writer.paragraph("  ! ", note, "33");

  if (report.timed()) writer.charts(report);
  for (const Table& table : activity_tables(report)) writer.table(table);
  for (const Table& table : group_tables(report, top)) writer.table(table);

  // The verdict comes last, where a terminal leaves the reader's eye.
  const Advice& advice = report.advice;
  writer.heading("Verdict: " + advice.headline, verdict_colour(advice.verdict));
  for (const std::string& reason : advice.reasons) writer.paragraph("  - ", reason);
  if (advice.pool_size) {
    writer.heading(
        fmt::format("Pool size to try: {} (for Cistern or PgBouncer)", *advice.pool_size));
    std::istringstream lines(advice.configuration);
    for (std::string text; std::getline(lines, text);) {
      writer.line(text.empty() ? "" : "    " + text);
    }
    writer.line("");
    writer.paragraph("  Method: ", advice.method, kDim);
  }
  writer.paragraph("  Limits: ", advice.limits, kDim);
}

}  // namespace cistern::insights
