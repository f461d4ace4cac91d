#include "pooler/catalog/setting_tracer.h"

#include <algorithm>

#include "pooler/sql/scanner.h"
#include "pooler/sql/tokens.h"
#include "pooler/sql/variables.h"

namespace cistern {
namespace {

using namespace effect;

constexpr int kDeepestCall = 6;
constexpr std::size_t kMostScannedBytes = 64 << 10;
constexpr Flags kOfSettings = kSettings | kAffectsParsing | kAffectsLexing | kAffectsPlans |
                              kHiddenReset | kNeedsFreshTemp | kMovesNames;

// Nothing if the call cannot mean this function.
std::optional<ArgumentList> parameters_for(const Source& source, const ArgumentList& arguments) {
  ArgumentList parameters = source.parameters;
  if (arguments.size() > parameters.size() || arguments.size() < source.required)
    return std::nullopt;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = arguments[i].name;
    const auto parameter = name.empty() ? parameters.begin() + static_cast<std::ptrdiff_t>(i)
                                        : std::ranges::find(parameters, name, &NamedValue::name);
    if (parameter == parameters.end()) return std::nullopt;
    parameter->value = arguments[i].value;
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    std::optional<std::string>& value = parameters[i].value;
    if (value) value = as_constant(*value, source.types[i]);
  }
  return parameters;
}

}  // namespace

std::optional<SqlEffects> SettingTracer::trace_request(std::string_view sql) && {
  SqlLexer lexer(sql);
  const Token verb = lexer.next();
  const Token body = lexer.next();
  Token after = lexer.next();
  while (after.is(';')) after = lexer.next();
  if (verb.is("do") && body.kind == TokenKind::DollarString && !after) {
    if (!trace_body(sql_tokens::unquote(body), {}, 0)) return std::nullopt;
    return std::move(found_);
  }
  SqlEffects scanned;
  scan_sql(sql, {}, scanned);
  // What is prepared now gets its arguments later.
  if (scanned.has(kStatements) || !trace(sql, scanned, 0)) return std::nullopt;
  return std::move(found_);
}

std::optional<SqlEffects> SettingTracer::trace_function(const Sources& sources) && {
  for (const Source& source : sources) {
    ArgumentList unknown = source.parameters;
    for (NamedValue& parameter : unknown) parameter.value.reset();
    if (!trace_body(source.body, unknown, 0)) return std::nullopt;
  }
  return std::move(found_);
}

bool SettingTracer::trace_body(std::string_view body, std::span<const NamedValue> parameters,
                               int depth) {
  scanned_ += body.size();
  if (depth > kDeepestCall || scanned_ > kMostScannedBytes) return false;
  const std::string code = with_constants(body, parameters);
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
                           ? calls_of(name, code)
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
    const auto parameters = parameters_for(source, arguments);
    if (parameters && !trace_body(source.body, *parameters, depth)) return false;
    fits_any |= parameters.has_value();
  }
  return fits_any;
}

}  // namespace cistern
