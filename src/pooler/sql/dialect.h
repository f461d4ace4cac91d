#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cistern {

// The settings of a session that decide where its tokens end.
struct Dialect {
  // In these client encodings, a character's later bytes may look like ASCII, even a backslash.
  enum class Multibyte : std::uint8_t { None, ShiftJis, Pairs };

  static Dialect of(std::string_view client_encoding, std::string_view server_encoding,
                    bool standard_strings);

  // `sql` with every byte of every multibyte character above 127, so that it splits into the tokens
  // that the server finds after converting it. It is `sql` itself, or lies in `storage`.
  std::string_view mask(std::string_view sql, std::string& storage) const;

  bool operator==(const Dialect&) const = default;

  bool standard_strings = true;
  Multibyte multibyte = Multibyte::None;
  bool converted = false;  // the server's bytes for a name that is not ASCII are other ones
};

// Whether every dialect reads `sql` alike.
bool is_dialect_free(std::string_view sql);
bool is_ascii(std::string_view text);

}  // namespace cistern
