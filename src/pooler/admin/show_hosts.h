#pragma once

#include "pooler/control/hosts.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// SHOW HOSTS: a row for each host of each [databases] entry.
void show_hosts(const Hosts& hosts, Buffer& out);

}  // namespace cistern
