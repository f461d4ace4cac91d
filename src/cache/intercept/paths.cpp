#include "cache/intercept/paths.h"

#include <charconv>
#include <cstdio>
#include <limits>

namespace cistern::cache {
namespace {

constexpr uint32_t kDefaultTablespace = 1663;
constexpr uint32_t kGlobalTablespace = 1664;
constexpr uint32_t kLastSegment = std::numeric_limits<uint32_t>::max() / kSegmentPages;
constexpr std::array<const char*, kForkCount> kForkSuffixes = {"", "_fsm", "_vm", "_init"};

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The server writes no leading zeros, so a name that has one is another file.
bool take(std::string_view& text, uint32_t& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const size_t digits = end - text.data();
  if (error != std::errc() || (digits > 1 && text.front() == '0')) return false;
  text.remove_prefix(digits);
  return true;
}

}  // namespace

std::string_view plain_path(std::string_view path) {
  while (take(path, "./")) {
  }
  return path;
}

std::optional<uint32_t> Layout::take_tablespace(std::string_view& path) const {
  path = plain_path(path);
  if (take(path, "base/")) return kDefaultTablespace;
  if (take(path, "global/")) return kGlobalTablespace;
  uint32_t tablespace = 0;
  if (take(path, "pg_tblspc/") && take(path, tablespace) && take(path, "/") &&
      take(path, version_folder_) && take(path, "/")) {
    return tablespace;
  }
  return std::nullopt;
}

std::optional<Segment> Layout::segment_at(std::string_view path) const {
  const auto tablespace = take_tablespace(path);
  if (!tablespace) return std::nullopt;
  Segment segment{.fork = {.tablespace = *tablespace}};
  Fork& fork = segment.fork;
  if (*tablespace != kGlobalTablespace && !(take(path, fork.database) && take(path, "/"))) {
    return std::nullopt;
  }
  if (!take(path, fork.relation)) return std::nullopt;
  for (uint32_t number = 1; number < kForkCount && fork.number == 0; ++number) {
    if (take(path, kForkSuffixes[number])) fork.number = number;
  }
  if (take(path, ".") && !(take(path, segment.number) && segment.number > 0)) return std::nullopt;
  if (!path.empty() || segment.number > kLastSegment) return std::nullopt;
  return segment;
}

Path Layout::path_of(const Segment& segment) const {
  Path path{};
  size_t length = 0;
  const auto append = [&](const char* format, auto... values) {
    length += std::snprintf(&path[length], path.size() - length, format, values...);
  };
  const Fork& fork = segment.fork;
  if (fork.tablespace == kGlobalTablespace) {
    append("%s/", "global");
  } else if (fork.tablespace == kDefaultTablespace) {
    append("base/%u/", fork.database);
  } else {
    append("pg_tblspc/%u/%s/%u/", fork.tablespace, version_folder_, fork.database);
  }
  append("%u%s", fork.relation, kForkSuffixes[fork.number]);
  if (segment.number > 0) append(".%u", segment.number);
  return path;
}

bool Layout::is_temporary(std::string_view path) const {
  if (!take_tablespace(path)) return false;
  if (take(path, "pgsql_tmp/pgsql_tmp")) return true;
  uint32_t number = 0;
  return take(path, number) && take(path, "/t") && take(path, number) && take(path, "_") &&
         take(path, number);
}

}  // namespace cistern::cache
