#include <fmt/core.h>
#include <report_style.h>

#include <algorithm>
#include <cmath>

#include "insights/churn/rates.h"
#include "insights/churn/render.h"
#include "insights/churn/tables.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

// One page with no script and no outside reference, so that it can be mailed or archived.
namespace cistern::insights {
namespace {

constexpr double kPlotLeft = 52, kPlotWidth = 1000, kPlotTop = 10;

// The next of 1, 2, 4, 6, 8, 10, 20... so that half of it is round too.
double axis_top(double highest) {
  const double unit = std::pow(10, std::floor(std::log10(std::max(highest, 0.01))));
  return highest <= unit ? unit : std::ceil(highest / unit / 2) * 2 * unit;
}

template <typename Field>
void write_svg_chart(const Report& report, const Chart& chart, Field field, std::string_view title,
                     std::string_view colour, double height, std::ostream& out) {
  const auto value = [&](const ChartColumn& column) { return static_cast<double>(column.*field); };
  const double top = axis_top(value(std::ranges::max(chart.columns, {}, value)));
  const double floor = kPlotTop + height;
  const auto time_of = [&](std::size_t column) {
    return clock_text(chart.start + static_cast<std::int64_t>(column) * chart.step, report.offset);
  };
  out << fmt::format(R"(<h2>{0}</h2><svg viewBox="0 0 1060 {1}" role="img" aria-label="{0}">)",
                     title, floor + 24);
  for (const double level : {0.0, 0.5, 1.0}) {
    out << fmt::format(
        R"(<path d="M{0} {1}h{2}"/><text x="{3}" y="{4}" text-anchor="end">{5}</text>)", kPlotLeft,
        floor - level * height, kPlotWidth, kPlotLeft - 8, floor - level * height + 4,
        number_text(top * level));
  }
  const std::size_t count = chart.columns.size();
  const double width = kPlotWidth / static_cast<double>(count);
  for (std::size_t i = 0; i < count; ++i) {
    const double x = kPlotLeft + static_cast<double>(i) * width, amount = value(chart.columns[i]);
    if (i % (count / 7 + 1) == 0 && x < kPlotWidth - 20) {
      const bool days = report.last - report.first >= 86400;
      out << fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x, floor + 18,
                         days ? time_of(i).substr(5, 11) : time_of(i).substr(11));
    }
    if (amount <= 0) continue;
    const double tall = std::max(amount / top * height, 1.0);
    out << fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}">)"
                       "<title>{}: {}</title></rect>",
                       colour, x, floor - tall, width * 0.85, tall, time_of(i),
                       number_text(amount));
  }
  out << "</svg>\n";
}

void write_charts(const Report& report, std::ostream& out) {
  const Chart chart = make_chart(report, 200);
  out << "<section>";
  write_svg_chart(report, chart, &ChartColumn::connections, "Connections a second", "blue", 180,
                  out);
  if (report.totals[Failures] > 0) {
    write_svg_chart(report, chart, &ChartColumn::failed_logins, "Failed logins a second", "red", 60,
                    out);
  }
  if (report.peak_concurrency) {
    write_svg_chart(report, chart, &ChartColumn::open, "Sessions open at once", "grey", 80, out);
  }
  out << fmt::format("<p>Each bar is {}.</p></section>\n",
                     duration_text(static_cast<double>(chart.step) * 1000));
}

void write_tables(const std::vector<Table>& tables, std::ostream& out) {
  for (const Table& table : tables) {
    const auto write_row = [&](const std::vector<std::string>& row, std::string_view tag) {
      out << "<tr>";
      for (std::size_t i = 0; i < row.size(); ++i) {
        out << fmt::format(R"(<{0} data-label="{1}">{2}</{0}>)", tag, html_text(table.header.at(i)),
                           html_text(row[i]));
      }
      out << "</tr>\n";
    };
    out << "<section><h2>" << html_text(table.title) << "</h2><table>";
    if (!table.rows.empty()) write_row(table.header, "th");
    for (const auto& row : table.rows) write_row(row, "td");
    out << "</table><p>" << html_text(table.footer) << "</p></section>\n";
  }
}

void write_list(const std::vector<std::string>& items, std::ostream& out) {
  out << "<ul>";
  for (const std::string& item : items) out << "<li>" << html_text(item) << "</li>";
  out << "</ul>";
}

void write_advice(const Advice& advice, std::ostream& out) {
  const std::string_view tone =
      advice.verdict == Verdict::UsePooler                                              ? "bad"
      : advice.verdict == Verdict::ConsiderPooler || advice.verdict == Verdict::Unknown ? "warn"
                                                                                        : "good";
  out << fmt::format(R"(<section class="verdict {}"><div><h2>{}</h2>)", tone,
                     html_text(advice.headline));
  write_list(advice.reasons, out);
  if (advice.pool_size) {
    out << fmt::format("<h3>Pool size to try: {}</h3><p>{}</p>", *advice.pool_size,
                       html_text(advice.method));
  }
  out << "<p>" << html_text(advice.limits) << "</p></div>";
  if (advice.pool_size) out << "<pre>" << html_text(advice.configuration) << "</pre>";
  out << "</section>\n";
}

}  // namespace

void render_html(const Report& report, std::size_t top, std::ostream& out) {
  out << R"(<!doctype html><html lang="en"><meta charset="utf-8">)"
      << R"(<meta name="viewport" content="width=device-width, initial-scale=1">)"
      << R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">)"
      << "<title>Connection churn</title>\n<style>" << kEmbedded[0].second << "</style>\n";
  out << fmt::format("<main><header><h1>Connection churn{}</h1><p>{}<br>{}</p></header>\n",
                     report.source == Source::Pooler ? " at the pooler" : "",
                     html_text(period_text(report)), html_text(input_text(report)));
  write_advice(report.advice, out);
  if (!report.notes.empty()) {
    out << R"(<section class="warn"><h2>Notes on these logs</h2>)";
    write_list(report.notes, out);
    out << "</section>\n";
  }
  if (report.timed()) write_charts(report, out);
  write_tables(activity_tables(report), out);
  out << R"(<div class="pair">)";
  write_tables(group_tables(report, top), out);
  out << "</div><footer><p>Made by cistern-insights " CISTERN_VERSION
         "</p></footer></main></html>\n";
}

}  // namespace cistern::insights
