#include "pooler/sql/dialect.h"

#include <algorithm>

namespace cistern {

Dialect Dialect::of(std::string_view client_encoding, std::string_view server_encoding,
                    bool standard_strings) {
  Dialect dialect{.standard_strings = standard_strings};
  if (client_encoding == "SJIS" || client_encoding == "SHIFT_JIS_2004") {
    dialect.multibyte = Multibyte::ShiftJis;
  }
  // GB18030's characters of four bytes read as two pairs.
  for (const std::string_view name : {"BIG5", "GBK", "GB18030", "UHC", "JOHAB"}) {
    if (client_encoding == name) dialect.multibyte = Multibyte::Pairs;
  }
  dialect.converted = client_encoding != server_encoding && client_encoding != "SQL_ASCII" &&
                      server_encoding != "SQL_ASCII";
  return dialect;
}

std::string_view Dialect::mask(std::string_view sql, std::string& storage) const {
  if (multibyte == Multibyte::None) return sql;
  storage = sql;
  for (std::size_t i = 0; i + 1 < storage.size(); ++i) {
    const auto lead = static_cast<unsigned char>(storage[i]);
    const bool katakana = multibyte == Multibyte::ShiftJis && lead >= 0xa1 && lead <= 0xdf;
    if (lead >= 0x80 && !katakana) storage[++i] |= '\x80';
  }
  return storage;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

// No branch, so that the compiler can take many bytes at a time.
bool is_dialect_free(std::string_view sql) {
  unsigned char found = 0;
  for (const unsigned char c : sql) found |= c | (c == '\\' ? 0x80 : 0);
  return found < 0x80;
}

}  // namespace cistern
