#include "pooler/sql/dialect.h"

#include <cstring>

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

// Eight bytes at a time, as every request passes here.
bool is_ascii(std::string_view text) {
  std::uint64_t bits = 0;
  for (std::uint64_t eight = 0; text.size() >= sizeof eight; text.remove_prefix(sizeof eight)) {
    std::memcpy(&eight, text.data(), sizeof eight);
    bits |= eight;
  }
  for (const unsigned char c : text) bits |= c;
  return (bits & 0x8080'8080'8080'8080) == 0;
}

bool is_dialect_free(std::string_view sql) { return is_ascii(sql) && !sql.contains('\\'); }

}  // namespace cistern
