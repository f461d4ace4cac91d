#include "pooler/session/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

namespace cistern {
namespace {

// What iconv calls one of PostgreSQL's encodings.
std::string iconv_name(std::string_view encoding) {
  if (encoding.starts_with("WIN")) return "CP" + std::string(encoding.substr(3));
  if (encoding == "SJIS") return "CP932";
  if (encoding == "EUC_JIS_2004") return "EUC-JISX0213";
  if (encoding == "SHIFT_JIS_2004") return "SHIFT_JISX0213";
  std::string name(encoding);
  std::ranges::replace(name, '_', '-');
  return name;
}

}  // namespace

std::optional<std::string> to_client_encoding(std::string_view text, const Parameters& reported) {
  std::string input(text);
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return input;
  const std::string_view from = reported.find("server_encoding").value_or("SQL_ASCII");
  const std::string_view to = reported.find("client_encoding").value_or("SQL_ASCII");
  if (from == to || from == "SQL_ASCII" || to == "SQL_ASCII") return input;

  iconv_t converter = iconv_open(iconv_name(to).c_str(), iconv_name(from).c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string output(4 * input.size(), '\0');  // no character is longer
  char* in = input.data();
  char* out = output.data();
  std::size_t in_left = input.size();
  std::size_t out_left = output.size();
  const bool whole = iconv(converter, &in, &in_left, &out, &out_left) == 0 &&
                     iconv(converter, nullptr, nullptr, &out, &out_left) == 0;
  iconv_close(converter);
  if (!whole) return std::nullopt;
  output.resize(output.size() - out_left);
  return output;
}

}  // namespace cistern
