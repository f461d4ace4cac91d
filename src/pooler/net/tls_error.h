#pragma once

#include <string>

namespace cistern {

// Empties this thread's OpenSSL error queue, and returns its first entry: the root cause.
unsigned long take_tls_error();

std::string describe_tls_error(unsigned long error);

}  // namespace cistern
