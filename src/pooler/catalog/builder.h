#pragma once

#include <map>
#include <optional>
#include <set>

#include "pooler/catalog/call_graph.h"
#include "pooler/catalog/catalog_sql.h"
#include "pooler/catalog/setting_helpers.h"

namespace cistern {

// Makes a Catalog from the rows of the queries in catalog_sql.h.
class CatalogBuilder {
 public:
  // `state_functions` are the names of functions that keep state of their own.
  explicit CatalogBuilder(std::span<const std::string> state_functions = {});

  // Each row says something of the name that is reached by `kind`:
  //
  //   what  a                                      b
  //   =     its relkind, or u if it is unlogged    has row security, or a cache     it exists
  //   ?                                                                             it is opaque
  //   b     language, volatility, takes a row,     source                           a function
  //         extension; a line later, its
  //         signature for a SourceStore
  //   d                                            its definition                   in SQL
  //   a     a trigger's arguments, escaped                                          its strings
  //   l     a constant in a tree of nodes                                           likewise
  //   t                                            SQL that calls it                likewise
  //   m                                            a definition                     its settings
  //   y     types that differ between schemas      a source that may declare one
  //   s     a setting in its SET clause
  //   n     a tree of nodes                        whether it is a policy's; then
  //                                                a line for each user's function
  //                                                in it, with its OID and name
  //   c     a built-in function that such a tree calls
  //   h                                            such a tree reads PostgreSQL's own relations
  //   w                                            such a tree writes, or locks rows
  //   >     how the other is reached               the other's name
  //   q     a schema                               a sequence that it advances
  //
  // Rows of the kind `k` are the versions, the cursor and the readable views.
  struct Row {
    char kind;
    std::string_view name;
    char what;
    std::string_view a;
    std::string_view b;
  };
  void add(const Row& row);
  // Takes the body of a DataRow.
  void add_data_row(std::string_view body);

  const CatalogVersions& versions() const { return versions_; }
  // Where the next part of the whole begins; nothing after the last.
  const std::optional<CatalogCursor>& cursor() const { return cursor_; }
  const std::vector<std::string>& readable_views() const { return readable_views_; }

  // The names that what has been added reaches.
  std::vector<std::string_view> reached() const { return graph_.reached(); }
  bool has_opaque_code() const { return has_opaque_code_; }
  // Notes a name that has been looked up, and may be nothing.
  void add_asked(std::string_view name);
  // The same after a lookup that cannot see every function.
  void add_partly_seen(std::string_view name);

  Catalog finish() &&;

 private:
  using Ref = CallGraph::Ref;

  void add_relation(const Row& row);
  void add_function(const Row& row);
  void add_strings(std::string_view function, std::string_view body, const SqlEffects& of_body);
  void add_trigger_arguments(const Row& row);
  void add_definition(const Row& row);
  void add_function_definition(std::string_view name, std::string_view definition);
  void add_edge(const Row& row);
  void add_code(Ref node, SqlEffects effects);
  void add_read_settings(std::string_view code);
  void add_sequences();
  void add_bookmark(const Row& row);

  CallGraph graph_;
  SettingHelpers helpers_;
  CatalogVersions versions_;
  std::optional<CatalogCursor> cursor_;
  std::vector<std::string> readable_views_;
  absl::flat_hash_set<std::uint64_t> bodies_;  // hashes, with their names
  // By a sequence's name: a few of its schemas, and what advances it.
  struct Sequence {
    std::set<std::string> schemas;
    std::set<std::pair<Reach, std::string>> users;
  };
  std::map<std::string, Sequence, std::less<>> sequences_;
  std::set<std::string> other_settings_;  // that code sets which no name is known to reach
  std::set<std::string> read_settings_;
  std::size_t functions_ = 0;
  std::size_t relations_ = 0;
  bool has_opaque_code_ = false;
};

}  // namespace cistern
