// PostgreSQL's and the pooler's logs, in every format.

#include "insights/logs/parser.h"
#include "target.h"

namespace cistern::fuzz {
namespace {

using namespace insights;

std::string events_in(std::string_view log, const PrefixPattern* prefix, std::size_t piece) {
  std::string events;
  LogParser parser(
      [&](const Event& event) {
        events += std::to_string(static_cast<int>(event.kind)) + ' ' +
                  std::to_string(event.time.value_or(Timestamp{}).ms) + ' ' +
                  std::to_string(event.session);
        for (const auto text : {event.user, event.database, event.host, event.application}) {
          events.append(" ").append(text);
        }
      },
      prefix, 1'772'445'600);
  // The layout and the line ending are guessed from whatever has come with the first line.
  const std::size_t head = std::min(log.find('\n', 16), log.size() - 1) + 1;
  const auto feed = [&](std::string_view part) { parser.feed(part); };
  in_pieces(log.substr(0, head), kInOnePiece, feed);
  in_pieces(log.substr(head), piece, feed);
  parser.finish();
  return events;
}

// A line with a log_line_prefix, which may be empty, and then the log.
void log_lines(std::string_view input) {
  const std::string_view setting = take_part(input);
  const auto pattern = PrefixPattern::compile(setting);
  const PrefixPattern* prefix = pattern && !setting.empty() ? &*pattern : nullptr;
  require(events_in(input, prefix, kInOnePiece) == events_in(input, prefix, 1 + input.size() % 23),
          "a log may be split anywhere");
}

}  // namespace

std::vector<Target> targets() { return {{"log_lines", log_lines}}; }

}  // namespace cistern::fuzz
