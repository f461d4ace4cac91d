#include "pooler/catalog/setting_tracer.h"

#include <algorithm>

#include "pooler/sql/calls.h"
#include "pooler/sql/editor.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/tokens.h"
#include "pooler/sql/variables.h"

namespace cistern {
namespace {

using namespace effect;

constexpr std::size_t kMostScannedBytes = 64 << 10;
constexpr Flags kOfSettings = kSettings | kAffectsParsing | kAffectsLexing | kAffectsPlans |
                              kHiddenReset | kNeedsFreshTemp | kMovesNames;
// DDL may make a function of a string.
constexpr Flags kRunsStrings = kDynamicSql | kChangesCatalog;

// The body, if the statement is a DO in PL/pgSQL.
std::optional<std::string> block_in(const SqlEditor& tokens, std::size_t first, std::size_t end) {
  const auto names_language = [&](std::size_t at) {
    return tokens[at].is("language") &&
           (tokens[at + 1].is("plpgsql") || tokens[at + 1].text == "'plpgsql'");
  };
  const Token& body = tokens[first + (names_language(first + 1) ? 3 : 1)];
  const bool fits = end == first + 2 ||
                    (end == first + 4 && (names_language(first + 1) || names_language(first + 2)));
  if (!tokens[first].is("do") || !fits || body.kind != TokenKind::DollarString) return std::nullopt;
  return sql_tokens::unquote(body);
}

// The place of the parenthesis, if the statement is `SELECT set_config(name, …) FROM pg_settings`.
std::optional<std::size_t> call_over_pg_settings(const SqlEditor& tokens, std::size_t first) {
  const auto after = [&](std::size_t at, std::string_view built_in) -> std::optional<std::size_t> {
    if (tokens[at].is("pg_catalog") && tokens[at + 1].is('.')) at += 2;
    return tokens[at].is(built_in) ? std::optional(at + 1) : std::nullopt;
  };
  const auto open = tokens[first].is("select") ? after(first + 1, "set_config") : std::nullopt;
  // A null value resets the setting, which has to be known by name.
  if (!open || !tokens[*open + 1].is("name") || !tokens[*open + 2].is(',') ||
      tokens[*open + 3].is("null")) {
    return std::nullopt;
  }
  const auto close = tokens.closing(*open);
  const auto end =
      close && tokens[*close + 1].is("from") ? after(*close + 2, "pg_settings") : std::nullopt;
  const bool is_alone = end && (!tokens[*end] || tokens[*end].is(';') || tokens[*end].is("where"));
  return is_alone ? open : std::nullopt;
}

}  // namespace

SettingTracer::SettingTracer(Finder find, Flags reached)
    : find_(std::move(find)), runs_strings_((reached & kRunsStrings) != 0) {}

std::optional<SqlEffects> SettingTracer::trace_request(std::string_view sql) && {
  SqlEffects scanned;
  scan_sql(sql, {}, scanned);
  runs_strings_ |= scanned.has(kRunsStrings);
  // Statements that are traced by themselves are taken out.
  SqlEditor tokens(sql, {});
  for (std::size_t first = 0, end = 0; first < tokens.size(); first = ++end) {
    while (tokens[end] && !tokens[end].is(';')) ++end;
    if (auto block = block_in(tokens, first, end)) {
      if (!trace_body({.body = std::move(*block)}, {}, 0)) return std::nullopt;
      tokens.replace(first, end - 1, "");
    } else if (const auto open = call_over_pg_settings(tokens, first)) {
      // The probe for every setting reads the same list.
      found_.flags |= kAnySetting | kAffectsParsing | kAffectsLexing | kMovesNames;
      found_.add({Fact::Kind::Path, true, ""});
      tokens.replace(first + 1, *open - 1, "");
    }
  }
  const auto rest = tokens.result();
  if (rest) {
    sql = *rest;
    scanned.clear();
    scan_sql(sql, {}, scanned);
  }
  // What is prepared now gets its arguments later.
  if (scanned.has(kStatements) || !trace(sql, scanned, 0)) return std::nullopt;
  return std::move(found_);
}

std::optional<SqlEffects> SettingTracer::trace_function(const Sources& sources) && {
  for (const Source& source : sources) {
    ArgumentList unknown = source.signature.parameters;
    for (NamedValue& parameter : unknown) parameter.value.reset();
    if (!trace_body(source, unknown, 0)) return std::nullopt;
  }
  return std::move(found_);
}

bool SettingTracer::trace_body(const Source& source, std::span<const NamedValue> parameters,
                               int depth) {
  scanned_ += source.body.size();
  if (depth > kDeepestCall || scanned_ > kMostScannedBytes) return false;
  const std::string code = with_constants(source.body, parameters, {.function = source.name});
  SqlEffects scanned;
  scan_body(code, scanned);
  return trace(code, scanned, depth);
}

bool SettingTracer::trace(std::string_view code, const SqlEffects& scanned, int depth) {
  if (scanned.has(kUntraceable | kHands)) return false;
  found_.flags |= scanned.flags & kOfSettings;
  for (const Fact& fact : scanned.facts) {
    using enum Fact::Kind;
    if (fact.kind == Sets || fact.kind == Defines || fact.kind == Resets)
      found_.add({fact.kind, true, fact.text});
    if (fact.kind == Path || fact.kind == Role) found_.add({fact.kind, true, ""});
  }
  bool is_traced = true;
  scanned.mentions.for_each([&](Mentions::Use use, std::string_view name) {
    const Callee callee = is_traced ? find_(use, name) : Callee{};
    if (!callee.is_untraceable) return;
    const auto calls = use == Mentions::Use::Call && callee.sources != nullptr
                           ? calls_of(name, code, runs_strings_)
                           : std::nullopt;
    is_traced = calls && std::ranges::all_of(*calls, [&](const ArgumentList& arguments) {
                  return trace_call(*callee.sources, arguments, depth + 1);
                });
    if (depth == 0) found_.add({Fact::Kind::Traced, true, std::string(name)});
  });
  return is_traced;
}

// Types and schemas are not known, so the call counts as one of each function that it fits.
bool SettingTracer::trace_call(const Sources& sources, const ArgumentList& arguments, int depth) {
  bool fits_any = false;
  for (const Source& source : sources) {
    const auto parameters = source.signature.given(arguments);
    if (parameters && !trace_body(source, *parameters, depth)) return false;
    fits_any |= parameters.has_value();
  }
  return fits_any;
}

}  // namespace cistern
