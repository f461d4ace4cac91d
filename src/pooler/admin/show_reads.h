#pragma once

#include "pooler/engine/survey.h"

namespace cistern {

// SHOW READS: where the requests of each database with read_from=standbys have gone. It needs
// Survey::kRoutes.
void show_reads(const Survey& survey, Buffer& out);

}  // namespace cistern
