#pragma once

#include "common/sql_lexer.h"
#include "pooler/sql/effects.h"

namespace cistern {

// Whether `word` names one of PostgreSQL's own functions that touch the session.
bool touches_session(const Token& word);

// Adds what the name `word` does, if it is one of those. `rest` reads on from `next`, the token
// after the name. `indirect` is as in Fact.
void scan_built_in(const Token& word, const Token& next, const SqlLexer& rest, bool indirect,
                   SqlEffects& effects);

// The next token, but for the schema of a built-in function.
Token first_name(SqlLexer rest);

// Whether a call of current_setting inside nullif or coalesce makes the same of an undefined
// setting as of an empty one. `rest` reads on from after the call's own parenthesis.
bool takes_empty_as_unset(SqlLexer rest);

}  // namespace cistern
