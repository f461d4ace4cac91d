#include "pooler/catalog/node_tree.h"

#include <absl/functional/function_ref.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "pooler/config/text.h"
#include "pooler/sql/text.h"

namespace cistern {
namespace {

// Built-in functions keep their OIDs in every release.
struct Function {
  std::uint32_t oid;
  std::string_view name;
};
constexpr std::uint32_t kNextval = 1574;
constexpr auto kFunctions = std::to_array<Function>({
    {kNextval, "nextval"},
    {1575, "currval"},
    {1576, "setval"},
    {1599, "setseed"},
    {1765, "setval"},
    {2077, "current_setting"},
    {2078, "set_config"},
    {2510, "pg_prepared_statement"},
    {2559, "lastval"},
    {2880, "pg_advisory_lock"},
    {2881, "pg_advisory_lock_shared"},
    {2882, "pg_try_advisory_lock"},
    {2883, "pg_try_advisory_lock_shared"},
    {2884, "pg_advisory_unlock"},
    {2885, "pg_advisory_unlock_shared"},
    {2886, "pg_advisory_lock"},
    {2887, "pg_advisory_lock_shared"},
    {2888, "pg_try_advisory_lock"},
    {2889, "pg_try_advisory_lock_shared"},
    {2890, "pg_advisory_unlock"},
    {2891, "pg_advisory_unlock_shared"},
    {2892, "pg_advisory_unlock_all"},
    {2923, "table_to_xml"},
    {2924, "query_to_xml"},
    {2927, "query_to_xmlschema"},
    {2929, "table_to_xml_and_xmlschema"},
    {2930, "query_to_xml_and_xmlschema"},
    {2933, "schema_to_xml"},
    {2935, "schema_to_xml_and_xmlschema"},
    {2936, "database_to_xml"},
    {2938, "database_to_xml_and_xmlschema"},
    {3035, "pg_listening_channels"},
    {3294, "current_setting"},
    {3685, "ts_rewrite"},
    {3689, "ts_stat"},
    {3690, "ts_stat"},
    {6006, "pg_replication_origin_session_setup"},
});

// Removes and returns the node at the start of `text`. A backslash escapes a brace in a name.
std::string_view take_node(std::string_view& text) {
  std::size_t end = 0;
  for (int depth = 0; end < text.size();) {
    const char c = text[end];
    end += c == '\\' ? 2 : 1;
    depth += static_cast<int>(c == '{') - static_cast<int>(c == '}');
    if (depth <= 0) break;
  }
  const std::string_view node = text.substr(0, end);
  text.remove_prefix(std::min(node.size() + 1, text.size()));
  return node;
}

// Such a cast, as from varchar to text, leaves the value as it is.
std::string_view without_relabeling(std::string_view node) {
  constexpr std::string_view kRelabel = "{RELABELTYPE :arg ";
  while (node.starts_with(kRelabel)) {
    std::string_view inner = node.substr(kRelabel.size());
    node = take_node(inner);
  }
  return node;
}

std::vector<std::string_view> take_nodes(std::string_view list) {
  std::vector<std::string_view> nodes;
  while (list.starts_with('{')) nodes.push_back(without_relabeling(take_node(list)));
  return nodes;
}

std::vector<std::string_view> arguments_of(std::string_view node) {
  constexpr std::string_view kArguments = ":args ";
  const std::size_t list = node.find(kArguments);
  if (list == std::string_view::npos) return {};
  return take_nodes(node.substr(std::min(list + kArguments.size() + 1, node.size())));
}

// Where a policy has an operand for which null and '' give the same verdict: it must equal some
// other text, and only AND and OR stand above that, so null and false both keep the row out.
// Operator 98 compares texts, and under collation 100, the database's, it compares their bytes.
std::vector<const char*> lenient_operands(std::string_view policy) {
  const auto is_some_text = [](std::string_view node) {
    const std::string sql = argument_sql(node);
    return sql.starts_with('\'') && sql != "''";
  };
  std::vector<const char*> operands;
  for (std::vector<std::string_view> terms = take_nodes(policy); !terms.empty();) {
    const std::string_view term = terms.back();
    terms.pop_back();
    const std::string_view head = term.substr(0, term.find('{', 1));
    const std::vector<std::string_view> arguments = arguments_of(term);
    if (head.starts_with("{BOOLEXPR :boolop and ") || head.starts_with("{BOOLEXPR :boolop or ")) {
      terms.insert(terms.end(), arguments.begin(), arguments.end());
    } else if (head.starts_with("{OPEXPR :opno 98 ") && head.contains(":inputcollid 100 ") &&
               arguments.size() == 2) {
      if (is_some_text(arguments[1])) operands.push_back(arguments[0].data());
      if (is_some_text(arguments[0])) operands.push_back(arguments[1].data());
    }
  }
  return operands;
}

// Whether the call that `before` leads up to is the first argument of NULLIF or COALESCE.
bool is_compared(std::string_view before) {
  const std::size_t parent = before.rfind('{');
  if (!before.ends_with(":args (") || parent == std::string_view::npos) return false;
  before.remove_prefix(parent);
  return before.starts_with("{NULLIFEXPR") || before.starts_with("{COALESCEEXPR");
}

std::string named_argument_sql(std::string_view node) {
  constexpr std::string_view kNamed = "{NAMEDARGEXPR :arg ";
  if (!node.starts_with(kNamed)) return argument_sql(node);
  node.remove_prefix(kNamed.size());
  const std::string value = argument_sql(without_relabeling(take_node(node)));
  node.remove_prefix(std::min(node.size(), std::string_view(":name ").size()));
  return fmt::format("{} => {}", quote_identifier(text::take_until(node, " ")), value);
}

// Leaves out the functions for which `name_of` gives no name.
std::string calls_as_sql(std::string_view tree, bool of_policy,
                         absl::FunctionRef<std::string(std::uint32_t)> name_of) {
  constexpr std::string_view kCall = "{FUNCEXPR :funcid ";
  const std::vector<const char*> lenient = lenient_operands(of_policy ? tree : "");
  std::string sql;
  for (auto at = tree.find(kCall); at != std::string_view::npos; at = tree.find(kCall, at + 1)) {
    std::string_view rest = tree.substr(at + kCall.size());
    const auto oid = text::whole_number<std::uint32_t>(text::take_until(rest, " ")).value_or(0);
    const std::string name = name_of(oid);
    if (name.empty()) continue;
    const std::vector<std::string_view> nodes = arguments_of(rest);
    if (oid == kNextval && !nodes.empty() && nodes[0].starts_with("{CONST")) continue;
    std::vector<std::string> arguments(nodes.size());
    std::ranges::transform(nodes, arguments.begin(), named_argument_sql);
    bool is_lenient = std::ranges::count(lenient, &tree[at]) != 0;
    if (is_compared(tree.substr(0, at))) {
      rest = tree.substr(at);
      take_node(rest);
      is_lenient = argument_sql(take_node(rest)) == "''";
    }
    const std::string call = fmt::format("{}({})", name, fmt::join(arguments, ", "));
    sql +=
        is_lenient ? fmt::format("select nullif({}, '');", call) : fmt::format("select {};", call);
  }
  return sql;
}

}  // namespace

// A constant of text (25) or varchar (1043) is its length in four bytes, and then its characters.
// A name (19) is its characters, and then zeros.
std::string argument_sql(std::string_view node) {
  const bool is_text =
      node.starts_with("{CONST :consttype 25 ") || node.starts_with("{CONST :consttype 1043 ");
  const bool is_name = node.starts_with("{CONST :consttype 19 ");
  const bool is_bool = node.starts_with("{CONST :consttype 16 ");
  if (node.starts_with("{CONST") && node.contains(":constisnull true")) return "null";
  const std::size_t open = node.find("[ ");
  if ((!is_text && !is_name && !is_bool) || open == std::string_view::npos) return "x";
  std::string bytes;
  for (const std::string_view number : text::split(node.substr(open + 2), ' ')) {
    if (const auto byte = text::whole_number<int>(number)) bytes += static_cast<char>(*byte);
  }
  if (is_bool) return bytes.find_first_not_of('\0') != std::string::npos ? "true" : "false";
  if (is_text) bytes.erase(0, 4);
  std::erase(bytes, '\0');
  std::string quoted = "'";
  for (const char c : bytes) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + "'";
}

// A default's own sequence is among its dependencies, so that most common tree is left out.
std::string stateful_tree_pattern() {
  std::vector<std::uint32_t> oids;
  for (const Function& function : kFunctions) {
    if (function.oid != kNextval) oids.push_back(function.oid);
  }
  return fmt::format(":funcid (({}) |{} [^{{]*[{{][^C]|[0-9]{{5,}} .*:consttype (19|25|1043) )",
                     fmt::join(oids, "|"), kNextval);
}

std::string stateful_calls(std::string_view tree, bool of_policy) {
  return calls_as_sql(tree, of_policy, [](std::uint32_t oid) {
    const auto function = std::ranges::find(kFunctions, oid, &Function::oid);
    return std::string(function == kFunctions.end() ? "" : function->name);
  });
}

std::string users_calls(std::string_view tree, bool of_policy, std::string_view functions) {
  if (functions.empty()) return {};
  return calls_as_sql(tree, of_policy, [functions](std::uint32_t oid) {
    const std::string head = fmt::format("\n{} ", oid);
    const std::size_t line = functions.find(head);
    if (line == std::string_view::npos) return std::string();
    std::string_view rest = functions.substr(line + head.size());
    return quote_identifier(text::take_until(rest, "\n"));
  });
}

}  // namespace cistern
