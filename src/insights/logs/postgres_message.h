#pragma once

#include <string_view>

#include "insights/logs/event.h"

namespace cistern::insights {

// Reads one of PostgreSQL's messages, whatever format carried it. What the message says replaces
// what `event` holds; the other fields stay.
Reading read_postgres_message(std::string_view severity, std::string_view message, Event& event);

}  // namespace cistern::insights
