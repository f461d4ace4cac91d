#include "pooler/sql/editor.h"

#include "pooler/sql/tokens.h"

namespace cistern {

SqlEditor::SqlEditor(std::string_view sql, const Dialect& dialect)
    : sql_(sql), masked_(dialect.mask(sql, storage_)) {
  for (SqlLexer lexer(masked_, dialect.standard_strings); const Token token = lexer.next();) {
    tokens_.push_back(token);
  }
}

const Token& SqlEditor::operator[](std::size_t place) const {
  static constexpr Token kEnd;
  return place < tokens_.size() ? tokens_[place] : kEnd;
}

bool SqlEditor::is_name(std::size_t place, std::string_view lower) const {
  const Token& token = (*this)[place];
  return token.kind == TokenKind::QuotedName ? sql_tokens::unquote(token) == lower
                                             : token.is(lower);
}

std::optional<std::size_t> SqlEditor::built_in_start(std::size_t place) const {
  if (!(*this)[place - 1].is('.')) return place;
  if (!is_name(place - 2, "pg_catalog")) return std::nullopt;
  return (*this)[place - 3].is('.') ? place - 4 : place - 2;  // a database's name may come first
}

std::optional<std::size_t> SqlEditor::closing(std::size_t open) const {
  if (!(*this)[open].is('(')) return std::nullopt;
  int depth = 0;
  for (std::size_t place = open; place < tokens_.size(); ++place) {
    depth += static_cast<int>(tokens_[place].is('(')) - static_cast<int>(tokens_[place].is(')'));
    if (depth == 0) return place;
  }
  return std::nullopt;
}

std::size_t SqlEditor::start_of(std::size_t place) const {
  return place < tokens_.size() ? tokens_[place].text.begin() - masked_.begin() : sql_.size();
}

std::string_view SqlEditor::text(std::size_t first, std::size_t last) const {
  if (last < first) return {};
  return sql_.substr(start_of(first), start_of(last) + (*this)[last].text.size() - start_of(first));
}

std::string_view SqlEditor::text_before(std::size_t place) const {
  return sql_.substr(0, start_of(place));
}

void SqlEditor::replace(std::size_t first, std::size_t last, std::string_view with) {
  if (first <= last && insert(first, with)) copied_ = start_of(last) + (*this)[last].text.size();
}

bool SqlEditor::insert(std::size_t place, std::string_view text) {
  if (start_of(place) < copied_) return false;
  if (!edited_) edited_.emplace();
  edited_->append(sql_.substr(copied_, start_of(place) - copied_)).append(" ").append(text);
  copied_ = start_of(place);
  return true;
}

std::optional<std::string> SqlEditor::result() const {
  if (!edited_) return std::nullopt;
  return *edited_ + std::string(sql_.substr(copied_));
}

}  // namespace cistern
