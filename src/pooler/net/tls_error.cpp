#include "pooler/net/tls_error.h"

#include <openssl/err.h>

#include <cstring>

namespace cistern {

unsigned long take_tls_error() {
  const unsigned long error = ERR_peek_error();
  if (error != 0) ERR_clear_error();
  return error;
}

std::string describe_tls_error(unsigned long error) {
  if (ERR_SYSTEM_ERROR(error)) return std::strerror(ERR_GET_REASON(error));
  const char* reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "unknown TLS error";
}

}  // namespace cistern
