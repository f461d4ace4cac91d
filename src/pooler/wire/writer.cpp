#include "pooler/wire/writer.h"

namespace cistern {

void write_error(Buffer& out, std::string_view severity, std::string_view code,
                 std::string_view text) {
  Writer error(out, backend::kError);
  error.byte('S').text(severity).byte('V').text(severity).byte('C').text(code);
  error.byte('M').text(text.substr(0, text.find('\0'))).byte('\0');
}

void write_notice(Buffer& out, std::string_view text, std::string_view detail) {
  Writer notice(out, backend::kNotice);
  notice.byte('S').text("NOTICE").byte('V').text("NOTICE").byte('C').text(sqlstate::kSuccess);
  notice.byte('M').text(text);
  if (!detail.empty()) notice.byte('D').text(detail);
  notice.byte('\0');
}

void write_ready(Buffer& out, char status) {
  const char message[] = {backend::kReady, 0, 0, 0, 5, status};
  out.append({message, sizeof message});
}

void write_parameter_status(Buffer& out, std::string_view name, std::string_view value) {
  Writer(out, backend::kParameterStatus).text(name).text(value);
}

void write_authentication(Buffer& out, AuthCode code, std::string_view data) {
  Writer(out, backend::kAuthentication).u32(static_cast<std::uint32_t>(code)).bytes(data);
}

}  // namespace cistern
