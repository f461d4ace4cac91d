#pragma once

#include "pooler/control/hosts.h"
#include "pooler/upgrade/fields.h"

namespace cistern {

// Without what is known of the hosts, none would be fit until its first check, and an old writer
// could be trusted.
void encode_hosts(const Hosts& hosts, handover::Outline& to);
// For those that the new configuration has, and in the same lists.
void restore_hosts(const handover::Outline& from, Hosts& hosts);

}  // namespace cistern
