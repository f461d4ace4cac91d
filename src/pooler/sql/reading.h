#pragma once

#include <string_view>

#include "pooler/sql/effects.h"

namespace cistern {

// Reads SQL for whether it only reads, and whether every host would answer it alike. Each function
// gives flags of effect::kOfReads.

// One statement of a client's, or with `is_body` all the code of a function.
effect::Flags reading_effects(std::string_view sql, bool standard_strings, bool is_body);

// Whether a query with these flags, of every kind, does no more by running twice than once.
constexpr bool is_repeatable(effect::Flags flags) {
  using namespace effect;
  return (flags & (kWrites | kSequences | kDynamicSql | kTempObjects | kStatements | kLinks |
                   kLasting)) == 0;
}

// A call of PostgreSQL's own function of that name, if there is one.
effect::Flags reading_effects_of_call(std::string_view name);
// A regular expression for at least the names of which that says anything.
inline constexpr std::string_view kNotableCalls =
    "^(pg_|lo|txid_|inet_|brin_|gin_|version|current_query|mxid_|.*_to_xml)";

// The settings that shape an answer without being reported, in lower case. A standby is used only
// if its defaults for these are the writer's.
inline constexpr std::string_view kAnswerSettings[] = {
    "array_nulls",
    "bytea_output",
    "client_encoding",
    "datestyle",
    "default_text_search_config",
    "default_transaction_isolation",
    "extra_float_digits",
    "gin_fuzzy_search_limit",
    "intervalstyle",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "quote_all_identifiers",
    "row_security",
    "search_path",
    "standard_conforming_strings",
    "timezone",
    "timezone_abbreviations",
    "transform_null_equals",
    "xmlbinary",
    "xmloption",
};

}  // namespace cistern
