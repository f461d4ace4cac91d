#include "pooler/config/hba_file.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "pooler/config/hba_fields.h"
#include "pooler/config/text.h"
#include "pooler/config/values.h"

namespace cistern {
namespace {

using values::Outcome;

constexpr int kMaxNameFileDepth = 4;

// HbaTransport's enumerators, then the two types that concern GSSAPI encryption.
constexpr std::string_view kRecordTypes[] = {"local",     "host",       "hostssl",
                                             "hostnossl", "hostgssenc", "hostnogssenc"};

struct HbaMethodName {
  std::string_view name;
  std::optional<AuthType> type;  // none for those of PostgreSQL's methods that we lack
};
constexpr HbaMethodName kHbaMethods[] = {
    {"trust", AuthType::Trust},
    {"reject", AuthType::Reject},
    {"password", AuthType::Plain},
    {"plain", AuthType::Plain},
    {"md5", AuthType::Md5},
    {"scram-sha-256", AuthType::Scram},
    {"cert", AuthType::Cert},
    {"peer", AuthType::Peer},
    {"ldap", AuthType::Ldap},
    {"pam", AuthType::Pam},
    {"ident"},
    {"gss"},
    {"sspi"},
    {"radius"},
    {"bsd"},
    {"oauth"},
};

std::optional<HbaAddress::Kind> parse_ip(const std::string& text, HbaAddress::Bytes& bytes) {
  if (inet_pton(AF_INET, text.c_str(), bytes.data()) == 1) return HbaAddress::Kind::Ipv4;
  if (inet_pton(AF_INET6, text.c_str(), bytes.data()) == 1) return HbaAddress::Kind::Ipv6;
  return std::nullopt;
}

// Reads the fields of one line, from left to right.
class HbaRuleReader {
 public:
  HbaRuleReader(const HbaLine& line, Findings& findings)
      : origin_(line.origin), rest_(line.fields), findings_(findings) {
    rule_.line = origin_.line;
  }

  // Nothing if the line is malformed, or can never match.
  std::optional<HbaRule> read() {
    const auto type = values::parse_choice(take_word(), kRecordTypes);
    if (!type) return fail("connection type: " + type.error());
    // No client has GSSAPI encryption, so hostgssenc matches none and hostnogssenc all.
    if (kRecordTypes[*type] == "hostgssenc") return std::nullopt;
    rule_.transport = kRecordTypes[*type] == "hostnogssenc" ? HbaTransport::Host
                                                            : static_cast<HbaTransport>(*type);
    const bool local = rule_.transport == HbaTransport::Local;
    if (rest_.size() < (local ? 3 : 4)) {
      return fail(local ? "expected: local DATABASE USER METHOD"
                        : "expected: TYPE DATABASE USER ADDRESS METHOD");
    }

    Outcome outcome = add_names(take_field(), rule_.databases, origin_.file, 0);
    if (outcome) outcome = add_names(take_field(), rule_.users, origin_.file, 0);
    if (outcome && !local) outcome = read_address();
    if (outcome) outcome = read_method();
    if (!outcome) return fail(outcome.error());
    return std::move(rule_);
  }

 private:
  const HbaField& take_field() {
    const HbaField& field = rest_.front();
    rest_ = rest_.subspan(1);
    return field;
  }

  // A list comes back with its commas, which no keyword or address has.
  std::string take_word() {
    std::string joined;
    if (rest_.empty()) return joined;
    for (const HbaWord& word : take_field()) joined += word.text + ',';
    joined.pop_back();
    return joined;
  }

  Outcome add_names(const HbaField& field, HbaNames& names, const std::string& file, int depth) {
    const bool databases = &names == &rule_.databases;
    for (const HbaWord& word : field) {
      const bool is_group = databases ? word.is("samerole") || word.is("samegroup")
                                      : !word.quoted && word.text.starts_with('+');
      if (word.is("all")) {
        names.all = true;
      } else if (databases && word.is("sameuser")) {
        names.same_user = true;
      } else if (databases && word.is("replication")) {
        names.replication = true;
      } else if (is_group || word.text.starts_with('/')) {
        names.unknowable = true;
        cannot_evaluate(word.text);
      } else if (!word.quoted && word.text.starts_with('@')) {
        const std::string folder = word.text[1] == '/' ? "" : file.substr(0, file.rfind('/') + 1);
        if (auto added = add_file(folder + word.text.substr(1), names, depth); !added) return added;
      } else {
        if (!word.quoted && text::equal_ignoring_case(word.text, "all")) {
          warn(fmt::format("\"{}\" is taken as a name; the keyword is all", word.text));
        }
        names.names.push_back(word.text);
      }
    }
    return {};
  }

  Outcome add_file(const std::string& path, HbaNames& names, int depth) {
    if (depth == kMaxNameFileDepth) {
      return std::unexpected(fmt::format("@ files are nested more than {} deep", depth));
    }
    const auto contents = text::read_file(path);
    if (!contents) {
      return std::unexpected(fmt::format("cannot read \"{}\": {}", path, contents.error()));
    }
    for (const HbaLine& line : split_hba_lines(*contents, path, findings_.errors)) {
      for (const HbaField& field : line.fields) {
        if (Outcome added = add_names(field, names, path, depth + 1); !added) return added;
      }
    }
    return {};
  }

  Outcome read_address() {
    HbaAddress& address = rule_.address;
    const std::string word = take_word();
    if (text::equal_ignoring_case(word, "all")) return {};

    const std::size_t slash = word.find('/');
    const auto kind = parse_ip(word.substr(0, slash), address.network);
    if (!kind) {
      const bool numeric = word.find_first_not_of("0123456789.") == std::string::npos;
      if (numeric || word.find_first_of("/:,") != std::string::npos) {
        return std::unexpected(fmt::format("\"{}\" is not an IP address range", word));
      }
      address.kind = HbaAddress::Kind::Unknowable;  // a host name, samehost or samenet
      cannot_evaluate(word);
      return {};
    }
    address.kind = *kind;

    if (slash == std::string::npos) {
      if (parse_ip(take_word(), address.mask) == kind) return {};
      return std::unexpected(fmt::format("{} needs a /length or a mask after it", word));
    }
    const auto length =
        values::parse_integer(word.substr(slash + 1), 0, kind == HbaAddress::Kind::Ipv4 ? 32 : 128);
    if (!length) return std::unexpected("prefix length: " + length.error());
    for (int bit = 0; bit < *length; ++bit) address.mask[bit / 8] |= 0x80 >> (bit % 8);
    return {};
  }

  Outcome read_method() {
    std::vector<std::string_view> names;
    for (const HbaMethodName& method : kHbaMethods) names.push_back(method.name);
    const auto position = values::parse_choice(take_word(), names);
    if (!position) return std::unexpected("method: " + position.error());

    auto [name, type] = kHbaMethods[*position];
    const bool local = rule_.transport == HbaTransport::Local;
    if (name == "ident" && local) type = AuthType::Peer;  // as in PostgreSQL
    if (!type) return reject_for(fmt::format("the method {}", name));
    if (type == AuthType::Peer && !local) return reject_for("peer over TCP");
    rule_.method.type = *type;
    return read_options(words_of(rest_));
  }

  Outcome read_options(std::vector<std::string> options) {
    AuthMethod& method = rule_.method;
    const bool cert = method.type == AuthType::Cert;
    std::vector<std::string> ldap_options;
    for (std::string& option : options) {
      const std::string name = text::to_lower(option.substr(0, option.find('=')));
      if (method.type == AuthType::Ldap && name != "clientcert" && name != "clientname") {
        ldap_options.push_back(std::move(option));
      } else if (!option.contains('=')) {
        return std::unexpected("expected name=value options after the method");
      } else if (name == "map" && (cert || method.type == AuthType::Peer)) {
        method.map = option.substr(name.size() + 1);
      } else if (!cert || (option != "clientcert=verify-full" && option != "clientname=CN")) {
        return reject_for(fmt::format("the option {} on this line", name));
      }
    }
    if (method.type != AuthType::Ldap) return {};
    return values::store(method.ldap, parse_ldap_options(ldap_options));
  }

  Outcome reject_for(std::string_view what) {
    rule_.method = {};
    warn(fmt::format("{} is not supported, so the line rejects every client it matches", what));
    return {};
  }

  void cannot_evaluate(std::string_view word) {
    warn(
        fmt::format("\"{}\" is not supported: it admits no one, and a client is rejected if "
                    "matching it could have changed the method",
                    word));
  }

  void warn(std::string message) {
    findings_.warnings.push_back(origin_.problem(std::move(message)));
  }

  std::nullopt_t fail(std::string message) {
    findings_.errors.push_back(origin_.problem(std::move(message)));
    return std::nullopt;
  }

  const Origin& origin_;
  std::span<const HbaField> rest_;
  Findings& findings_;
  HbaRule rule_;
};

}  // namespace

std::vector<HbaRule> parse_hba(std::string_view text, const std::string& path, Findings& findings) {
  std::vector<HbaRule> rules;
  for (const HbaLine& line : split_hba_lines(text, path, findings.errors)) {
    if (auto rule = HbaRuleReader(line, findings).read()) rules.push_back(std::move(*rule));
  }
  return rules;
}

std::vector<IdentRule> parse_ident(std::string_view text, const std::string& path,
                                   Findings& findings) {
  std::vector<IdentRule> rules;
  for (const auto& [origin, fields] : split_hba_lines(text, path, findings.errors)) {
    if (fields.size() != 3 || words_of(fields).size() != 3) {
      findings.errors.push_back(origin.problem("expected: MAP SYSTEM-USER DATABASE-USER"));
      continue;
    }
    const HbaWord& system_user = fields[1][0];
    const HbaWord& database_user = fields[2][0];
    // A map only ever admits, so leaving a line out is safe.
    if (system_user.text.starts_with('/') || database_user.text.starts_with('/') ||
        (!database_user.quoted && database_user.text.starts_with('+'))) {
      findings.warnings.push_back(
          origin.problem("line skipped: regular expressions and +groups are not supported"));
      continue;
    }
    rules.push_back(
        {fields[0][0].text, system_user.text, database_user.text, database_user.is("all")});
  }
  return rules;
}

}  // namespace cistern
