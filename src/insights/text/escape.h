#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Names and SQL come from a database's users. These functions keep them text wherever they go.
namespace cistern::insights {

// UTF-8 with control characters, which a terminal would obey, spelled as \xNN.
std::string printable(std::string_view bytes);

// Safe between tags and inside a quoted attribute.
std::string html_text(std::string_view text);

// A quoted cell. Text that a spreadsheet would run as a formula gets an apostrophe in front.
std::string csv_cell(std::string_view text);

// The number of characters in valid UTF-8.
std::size_t character_count(std::string_view text);

// Valid UTF-8 cut to `limit` characters, ending in an ellipsis if anything was cut.
std::string shorten(std::string_view text, std::size_t limit);

}  // namespace cistern::insights
