#include "pooler/sql/long_sql.h"

#include "pooler/sql/scanner.h"

namespace cistern {
namespace {

constexpr std::size_t kPiece = 256 << 10;
// More names than this are not worth keeping.
constexpr std::size_t kMostMentionBytes = 64 << 10;

}  // namespace

void LongSql::feed(std::string_view bytes) {
  if (ended_) return;
  const std::size_t end = bytes.find('\0');
  ended_ = end != std::string_view::npos;
  held_ += bytes.substr(0, end);
  if (held_.size() < kept_ + kPiece && !ended_) return;
  // A byte below '0' is no part of a multibyte character in any encoding.
  std::size_t whole = held_.size();
  while (!ended_ && whole > masked_ && static_cast<unsigned char>(held_[whole - 1]) >= '0') --whole;
  if (dialect_.multibyte == Dialect::Multibyte::None) whole = held_.size();
  std::string storage;
  const std::string_view fresh = std::string_view(held_).substr(masked_, whole - masked_);
  if (dialect_.mask(fresh, storage).data() != fresh.data())
    held_.replace(masked_, fresh.size(), storage);
  masked_ = whole;
  if (!ended_) scan_whole_tokens();
  kept_ = held_.size();
}

// Cuts after a statement if it can, or else between the outermost items of a list or an expression.
void LongSql::scan_whole_tokens() {
  const std::string_view text = std::string_view(held_).substr(0, masked_);
  std::size_t after_statement = 0;
  std::size_t after_item = 0;
  int depth = 0;
  int least_depth = 0;
  Token last;
  for (SqlLexer lexer(text, dialect_.standard_strings); const Token token = lexer.next();) {
    const std::size_t end = token.text.end() - text.begin();
    if (token.is("do") && (last ? last.is(';') : !mid_statement_)) in_block_ = true;
    if (token.is(';')) after_statement = end;
    in_block_ &= !token.is(';');
    depth += static_cast<int>(token.is('(')) - static_cast<int>(token.is(')'));
    const bool separates = token.is(',') || token.is("or") || token.is("and") || token.is('|');
    if (separates && token.text.end() != text.end() && (after_item == 0 || depth <= least_depth)) {
      after_item = end;
      least_depth = depth;
    }
    last = token;
  }
  const std::size_t cut = after_statement > 0 ? after_statement : after_item;
  if (cut == 0) return shorten(last, last ? last.text.begin() - text.begin() : 0);
  scan(text.substr(0, cut));
  mid_statement_ = after_statement == 0;
  held_.erase(0, cut);
  masked_ -= cut;
}

// Drops the middle of a string that has not ended, keeping all that decides where it ends.
void LongSql::shorten(const Token& last, std::size_t offset) {
  constexpr std::size_t kKept = 256;  // more than a prefix or a dollar quote's tag
  const bool is_text = last.kind == TokenKind::String || last.kind == TokenKind::DollarString;
  const std::size_t from =
      offset + last.text.find_first_of("'$", last.kind == TokenKind::String ? 0 : 1) + 1;
  std::size_t to = offset + last.text.size() - std::min(last.text.size(), kKept);
  const auto is_plain = [](unsigned char c) {
    return c != '\\' && c != '\'' && c != '$' && c > ' ';
  };
  while (is_text && to > from && !is_plain(held_[to - 1])) --to;
  if (is_text && to > from) {
    if (in_block_) effects_.flags |= effect::kUntraceable;
    held_.replace(from, to - from, " ");
    masked_ -= to - from - 1;
  } else if (last.text.size() + offset + kKept < masked_)
    shorten_gap(offset + last.text.size());
  if (held_.size() < 16 * kPiece) return;
  effects_.flags |= effect::kUntraceable;
  held_.clear();
  ended_ = true;
}

// Of blanks and comments, only what may begin or end a comment matters.
void LongSql::shorten_gap(std::size_t start) {
  std::string gap;
  for (const char c : std::string_view(held_).substr(start, masked_ - start)) {
    const char kept = c == '\r' ? '\n' : std::string_view("*/-\n").contains(c) ? c : ' ';
    const bool repeats =
        (kept == ' ' || kept == '\n') && (gap.ends_with(kept) || gap.ends_with('\n'));
    if (!repeats) gap += kept;
  }
  held_.replace(start, masked_ - start, gap);
  masked_ = start + gap.size();
}

void LongSql::scan(std::string_view piece) {
  const Dialect masked{dialect_.standard_strings, Dialect::Multibyte::None, dialect_.converted};
  // What follows a comma may be a relation.
  scan_sql(mid_statement_ ? "select from (x)," + std::string(piece) : piece, masked, effects_);
  if (effects_.mentions.bytes() > kMostMentionBytes) {
    effects_.mentions.clear();
    effects_.flags |= effect::kOpaque;
  }
}

SqlEffects LongSql::finish() {
  feed(std::string(1, '\0'));
  scan(held_);
  const bool keeps = !effects_.statements.empty() || !effects_.resets.empty() ||
                     !effects_.setting_arguments.empty() || effects_.has(effect::kResetsSession) ||
                     (effects_.has(effect::kSettings) && !effects_.has(effect::kDynamicSql));
  if (keeps) effects_.flags = (effects_.flags & ~effect::kProbed) | effect::kUntraceable;
  effects_.statements.clear();
  effects_.resets.clear();
  return std::move(effects_);
}

}  // namespace cistern
