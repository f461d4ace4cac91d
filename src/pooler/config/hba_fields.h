#pragma once

#include <expected>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/problem.h"

// The syntax that HBA files, ident files and LDAP options share.

namespace cistern {

struct HbaWord {
  std::string text;     // without quotes
  bool quoted = false;  // it began with one, so it is not a keyword

  bool is(std::string_view keyword) const { return !quoted && text == keyword; }
};

// Words joined by commas. Never empty.
using HbaField = std::vector<HbaWord>;

// Splits one line at blanks, up to any # comment.
std::expected<std::vector<HbaField>, std::string> split_hba_fields(std::string_view line);

// The text of every word, whether commas or blanks separate them.
std::vector<std::string> words_of(std::span<const HbaField> fields);

struct HbaLine {
  Origin origin;
  std::vector<HbaField> fields;  // never empty
};

// Splits a file, joining each line that ends in a backslash to the next.
std::vector<HbaLine> split_hba_lines(std::string_view text, const std::string& path,
                                     Problems& errors);

}  // namespace cistern
