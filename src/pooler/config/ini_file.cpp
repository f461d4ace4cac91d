#include "pooler/config/ini_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "pooler/config/text.h"
#include "pooler/config/values.h"

namespace cistern {
namespace {

constexpr std::string_view kSectionNames[] = {"pgbouncer", "databases", "users", "peers",
                                              "classes"};
constexpr std::size_t kMaxIncludeDepth = 10;

class IniReader {
 public:
  explicit IniReader(Problems& errors) : errors_(errors) {}

  std::vector<IniEntry> read(const std::string& path) {
    const auto contents = text::read_file(path);
    if (!contents) {
      fail({path}, "cannot read the file: " + contents.error());
      return {};
    }
    read_lines(path, *contents);
    // This also keeps RELOAD from taking a file that has been emptied.
    if (!saw_main_) fail({path}, "there is no [pgbouncer] section");
    return std::move(entries_);
  }

 private:
  void read_lines(const std::string& path, std::string_view contents) {
    open_files_.push_back(path);
    for (const auto& [number, line] : text::lines_of(contents)) {
      if (text::is_blank_or_comment(line)) continue;
      const Origin origin{path, number};
      switch (line[0]) {
        case '[': read_header(line, origin); break;
        case '%': read_directive(line, origin); break;
        default: read_entry(line, origin);
      }
    }
    open_files_.pop_back();
  }

  void read_header(std::string_view rest, const Origin& origin) {
    saw_header_ = true;
    section_.reset();
    const std::string_view name = text::take_until(rest, "]").substr(1);
    if (rest.empty()) return fail(origin, "the section header has no closing ]");
    const auto section = values::parse_keyword<IniSection>(name, kSectionNames);
    if (!section) return fail(origin, "unknown section: " + section.error());
    if (!text::is_blank_or_comment(rest.substr(1))) fail(origin, "unexpected text after ]");
    section_ = *section;
    saw_main_ |= section_ == IniSection::Main;
  }

  void read_directive(std::string_view rest, const Origin& origin) {
    if (!text::equal_ignoring_case(text::take_until(rest, text::kBlanks), "%include")) {
      return fail(origin, "unknown directive; the only one is %include FILE");
    }
    const std::string path(values::unquoted(text::trim(rest)));
    if (path.empty()) return fail(origin, "%include needs a file name");
    if (std::ranges::count(open_files_, path) > 0) {
      return fail(origin, fmt::format("\"{}\" includes itself", path));
    }
    if (open_files_.size() > kMaxIncludeDepth) {
      return fail(origin, fmt::format("%include is nested more than {} deep", kMaxIncludeDepth));
    }
    const auto contents = text::read_file(path);
    if (!contents) {
      return fail(origin, fmt::format("cannot include \"{}\": {}", path, contents.error()));
    }
    read_lines(path, *contents);
  }

  void read_entry(std::string_view rest, const Origin& origin) {
    if (!saw_header_) return fail(origin, "this line needs a section header above it");
    if (!section_) return;  // its header has been reported

    const std::optional<std::string> key = rest[0] == '"' || rest[0] == '\''
                                               ? text::take_quoted(rest)
                                               : std::string(text::take_until(rest, "= \t"));
    rest = text::trim(rest);
    if (!key || key->empty() || !rest.starts_with('=')) {
      return fail(origin, "expected name = value; a name with blanks needs double quotes");
    }
    entries_.push_back({*section_, *key, std::string(text::trim(rest.substr(1))), origin});
  }

  void fail(const Origin& origin, std::string message) {
    errors_.push_back(origin.problem(std::move(message)));
  }

  Problems& errors_;
  std::vector<IniEntry> entries_;
  std::vector<std::string> open_files_;
  std::optional<IniSection> section_;  // as in PgBouncer, it carries into and out of %include
  bool saw_header_ = false;
  bool saw_main_ = false;
};

}  // namespace

std::vector<IniEntry> read_ini(const std::string& path, Problems& errors) {
  return IniReader(errors).read(path);
}

}  // namespace cistern
