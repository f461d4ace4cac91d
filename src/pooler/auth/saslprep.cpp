#include "pooler/auth/saslprep.h"

#include <idn-free.h>
#include <stringprep.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace cistern {
namespace {

// The RFC looks for prohibited text after normalizing, but PostgreSQL looks before. For a few
// hundred characters, Hebrew and Arabic presentation forms among them, that gives other keys.
std::vector<Stringprep_profile> steps_before_normalizing() {
  std::vector<Stringprep_profile> steps;
  for (const Stringprep_profile* step = stringprep_saslprep;; ++step) {
    if (step->operation != STRINGPREP_NFKC) steps.push_back(*step);
    if (step->operation == Stringprep_profile_steps{}) return steps;
  }
}

}  // namespace

std::string saslprep(std::string_view password) {
  std::string raw(password);
  // SASLprep leaves ASCII alone or refuses it, and either way it is used as it is.
  const bool ascii = std::ranges::all_of(raw, [](unsigned char c) { return c < 0x80; });
  if (ascii || raw.contains('\0')) return raw;

  static const std::vector<Stringprep_profile> steps = steps_before_normalizing();
  std::string mapped = raw;  // mapping never lengthens it
  const int outcome =
      stringprep(mapped.data(), mapped.size() + 1, STRINGPREP_NO_UNASSIGNED, steps.data());
  if (outcome != STRINGPREP_OK || mapped.front() == '\0') return raw;
  const std::unique_ptr<char, decltype(&idn_free)> normal(
      stringprep_utf8_nfkc_normalize(mapped.c_str(), -1), idn_free);
  return normal ? std::string(normal.get()) : raw;
}

}  // namespace cistern
