#include "insights/logs/timestamp.h"

#include <algorithm>
#include <chrono>
#include <ctime>

#include "insights/logs/scan.h"

namespace cistern::insights {
namespace {

struct NamedZone {
  std::string_view name;
  int minutes;
  bool ambiguous = false;
};

// The abbreviations of the tz database. It spells every other zone as a number.
constexpr NamedZone kZones[] = {
    {"UTC", 0},    {"GMT", 0},     {"UCT", 0},     {"WET", 0},          {"WEST", 60},
    {"BST", 60},   {"CET", 60},    {"CEST", 120},  {"MET", 60},         {"MEST", 120},
    {"EET", 120},  {"EEST", 180},  {"MSK", 180},   {"WAT", 60},         {"CAT", 120},
    {"SAST", 120}, {"EAT", 180},   {"IDT", 180},   {"PKT", 300},        {"IST", 330, true},
    {"WIB", 420},  {"WITA", 480},  {"WIT", 540},   {"HKT", 480},        {"JST", 540},
    {"KST", 540},  {"AWST", 480},  {"ACST", 570},  {"ACDT", 630},       {"AEST", 600},
    {"AEDT", 660}, {"ChST", 600},  {"NZST", 720},  {"NZDT", 780},       {"NST", -210},
    {"NDT", -150}, {"AST", -240},  {"ADT", -180},  {"EST", -300},       {"EDT", -240},
    {"CDT", -300}, {"MST", -420},  {"MDT", -360},  {"CST", -360, true}, {"PST", -480},
    {"PDT", -420}, {"AKST", -540}, {"AKDT", -480}, {"HST", -600},       {"HDT", -540},
    {"SST", -660}};

// The value of the two digits at `at`, or a negative number.
int pair_at(std::string_view text, std::size_t at) {
  if (at + 2 > text.size() || !is_digit(text[at]) || !is_digit(text[at + 1])) return -10000;
  return (text[at] - '0') * 10 + (text[at + 1] - '0');
}

std::optional<std::int64_t> day_number(int year, int month, int day) {
  if (year < 1970 || month < 1 || day < 1) return std::nullopt;
  const auto date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count();
}

int take_milliseconds(std::string_view& text) {
  if (text.size() < 2 || text[0] != '.' || !is_digit(text[1])) return 0;
  text.remove_prefix(1);
  const std::string_view digits = take_while(text, is_digit);
  int ms = 0;
  for (std::size_t i = 0; i < 3; ++i) ms = ms * 10 + (i < digits.size() ? digits[i] - '0' : 0);
  return ms;
}

// "10:00:00.123" as milliseconds since midnight.
std::optional<int> take_time_of_day(std::string_view& text) {
  if (text.size() < 8 || text[2] != ':' || text[5] != ':') return std::nullopt;
  const int hour = pair_at(text, 0), minute = pair_at(text, 3), second = pair_at(text, 6);
  if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 60) {
    return std::nullopt;
  }
  text.remove_prefix(8);
  return ((hour * 60 + minute) * 60 + second) * 1000 + take_milliseconds(text);
}

// "+03", "+0530" or "+05:30". In RDS's prefix a colon and an address follow the zone, so that
// "+03:10.0.0.1" must stay "+03".
std::optional<int> take_numeric_zone(std::string_view& text) {
  const int hours = pair_at(text, 1);
  if (hours < 0 || hours > 15 || (text[0] != '+' && text[0] != '-')) return std::nullopt;
  const bool colon = text.size() > 3 && text[3] == ':';
  std::size_t length = colon ? 6 : 5;
  int minutes = pair_at(text, length - 2);
  const bool runs_on = text.size() > length && (is_digit(text[length]) || text[length] == '.');
  if (minutes < 0 || minutes > 45 || minutes % 15 != 0 || runs_on) {
    minutes = 0;
    length = 3;
  }
  const int sign = text[0] == '-' ? -1 : 1;
  text.remove_prefix(length);
  return sign * (hours * 60 + minutes) * 60;
}

// The offset that the local zone gives `name` in the winter or the summer before `time`.
std::optional<int> local_meaning(std::string_view name, std::int64_t time) {
  tzset();
  for (int quarter = 0; quarter < 4; ++quarter) {
    const std::time_t then = time - quarter * 91 * 86400;
    std::tm parts{};
    if (localtime_r(&then, &parts) != nullptr && name == parts.tm_zone) return parts.tm_gmtoff;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Timestamp> TimestampReader::take_calendar(std::string_view& text) {
  if (text.size() < 19 || text[4] != '-' || text[7] != '-') return std::nullopt;
  if (text[10] != ' ' && text[10] != 'T') return std::nullopt;
  const auto day =
      day_number(pair_at(text, 0) * 100 + pair_at(text, 2), pair_at(text, 5), pair_at(text, 8));
  std::string_view rest = text.substr(11);
  const auto time_of_day = take_time_of_day(rest);
  if (!day || !time_of_day) return std::nullopt;
  const std::int64_t wall_ms = *day * 86'400'000 + *time_of_day;
  const std::optional<int> offset = take_zone(rest);
  text = rest;
  return offset ? Timestamp{wall_ms - *offset * 1000, *offset} : from_local(wall_ms);
}

std::optional<Timestamp> TimestampReader::take_epoch(std::string_view& text) {
  if (text.size() < 14 || text[10] != '.' || !is_digit(text[13])) return std::nullopt;
  std::string_view rest = text;
  const std::int64_t seconds = take_number(rest);
  if (text.size() - rest.size() != 10 || pair_at(rest, 1) < 0) return std::nullopt;
  const int ms = take_milliseconds(rest);
  text = rest;
  return Timestamp{seconds * 1000 + ms, 0};
}

std::optional<Timestamp> TimestampReader::take_syslog(std::string_view& text) {
  static constexpr std::string_view kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";
  if (text.size() < 15 || text[3] != ' ' || !is_upper(text[0])) return std::nullopt;
  const std::size_t month = kMonths.find(text.substr(0, 3));
  if (month == kNowhere) return std::nullopt;
  std::string_view rest = text.substr(text[4] == ' ' ? 5 : 4);
  const std::int64_t day = take_number(rest);
  if (day > 31 || !take(rest, " ")) return std::nullopt;
  const auto time_of_day = take_time_of_day(rest);
  if (!time_of_day) return std::nullopt;

  // Two days of slack cover any zone. February 29th may be eight years back.
  const std::int64_t latest_day = written_ / 86400 + 2;
  const int latest_year = 1971 + static_cast<int>(latest_day / 365);
  for (int year = latest_year; year > latest_year - 12; --year) {
    const auto date = day_number(year, static_cast<int>(month / 3) + 1, static_cast<int>(day));
    if (!date || *date > latest_day) continue;
    text = rest;
    return from_local(*date * 86'400'000 + *time_of_day);
  }
  return std::nullopt;
}

std::optional<int> TimestampReader::take_zone(std::string_view& text) {
  if (take(text, "Z")) return 0;
  std::string_view rest = text;
  const bool spaced = take(rest, " ");
  if (rest.empty()) return std::nullopt;
  std::optional<int> offset;
  if (spaced && is_upper(rest[0])) {
    const std::string_view name = take_while(rest, is_letter);
    if (name.size() >= 3 && name.size() <= 5 && is_upper(name.back())) offset = named_offset(name);
  } else {
    offset = take_numeric_zone(rest);
  }
  if (offset) text = rest;
  return offset;
}

int TimestampReader::named_offset(std::string_view name) {
  if (name == last_zone_) return last_zone_offset_;
  last_zone_ = name;
  if (const auto local = local_meaning(name, written_)) return last_zone_offset_ = *local;
  const auto* zone = std::ranges::find(kZones, name, &NamedZone::name);
  const bool known = zone != std::end(kZones);
  if ((!known || zone->ambiguous) && doubtful_zones_.size() < 8) doubtful_zones_.emplace(name);
  return last_zone_offset_ = known ? zone->minutes * 60 : 0;
}

Timestamp TimestampReader::from_local(std::int64_t wall_ms) {
  const std::int64_t minute = wall_ms / 60'000;
  if (minute != last_local_minute_) {
    // When clocks go back an hour repeats. Staying with the offset in force until the wall clock
    // itself goes back puts both passes through that hour in their right places.
    const std::time_t wall = minute * 60;
    const auto offset_at = [](std::time_t time) {
      std::tm parts{};
      localtime_r(&time, &parts);
      return static_cast<int>(parts.tm_gmtoff);
    };
    tzset();
    const int before = offset_at(wall - 86400), after = offset_at(wall + 86400);
    const bool before_fits = offset_at(wall - before) == before;
    const bool after_fits = offset_at(wall - after) == after;
    const bool second_pass =
        minute < last_local_minute_ - 1 || (last_local_minute_ >= 0 && last_local_offset_ == after);
    last_local_offset_ = !before_fits || (after_fits && second_pass) ? after : before;
    last_local_minute_ = minute;
  }
  return {wall_ms - last_local_offset_ * 1000, last_local_offset_};
}

}  // namespace cistern::insights
