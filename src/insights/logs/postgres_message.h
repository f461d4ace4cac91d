#pragma once

#include <string_view>

#include "insights/logs/event.h"

namespace cistern::insights {

// Reads one of PostgreSQL's messages, whatever format carried it. What the message says replaces
// what `event` holds; the other fields stay.
Reading read_postgres_message(std::string_view severity, std::string_view message, Event& event);

// The English severity (LOG, FATAL, STATEMENT...) that `text` ends with, or nothing.
std::string_view trailing_severity(std::string_view text);

}  // namespace cistern::insights
