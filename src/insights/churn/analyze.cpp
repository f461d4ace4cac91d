#include "insights/churn/analyze.h"

#include <fmt/format.h>

#include <memory>
#include <set>

#include "insights/churn/advice.h"
#include "insights/churn/tally.h"
#include "insights/logs/event_orderer.h"
#include "insights/logs/file_set.h"
#include "insights/logs/input.h"
#include "insights/logs/parser.h"
#include "insights/logs/repeat_filter.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::size_t kMinutesInSeconds = 2 * 24 * 60 + 60;
constexpr std::size_t kMostFileNotes = 10;
constexpr std::int64_t kClockStepMs = 60'000;
constexpr std::string_view kLanguageRemedy =
    "Set lc_messages = 'C' in postgresql.conf and reload the server.";

std::string shown_name(const LogFile& file) {
  return file.path == "-" ? "standard input" : printable(file.path);
}

// One pass over the logs. PostgreSQL's lines and a pooler's are counted apart, since a client of
// the one is not a client of the other.
class LogSurvey {
 public:
  explicit LogSurvey(const ChurnRequest& request)
      : request_(request),
        postgres_(Source::Postgres, request.window, minutes_in_seconds()),
        pooler_(Source::Pooler, request.window, minutes_in_seconds()) {}

  Result<Report> run() {
    const auto files = find_logs(request_.paths, prefix());
    if (!files) return failure(printable(files.error()));
    for (const LogFile& file : *files) total_size_ += file.size;
    RepeatFilter repeats(*files);
    for (std::size_t i = 0; i < files->size(); ++i) {
      repeats.start(i);
      read((*files)[i], repeats);
      repeats.finish();
    }

    const bool only_pooler = !postgres_.has_connection_lines() && pooler_.has_connection_lines();
    const Source source = request_.source.value_or(only_pooler ? Source::Pooler : Source::Postgres);
    Tally& tally = source == Source::Pooler ? pooler_ : postgres_;
    if (!tally.has_connection_lines()) return failure(explain_no_connection_lines(source));
    if (!tally.has_counts()) return failure(explain_empty_window(tally));

    Report report = std::move(tally).finish();
    report.advice = advise(report);
    report.files = files_;
    report.bytes = bytes_;
    report.lines = lines_;
    report.skipped_lines = skipped_ + translated_;
    report.formats.assign(formats_.begin(), formats_.end());
    add_input_notes(report);
    add_coverage_notes(report);
    return report;
  }

 private:
  std::size_t minutes_in_seconds() const {
    return request_.keep_every_second ? SIZE_MAX : kMinutesInSeconds;
  }
  const PrefixPattern* prefix() const { return request_.prefix ? &*request_.prefix : nullptr; }

  void read(const LogFile& file, RepeatFilter& repeats) {
    std::optional<Timestamp> previous, step_back;
    EventOrderer orderer([&](const Event& event) {
      if (!repeats.is_new(event)) return;
      (event.source == Source::Pooler ? pooler_ : postgres_).add(event);
      if (!event.time) return;
      if (previous && !step_back && event.time->ms < previous->ms - kClockStepMs) {
        step_back = previous;
      }
      previous = event.time;
    });
    LogParser parser([&](const Event& event) { orderer.add(event); }, prefix(), file.written);
    std::int64_t bytes = 0;
    const auto outcome = read_log(file.path, [&](std::string_view piece, std::int64_t position) {
      parser.feed(piece);
      bytes += std::ssize(piece);
      if (request_.on_progress) request_.on_progress(done_size_ + position, total_size_);
      return true;
    });
    parser.finish();
    orderer.finish();
    done_size_ += file.size;

    if (std::string note = explain_unread(file, outcome, parser.summary()); !note.empty()) {
      if (first_unread_.empty()) first_unread_ = note;
      note_file(std::move(note));
    }
    if (step_back) {
      note_file(
          fmt::format("In {}, time goes back after {}: the clock was set, or files were "
                      "joined out of order. Where times repeat, their counts add up.",
                      shown_name(file), iso_time(step_back->second(), step_back->offset)));
    }
    if (orderer.failed()) {
      note_file(
          fmt::format("{} lists its newest entries first, and /tmp had no room to turn it round, "
                      "so the figures may be off. Make room, or export it oldest first.",
                      shown_name(file)));
    }
    if (const LogFile* original = repeats.original()) {
      note_file(fmt::format("{}{} was left out: {} holds the same entries.",
                            repeats.only_repeats() ? "" : "The start of ", shown_name(file),
                            shown_name(*original)));
    }
    if (!repeats.only_repeats()) absorb(file, parser, bytes);
  }

  // Why a file was not read to its end, or was not understood at all. Empty if it was.
  std::string explain_unread(const LogFile& file, const Result<>& outcome,
                             const ParseSummary& summary) const {
    if (!outcome && summary.lines == 0) {
      return fmt::format("{} cannot be read: {}.", shown_name(file), printable(outcome.error()));
    }
    if (!outcome) {
      return fmt::format("{} could be read only as far as line {}: {}.", shown_name(file),
                         count_text(summary.lines), printable(outcome.error()));
    }
    if (summary.has_entries || summary.translated > summary.skipped || summary.lines == 0) {
      return {};
    }
    if (request_.prefix) {
      return fmt::format("The lines of {} do not match --prefix.", shown_name(file));
    }
    return fmt::format(
        "{} is in no format that can be read: no line looks like the log of PostgreSQL or a "
        "pooler. If it is one, unpack it or save it as UTF-8 text, as `iconv -f UTF-16LE -t UTF-8` "
        "does for UTF-16 without a byte-order mark.",
        shown_name(file));
  }

  void absorb(const LogFile& file, const LogParser& parser, std::int64_t bytes) {
    const ParseSummary& summary = parser.summary();
    if (skipped_ == 0 && summary.skipped > 0) {
      first_skipped_ =
          fmt::format("line {} of {}: {}", summary.first_skipped_line, shown_name(file),
                      shorten(printable(summary.first_skipped), 120));
    }
    if (translated_ == 0) first_translated_ = shorten(printable(summary.first_translated), 120);
    ++files_;
    bytes_ += bytes;
    lines_ += summary.lines;
    skipped_ += summary.skipped;
    translated_ += summary.translated;
    formats_.insert(summary.formats.begin(), summary.formats.end());
    zones_.insert(parser.doubtful_zones().begin(), parser.doubtful_zones().end());
  }

  void note_file(std::string note) {
    if (++file_note_count_ <= kMostFileNotes) file_notes_.push_back(std::move(note));
  }

  std::string explain_no_connection_lines(Source source) const {
    if (!first_unread_.empty() && translated_ <= skipped_) return first_unread_;
    if (translated_ > 0) {
      return fmt::format(
          "the log's messages are translated, and only English ones can be read:\n"
          "  {}\n{}",
          first_translated_, kLanguageRemedy);
    }
    if (source == Source::Postgres && pooler_.has_connection_lines()) {
      return "the logs hold only a pooler's connection lines; leave out --source";
    }
    std::string message =
        lines_ == 0 ? "the log is empty, so it has no connection lines."
                    : fmt::format("no connection lines in {}.", count_text(lines_, "line"));
    if (postgres_.failed_logins() > 0) {
      message +=
          fmt::format(" It shows only {}.", count_text(postgres_.failed_logins(), "failed login"));
    }
    if (skipped_ > 0 && skipped_ * 2 > lines_) {
      return message + fmt::format("\n{} of them {}, starting at {}", count_text(skipped_),
                                   request_.prefix
                                       ? "do not match --prefix"
                                       : "do not look like the log of PostgreSQL or a pooler",
                                   first_skipped_);
    }
    return message +
           "\nSet log_connections = on and log_disconnections = on in postgresql.conf (or "
           "in the pooler's\nconfiguration), reload, and let the log gather some traffic.";
  }

  static std::string explain_empty_window(const Tally& tally) {
    const auto extent = tally.extent();
    if (!extent) return "--since and --until need times in the log; add %m to log_line_prefix";
    const auto& [first, last] = *extent;
    return fmt::format(
        "no connection lines lie between --since and --until; the log runs from {} to {}",
        iso_time(first.second(), first.offset), iso_time(last.second(), last.offset));
  }

  void add_input_notes(Report& report) const {
    std::vector<std::string>& notes = report.notes = file_notes_;
    if (file_note_count_ > kMostFileNotes) {
      notes.push_back(
          fmt::format("{} more notes on files are not shown.", file_note_count_ - kMostFileNotes));
    }
    if (skipped_ > 0) {
      notes.push_back(fmt::format("Skipped {} that could not be read. The first is {}",
                                  count_text(skipped_, "line"), first_skipped_));
    }
    if (translated_ > 0) {
      notes.push_back(fmt::format("Skipped {} in another language, so counts may be low. {}",
                                  count_text(translated_, "line"), kLanguageRemedy));
    }
    if (!zones_.empty()) {
      notes.push_back(
          fmt::format("The zone name {} is ambiguous or unknown. If the times shown are "
                      "off, set TZ to the server's log_timezone and run again.",
                      fmt::join(zones_, ", ")));
    }
    if (!request_.source && report.source == Source::Postgres && pooler_.has_connection_lines()) {
      notes.emplace_back(
          "These are PostgreSQL's connections. The logs also hold a pooler's: see "
          "them with --source pooler.");
    }
  }

  static void add_coverage_notes(Report& report) {
    if (report.basis != "authorized") {
      report.notes.push_back(fmt::format(
          "The log does not show logins being authorized, so connections are estimated from its "
          "\"{}\" lines. Set log_connections = on.",
          report.basis));
    }
    if (report.totals[Disconnections] == 0) {
      report.notes.emplace_back(
          "There are no disconnections, so session lengths and concurrency "
          "are unknown. Set log_disconnections = on.");
    }
    if (!report.timed()) {
      report.notes.emplace_back(
          "The lines have no time, so rates are unknown. Add %m to log_line_prefix.");
    } else if (const std::int64_t silent = report.last - report.first + 1 - report.seconds;
               silent > 0) {
      report.notes.push_back(fmt::format("Averages leave out {} in which the log is silent.",
                                         duration_text(static_cast<double>(silent) * 1000)));
    }
  }

  const ChurnRequest& request_;
  Tally postgres_;
  Tally pooler_;
  std::int64_t total_size_ = 0, done_size_ = 0;
  std::int64_t files_ = 0, bytes_ = 0, lines_ = 0, skipped_ = 0, translated_ = 0;
  std::string first_skipped_, first_translated_, first_unread_;
  std::set<std::string_view> formats_;
  std::set<std::string> zones_;
  std::vector<std::string> file_notes_;
  std::size_t file_note_count_ = 0;
};

}  // namespace

Result<Report> analyze(const ChurnRequest& request) {
  return std::make_unique<LogSurvey>(request)->run();
}

}  // namespace cistern::insights
