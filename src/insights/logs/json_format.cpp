#include "insights/logs/json_format.h"

#include <simdjson.h>

#include "insights/logs/csv_format.h"
#include "insights/logs/pooler_message.h"
#include "insights/logs/postgres_message.h"
#include "insights/logs/scan.h"
#include "insights/logs/severity.h"
#include "insights/text/encoding.h"

namespace cistern::insights {
namespace {

// Whether a line that is not JSON is stderr under a log_line_prefix that looks like JSON. In an
// object that was cut short, a severity can stand only inside a string.
bool has_json_prefix(std::string_view line) {
  const auto parts = split_at_severity(line);
  if (!parts) return false;
  bool inside_string = false;
  for (std::size_t i = 0; i < parts->prefix.size(); ++i) {
    inside_string ^= parts->prefix[i] == '"';
    if (parts->prefix[i] == '\\') ++i;
  }
  return !inside_string;
}

}  // namespace

struct JsonFormat::Fields {
  std::string_view time, user, database, host, application, severity, message, context;
  std::string_view payload;  // a line of text in an envelope
  std::string_view program;
  std::string_view level;  // Azure's severity, of a message that may repeat it after a prefix
  bool prefix_apart = false;
  std::string_view format = "jsonlog";
  std::int64_t epoch_ms = 0;
  std::uint64_t pid = 0;

  void collect(simdjson::dom::object object) {
    std::optional<simdjson::dom::object> wrapped;
    for (const auto [key, value] : object) {
      std::string_view text;
      double number = 0;  // Cloud Logging keeps no integers
      simdjson::dom::object inner;
      if (value.get(text) == simdjson::SUCCESS) {
        set_text(key, text);
      } else if (value.get(number) == simdjson::SUCCESS) {
        if (number < 0 || number > 1e18) continue;
        if (key == "pid" || key == "process_id" || key.starts_with("processId") ||
            key == "ProcessId") {
          pid = static_cast<std::uint64_t>(number);
        }
        if (key == "timestamp") epoch_ms = static_cast<std::int64_t>(number);
      } else if ((key == "record" || key == "jsonPayload" || key == "properties") &&
                 value.get(inner) == simdjson::SUCCESS) {
        format = key == "record"       ? "CloudNativePG"
                 : key == "properties" ? "Azure"
                                       : "Cloud Logging";
        wrapped = inner;
      }
    }
    // Last, so that the server's own time replaces the wrapper's.
    if (wrapped) collect(*wrapped);
  }

  [[gnu::flatten]] void set_text(std::string_view key, std::string_view text) {
    if (key == "timestamp" || key == "log_time" || key == "time") {
      time = text;
    } else if (key == "user" || key == "user_name") {
      user = text;
    } else if (key == "dbname" || key == "database_name") {
      database = text;
    } else if (key == "remote_host") {
      host = text;
    } else if (key == "error_severity") {
      severity = text;
    } else if (key == "message" || (key == "msg" && text != "record")) {
      message = text;
    } else if (key == "application_name") {
      application = text;
    } else if (key == "context") {
      context = text;
    } else if (key == "connection_from") {
      host = without_port(text);
    } else if (key == "process_id" || key == "pid" || key == "_PID") {
      pid = take_number(text);
    } else if (key == "textPayload" || key == "MESSAGE" || key == "log") {
      payload = text;
      format = key == "textPayload" ? "Cloud SQL" : key == "log" ? "Docker" : "journald";
    } else if (key == "SYSLOG_IDENTIFIER") {
      program = text;
    } else if (key == "__REALTIME_TIMESTAMP") {
      epoch_ms = take_number(text) / 1000;
    } else {
      set_azure_text(key, text);
    }
  }

  // Log Analytics has its own spellings of the keys.
  void set_azure_text(std::string_view key, std::string_view text) {
    if (key == "errorLevel" || key == "errorLevel_s" || key == "ErrorLevel") {
      level = text;
      format = "Azure";
    } else if (key == "Message") {
      message = text;
    } else if (key == "TimeGenerated") {
      time = text;
    } else if (key == "prefix" || key == "domain") {
      prefix_apart = true;
    }
  }
};

struct JsonFormat::Decoder {
  simdjson::dom::parser parser;
  TextDecoder utf8;  // PostgreSQL logs each database's text in that database's encoding

  // The views in `fields` last until the next call.
  bool decode(std::string_view bytes, Fields& fields) {
    const std::string_view text = utf8.decode(bytes, true);
    simdjson::dom::object object;
    const auto error = parser.parse(text.data(), text.size()).get(object);
    if (error == simdjson::SUCCESS) fields.collect(object);
    return error == simdjson::SUCCESS;
  }
};

JsonFormat::JsonFormat(TimestampReader& clock, TextFormat& text)
    : clock_(clock), text_(text), decoder_(std::make_unique<Decoder>()) {}

JsonFormat::~JsonFormat() = default;

Reading JsonFormat::read(std::string_view object, Event& event) {
  Fields fields;
  if (!decoder_->decode(object, fields)) {
    name_ = "stderr";
    return has_json_prefix(object) ? text_.read(object, event) : Reading::Unreadable;
  }
  name_ = fields.format;
  event.session = fields.pid;
  event.time = clock_.take_calendar(fields.time);
  constexpr std::int64_t kYear10000 = 253'402'300'800'000;
  if (!event.time && fields.epoch_ms > 0 && fields.epoch_ms < kYear10000) {
    event.time = Timestamp{fields.epoch_ms};
  }
  if (!fields.level.empty() && (fields.prefix_apart || !split_at_severity(fields.message))) {
    fields.severity = fields.level;
  }
  if (fields.severity.empty()) return read_envelope(fields, event);

  // A message with a context was raised by a function, whatever it claims to be.
  if (!fields.context.empty() && fields.severity == "LOG") return Reading::Other;
  event.user = fields.user;
  event.database = fields.database;
  event.host = fields.host;
  event.application = fields.application;
  return read_postgres_message(fields.severity, fields.message, event);
}

Reading JsonFormat::read_envelope(const Fields& fields, Event& event) {
  std::string_view text = fields.payload.empty() ? fields.message : fields.payload;
  if (name_ == "jsonlog") name_ = "JSON lines";
  // What follows the first line of an entry is the rest of one message.
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  const bool only_ours = fields.program.empty() && !fields.payload.empty();
  return text_.read_forwarded(only_ours ? "postgres" : fields.program, text, event);
}

}  // namespace cistern::insights
