#include "pooler/sql/analysis.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/absl_text.h"
#include "common/sql_shape.h"
#include "pooler/base/check.h"
#include "pooler/sql/built_ins.h"
#include "pooler/sql/reading.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/tokens.h"
#include "pooler/sql/transaction_control.h"
#include "pooler/wire/hash.h"

namespace cistern {
namespace {

bool only_reads(std::string_view query, effect::Flags reading) {
  const Token verb = SqlLexer(query).next();
  // What a backslash means depends on a setting.
  if ((!verb.is("select") && !verb.is("with")) || query.contains('\\')) return false;
  if (reading != effect::kHostBound) return reading == 0;
  // A pool makes no promise of which process runs a transaction.
  return reading_effects(absl::StrReplaceAll(to_absl(query), {{"pg_backend_pid(", " ("}}), true,
                         false) == 0;
}

// Writes the tokens of `sql` with one stand-in for all numbers and one for all strings. Texts with
// the same outline have the same tokens, but for the values of their constants.
void write_outline(std::string_view sql, std::string& outline) {
  outline.clear();
  const char* copied = sql.begin();
  const char* end = sql.begin();  // of the last token
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    const bool is_number = token.kind == TokenKind::Number;
    if (is_number || sql_tokens::is_string(token)) {
      outline.append(copied, end).append(is_number ? " 0 " : " '' ");
      copied = token.text.end();
    } else if (token.text.begin() - end > 1) {  // which may be a comment
      outline.append(copied, end).push_back(' ');
      copied = token.text.begin();
    }
    end = token.text.end();
  }
  outline.append(copied, end);
}

// Whether its constants are mere data, so that all texts with its outline have one analysis.
bool is_blind_to_constants(std::string_view sql) {
  constexpr auto kVerbs =
      std::to_array<std::string_view>({"select", "with", "values", "table", "insert", "update",
                                       "delete", "merge", "begin", "commit", "end"});
  bool opens = true;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    const auto is_it = [&](std::string_view verb) { return token.is(verb); };
    if (opens && !token.is('(') && std::ranges::none_of(kVerbs, is_it)) return false;
    if (touches_session(sql_tokens::without_quotes(token))) return false;
    opens = token.is(';');
  }
  return true;
}

class AnalysisCache {
 public:
  const SqlAnalysis& find(std::string_view sql) {
    if (last_->analysis && last_->sql == sql) return *last_->analysis;
    last_ = &texts_[stable_hash(sql) % texts_.size()];
    if (!last_->analysis || last_->sql != sql) {
      last_->analysis = find_by_outline(sql);
      last_->sql = sql;
    }
    return *last_->analysis;
  }

 private:
  using Shared = std::shared_ptr<const SqlAnalysis>;
  struct Text {
    std::string sql;
    Shared analysis;
  };

  Shared find_by_outline(std::string_view sql) {
    constexpr std::size_t kMostBytes = 2 << 20;
    // Where a string with a backslash ends is in doubt, which its fingerprint shows.
    if (sql.contains('\\')) return std::make_shared<SqlAnalysis>(SqlAnalysis::of(sql));
    write_outline(sql, outline_);
    if (const auto found = outlines_.find(outline_); found != outlines_.end()) return found->second;
    Shared made = std::make_shared<SqlAnalysis>(SqlAnalysis::of(sql));
    if (!is_blind_to_constants(sql)) return made;
    if (bytes_ > kMostBytes) {
      outlines_.clear();
      bytes_ = 0;
    }
    bytes_ += outline_.size() + sizeof(SqlAnalysis) + made->effects.mentions.bytes();
    return outlines_[outline_] = std::move(made);
  }

  std::array<Text, 256> texts_;  // the latest, each at the place of its hash
  Text* last_ = texts_.data();
  absl::flat_hash_map<std::string, Shared> outlines_;
  std::size_t bytes_ = 0;  // of those
  std::string outline_;    // of the text in hand
};

}  // namespace

SqlAnalysis SqlAnalysis::of(std::string_view sql) {
  SqlAnalysis analysis{.fingerprint = fingerprint_sql(sql)};
  scan_sql(sql, {}, analysis.effects);
  std::string_view rest = sql;
  const std::string_view first = take_statement(rest, true);
  analysis.is_one_query = rest.empty() && control_in(first) == Control::Query;
  if (!analysis.is_one_query) return analysis;
  analysis.reading = reading_effects(first, true, false);
  analysis.only_reads = cistern::only_reads(sql, analysis.reading);
  return analysis;
}

const SqlAnalysis* analyse_sql(std::string_view sql) {
  if (sql.size() > kLongestAnalysed) return nullptr;
  thread_local AnalysisCache cache;
  const SqlAnalysis& analysis = cache.find(sql);
  DCHECK(analysis == SqlAnalysis::of(sql));
  return &analysis;
}

std::uint64_t fingerprint_of(std::string_view sql) {
  const SqlAnalysis* analysis = analyse_sql(sql);
  return analysis != nullptr ? analysis->fingerprint
                             : fingerprint_sql(sql.substr(0, kLongestFingerprinted));
}

}  // namespace cistern
