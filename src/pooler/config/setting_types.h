#pragma once

#include <climits>
#include <cstddef>
#include <string>
#include <string_view>
#include <variant>

#include "pooler/config/settings.h"
#include "pooler/config/text.h"
#include "pooler/config/values.h"

// The types that a setting can have. Each points at its field of Settings, and can parse a value
// into it, show it, and describe itself for the reference page.

namespace cistern::setting_type {

using values::Outcome;

struct Flag {
  bool Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const { return s.*field ? "1" : "0"; }
  std::string describe() const { return "flag"; }
};

struct FlagOrAuto {
  Tristate Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const {
    return values::store(s.*field, values::parse_tristate(text));
  }
  std::string show(const Settings& s) const {
    return s.*field == Tristate::Auto ? "auto" : s.*field == Tristate::On ? "1" : "0";
  }
  std::string describe() const { return "auto, or flag"; }
};

struct Integer {
  int Settings::* field;
  int min = 0;
  int max = INT_MAX;
  std::string_view word = {};  // stands for `word_value`
  int word_value = 0;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const;
};

// 0 is unlimited. So is -1, which was once PgBouncer's default.
struct Limit {
  int Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const { return std::to_string(s.*field); }
  std::string describe() const { return "limit"; }
};

// A limit, or `auto`.
struct PoolSize {
  int Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return "auto, or limit"; }
};

struct FileMode {
  int Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return "octal mode"; }
};

struct Seconds {
  Duration Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return "seconds"; }
};

struct Bytes {
  std::size_t Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const { return std::to_string(s.*field); }
  std::string describe() const { return "size"; }
};

// Nothing stands for `auto`.
struct BytesOrAuto {
  std::optional<std::size_t> Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return "auto, or size"; }
};

// Taken exactly as written.
struct Text {
  std::string Settings::* field;
  std::string (*mask)(std::string_view) = nullptr;  // hides passwords when shown

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const { return mask ? mask(s.*field) : s.*field; }
  std::string describe() const { return "text"; }
};

// May be quoted.
struct Path {
  std::string Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return "path"; }
};

// Likewise. No statement is all one quoted word, so the quotes cannot be its own.
struct Sql : Path {
  std::string describe() const { return "SQL"; }
};

// May be quoted, and followed by a comment.
struct Name {
  std::string Settings::* field;
  Keywords choices = {};  // empty allows any

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return choices.empty() ? "name" : text::one_of(choices); }
};

struct List {
  Settings::List Settings::* field;
  Keywords choices = {};  // empty allows any

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const {
    return choices.empty() ? "list" : "list of " + text::one_of(choices);
  }
};

// host:port, or nothing.
struct ListenAddress {
  std::string Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return "host:port"; }
};

struct Networks {
  std::vector<Network> Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const;
  std::string describe() const { return "list of networks"; }
};

// A program and its arguments, or nothing.
struct Command {
  std::string Settings::* field;

  Outcome parse(Settings& s, std::string_view text) const;
  std::string show(const Settings& s) const { return s.*field; }
  std::string describe() const { return "command"; }
};

template <typename Enum>
struct Keyword {
  Enum Settings::* field;
  Keywords choices = keywords_of(Enum{});  // all of the enum's words, or the first few

  Outcome parse(Settings& s, std::string_view text) const {
    return values::store(s.*field, values::parse_keyword<Enum>(text, choices));
  }
  std::string show(const Settings& s) const { return std::string(keyword(s.*field)); }
  std::string describe() const { return text::one_of(choices); }
};

using Any =
    std::variant<Flag, FlagOrAuto, Integer, Limit, PoolSize, FileMode, Seconds, Bytes, BytesOrAuto,
                 Text, Path, Sql, Name, List, ListenAddress, Networks, Command, Keyword<PoolMode>,
                 Keyword<AuthType>, Keyword<SslMode>, Keyword<ChannelBinding>, Keyword<IoBackend>,
                 Keyword<LogFormat>, Keyword<ReadConsistency>>;

}  // namespace cistern::setting_type
