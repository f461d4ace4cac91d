#include "insights/text/escape.h"

#include <fmt/core.h>

#include <algorithm>

#include "insights/text/encoding.h"

namespace cistern::insights {
namespace {

bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

}  // namespace

std::string printable(std::string_view bytes) {
  const std::string text = to_utf8(bytes);
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < 0x20 || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[++i]));
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string html_text(std::string_view text) {
  std::string html;
  for (const char c : to_utf8(text)) {
    switch (c) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      case '\'': html += "&#39;"; break;
      default: html += c;
    }
  }
  return html;
}

std::string csv_cell(std::string_view text) {
  std::string cell = "\"";
  if (!text.empty() && std::string_view("=+-@\t\r\n").contains(text[0])) cell += '\'';
  for (const char c : to_utf8(text)) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::size_t character_count(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

std::string shorten(std::string_view text, std::size_t limit) {
  if (character_count(text) <= limit) return std::string(text);
  std::size_t end = 0;
  for (std::size_t kept = 1; kept < limit;) kept += continues_character(text[++end]) ? 0 : 1;
  return std::string(text.substr(0, end)) + "…";
}

}  // namespace cistern::insights
