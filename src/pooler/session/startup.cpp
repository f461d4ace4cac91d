#include "pooler/session/startup.h"

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

std::unexpected<Refusal> bad_startup(std::string message) {
  return std::unexpected(Refusal{std::string(sqlstate::kProtocolViolation), std::move(message)});
}

// These say who logs in, and where. In another letter case PostgreSQL takes them for settings, and
// finds none. So that no server can take them for more, they go no further than the parser.
constexpr std::array<std::string_view, 4> kLoginFields{"user", "database", "options",
                                                       "replication"};

std::optional<Replication> parse_replication(std::string_view text) {
  if (text == "database") return Replication::Logical;
  const std::string value = text::to_lower(text);
  // PostgreSQL takes any start of a Boolean word that tells it from the others.
  if (value.empty() || value == "o") return std::nullopt;
  const auto begun = [&](std::string_view word) { return word.starts_with(value); };
  if (begun("true") || begun("on") || begun("yes") || begun("1")) return Replication::Physical;
  if (begun("false") || begun("off") || begun("no") || begun("0")) return Replication::None;
  return std::nullopt;
}

bool is_among(std::string_view name, const auto& names) {
  return std::ranges::any_of(
      names, [&](std::string_view each) { return text::equal_ignoring_case(each, name); });
}

struct DateStyle {
  std::string style;
  std::string order;  // or a word that PostgreSQL will refuse
};

DateStyle read_datestyle(std::string_view value) {
  DateStyle parts;
  for (const std::string_view each : text::split(value, ',')) {
    std::string word = text::to_lower(text::trim(each));
    std::erase(word, '"');
    if (word == "iso" || word == "sql" || word == "german" || word.starts_with("postgres")) {
      parts.style = std::move(word);
    } else if (word != "default") {
      parts.order = std::move(word);
    }
  }
  if (parts.style == "german" && parts.order.empty()) parts.order = "dmy";
  return parts;
}

// The last value of a setting holds, but a DateStyle keeps the part of an earlier one that it does
// not name: a driver's "ISO" leaves the order of day and month that its user gave in `options`.
void add_setting(Parameters& settings, std::string_view name, std::string_view value) {
  std::string whole(value);
  if (text::equal_ignoring_case(name, "datestyle")) {
    const DateStyle earlier = read_datestyle(settings.find(name).value_or(""));
    const DateStyle later = read_datestyle(value);
    for (const auto part : {&DateStyle::style, &DateStyle::order}) {
      if ((earlier.*part).empty() || !(later.*part).empty()) continue;
      if (!text::trim(whole).empty()) whole += ", ";
      whole += earlier.*part;
    }
  }
  settings.set(name, whole);
}

// Splits at white space, which a backslash escapes.
std::vector<std::string> split_options(std::string_view options) {
  std::vector<std::string> words;
  bool in_word = false;
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (std::isspace(static_cast<unsigned char>(options[i])) != 0) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (options[i] == '\\') ++i;
    if (i == options.size()) break;
    words.back() += options[i];
  }
  return words;
}

std::expected<Parameters, Refusal> parse_options(std::string_view options) {
  Parameters settings;
  const std::vector<std::string> words = split_options(options);
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::string_view assignment;
    if (words[i] == "-c" && i + 1 < words.size()) {
      assignment = words[++i];
    } else if (words[i].starts_with("-c") || words[i].starts_with("--")) {
      assignment = std::string_view(words[i]).substr(2);
    }
    const std::size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string_view::npos) {
      return bad_startup(
          "unsupported options startup parameter: only '-c config=val' and '--config=val' are "
          "allowed");
    }
    std::string name = text::to_lower(assignment.substr(0, equals));
    std::ranges::replace(name, '-', '_');
    add_setting(settings, name, assignment.substr(equals + 1));
  }
  return settings;
}

}  // namespace

std::string_view replication_name(Replication replication) {
  constexpr std::array<std::string_view, 3> kNames{"none", "physical", "logical"};
  return kNames[static_cast<std::size_t>(replication)];
}

std::expected<Startup, Refusal> parse_startup(std::string_view packet) {
  Reader reader(packet);
  Startup startup;
  startup.protocol = reader.u32();
  if (startup.protocol >> 16 != 3) {
    return bad_startup("unsupported frontend protocol " + std::to_string(startup.protocol >> 16) +
                       "." + std::to_string(startup.protocol & 0xffff));
  }
  bool named_logical = false;
  for (std::string_view name = reader.text(); !name.empty(); name = reader.text()) {
    const std::string_view value = reader.text();
    if (name == "user") {
      startup.user = value;
    } else if (name == "database") {
      startup.database = value;
    } else if (name == "options") {
      startup.options = value;
    } else if (name == "replication") {
      const auto replication = parse_replication(value);
      if (!replication) return bad_startup("invalid value for parameter \"replication\"");
      // As in PostgreSQL, a later "true" does not take back an earlier "database".
      named_logical |= replication == Replication::Logical;
      startup.replication =
          named_logical && replication != Replication::None ? Replication::Logical : *replication;
    } else if (name.starts_with("_pq_.")) {
      startup.protocol_extensions.emplace_back(name);
    } else if (is_among(name, kLoginFields)) {
      return std::unexpected(
          Refusal{"42704", "unrecognized configuration parameter \"" + std::string(name) + '"'});
    } else {
      add_setting(startup.parameters, name, value);
    }
  }
  if (!reader.ok() || !reader.rest().empty()) return bad_startup("invalid startup packet layout");
  if (startup.user.empty()) return bad_startup("no username supplied");
  if (startup.database.empty()) startup.database = startup.user;
  // PostgreSQL cuts both names, even within a character. A user's name that PgBouncer would take
  // may be meant in full, which authentication decides.
  constexpr std::size_t kMaxUserName = 127;
  if (startup.user.size() > kMaxUserName) startup.user.resize(kMaxNameLength);
  if (startup.database.size() > kMaxNameLength) startup.database.resize(kMaxNameLength);
  return startup;
}

void negotiate_protocol(const Startup& startup, Buffer& to_client) {
  if (startup.protocol <= kProtocol32 && startup.protocol_extensions.empty()) return;
  Writer message(to_client, backend::kNegotiateVersion);
  message.u32(std::min(startup.protocol, kProtocol32)).u32(startup.protocol_extensions.size());
  for (const std::string& name : startup.protocol_extensions) message.text(name);
}

Parameters replication_parameters(const Startup& startup, std::span<const std::string> ignored) {
  Parameters parameters;
  startup.parameters.for_each([&](std::string_view name, std::string_view value) {
    if (!is_among(name, ignored)) parameters.set(name, value);
  });
  parameters.set("replication", startup.replication == Replication::Logical ? "database" : "true");
  if (!startup.options.empty()) parameters.set("options", startup.options);
  return parameters;
}

std::expected<Parameters, Refusal> startup_settings(const Startup& startup,
                                                    const SessionRules& rules,
                                                    std::span<const std::string> ignored) {
  const bool lenient = is_among("options", ignored);
  const auto options = parse_options(startup.options);
  if (!options && !lenient) return options;

  Parameters settings;
  std::string problem;
  const auto take = [&](std::string_view name, std::string_view value, bool in_options) {
    const bool tracked =
        std::ranges::find(rules.tracked_parameters, name) != rules.tracked_parameters.end();
    if (is_among(name, ignored) || (in_options && lenient && !tracked)) return;
    if (!tracked && !rules.tracking) {
      problem = in_options ? "unsupported startup parameter in options: "
                           : "unsupported startup parameter: ";
      problem += name;
    }
    std::string kept(value);
    // PostgreSQL takes any bytes as a name at login, but SQL can carry only valid text.
    if (name == "application_name" && text::utf8_prefix(value) < value.size()) {
      std::ranges::replace_if(kept, [](unsigned char c) { return c >= 0x80; }, '?');
    }
    add_setting(settings, name, kept);
  };
  if (options) options->for_each([&](auto name, auto value) { take(name, value, true); });
  startup.parameters.for_each(
      [&](auto name, auto value) { take(text::to_lower(name), value, false); });
  if (!problem.empty()) return bad_startup(std::move(problem));
  return settings;
}

}  // namespace cistern
