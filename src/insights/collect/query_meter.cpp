#include "insights/collect/query_meter.h"

#include <algorithm>
#include <array>

#include "insights/collect/statement_text.h"
#include "insights/text/encoding.h"
#include "insights/text/units.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

// What a second may cost on average: rows for the pooler to send, and for the history to keep.
constexpr std::int64_t kQueriesReadASecond = 100;
constexpr std::int64_t kQueriesKeptASecond = 20;
constexpr std::int64_t kLongestQueryInterval = 10;

// A request that stays on the writer for any other reason may have been a write.
constexpr std::array<std::string_view, 6> kReasonsOfReads = {
    "host_specific", "chosen", "no_standby", "no_position", "behind", "standby_failed"};

// Of "name:count name:count".
void visit_counts(std::string_view text, auto&& visit) {
  for (const std::string_view pair : split(text, ' ')) {
    const std::size_t colon = pair.rfind(':');
    visit(pair.substr(0, colon), parse_integer(pair.substr(colon + 1)).value_or(0));
  }
}

Traffic traffic_in(const Rows& rows, int row) {
  Traffic traffic{rows.integer(row, "calls"), rows.integer(row, "errors"),
                  rows.integer(row, "total_wait_us")};
  visit_counts(rows.raw(row, "histogram"), [&](std::string_view bound, std::int64_t count) {
    traffic.latencies[Traffic::bucket_of(static_cast<double>(parse_integer(bound).value_or(0)))] +=
        count;
  });
  visit_counts(rows.raw(row, "error_codes"), [&](std::string_view code, std::int64_t count) {
    traffic.error_codes[to_utf8(code)] += count;
  });
  return traffic;
}

}  // namespace

void QueryMeter::measure(const Rows& rows, Sample& sample) {
  std::map<Key, Traffic> totals;
  for (int i = 0; i < rows.size(); ++i) {
    const Key key(rows.raw(i, "database"), rows.raw(i, "fingerprint"), rows.integer(i, "since_us"));
    Traffic news = totals[key] = traffic_in(rows, i);
    if (!totals_) continue;
    news.add((*totals_)[key], -1);
    if (news.calls > 0 || news.errors > 0) {
      sample.traffic.statements[statement_name(rows.raw(i, "query"))].add(news);
    } else {
      // A wait is counted when its call starts, and is kept for the reading that has the call.
      totals[key].wait_us -= news.wait_us;
    }
  }
  sample.traffic.seconds =
      std::clamp<std::int64_t>(sample.time - last_read_, 1, TrafficReading::kLongest);
  ticks_to_read_ =
      std::min(kLongestQueryInterval,
               1 + std::max(rows.size() / kQueriesReadASecond,
                            std::ssize(sample.traffic.statements) / kQueriesKeptASecond));
  totals_ = std::move(totals);
  last_read_ = sample.time;
}

void RouteMeter::measure(const Rows& rows, Sample& sample) {
  std::map<std::string, double> totals;
  for (int i = 0; i < rows.size(); ++i) {
    if (rows.raw(i, "target") == "standby") {
      totals[rows.text(i, "host")] += rows.number(i, "requests");
    } else if (std::ranges::count(kReasonsOfReads, rows.raw(i, "reason")) > 0) {
      totals[std::string(metric::kWriter)] += rows.number(i, "requests");
    }
  }
  for (const auto& [host, total] : totals) {
    const double news = totals_ ? total - (*totals_)[host] : 0;
    if (news > 0) sample.measure(metric::kRoutedReads, host, news);
  }
  totals_ = std::move(totals);
}

}  // namespace cistern::insights
