// The configuration's files.

#include <cerrno>

#include "pooler/auth/hba.h"
#include "pooler/auth/secret.h"
#include "pooler/config/load.h"
#include "pooler/config/setting_table.h"
#include "pooler/config/text.h"
#include "targets.h"

namespace cistern::fuzz {
namespace {

// An input can name files, and must reach none of this machine's. While one of these lasts, the
// only files are "a", "b" and "c": the input's parts between the bytes 0x1c.
class InputAsFiles {
 public:
  explicit InputAsFiles(std::string_view input) {
    for (std::string& file : files_) file = take_part(input, '\x1c');
    current = this;
    require(!text::read_file("/dev/null"), "files are read through fopen");
  }
  InputAsFiles(const InputAsFiles&) = delete;
  ~InputAsFiles() { current = nullptr; }

  std::FILE* open(std::string_view path) {
    if (path.starts_with("./")) path.remove_prefix(2);
    if (path.size() != 1 || path[0] < 'a' || path[0] > 'c') {
      errno = ENOENT;
      return nullptr;
    }
    // Files that include each other many times take time to the power of the depth allowed.
    if (++opened_ > 50) {
      errno = EMFILE;
      return nullptr;
    }
    std::string& file = files_[path[0] - 'a'];
    return fmemopen(file.data(), file.size(), "r");
  }

  static inline InputAsFiles* current = nullptr;

 private:
  std::array<std::string, 3> files_;
  int opened_ = 0;
};

// The same lines as Windows saves them.
std::string with_mark_and_crlf(std::string_view file) {
  std::string saved = file.starts_with("\xEF\xBB\xBF") ? "" : "\xEF\xBB\xBF";
  for (std::size_t i = 0; i < file.size(); ++i) {
    if (file[i] == '\n' && (i == 0 || file[i - 1] != '\r')) saved += '\r';
    saved += file[i];
  }
  return saved;
}

std::string in_double_quotes(std::string_view field) {
  std::string quoted = "\"";
  for (const char c : field) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::vector<AuthMethod> decisions_by(std::string_view input, bool from_windows) {
  const InputAsFiles files(input);
  const std::string_view file = take_part(input, '\x1c');
  Findings findings;
  const auto rules = parse_hba(from_windows ? with_mark_and_crlf(file) : file, "a", findings);
  ident_allows(parse_ident(file, "a", findings), "map", "ann", "ann");
  std::vector<AuthMethod> decisions;
  for (const sa_family_t family : {AF_UNIX, AF_INET, AF_INET6}) {
    for (const bool tls : {false, true}) {
      const LoginFacts facts{
          .address = {.ss_family = family}, .tls = tls, .database = "shop", .user = "ann"};
      decisions.push_back(decide_by_hba(rules, facts));
      const AuthType type = decisions.back().type;
      require(type == AuthType::Reject ||
                  std::ranges::any_of(
                      rules, [&](const HbaRule& rule) { return rule.method.type == type; }),
              "only a rule lets anyone in");
    }
  }
  return decisions;
}

}  // namespace

// The linker's --wrap sends every call of fopen here.
std::FILE* real_fopen(const char* path, const char* mode) asm("__real_fopen");
std::FILE* wrapped_fopen(const char* path, const char* mode) asm("__wrap_fopen");
std::FILE* wrapped_fopen(const char* path, const char* mode) {
  InputAsFiles* files = InputAsFiles::current;
  // What is written is libFuzzer's copy of an input that has failed.
  return files != nullptr && mode[0] == 'r' ? files->open(path) : real_fopen(path, mode);
}

void ini(std::string_view input) {
  const InputAsFiles files(input);
  const CheckedConfig checked = check_config("a");
  for (const Problem& problem : checked.findings.errors) {
    require(!problem.message.empty(), "an error has a reason");
  }
  const Config& config = checked.config;
  for (const auto& [name, database] : config.databases) {
    resolve_pool_settings(config, database, database.user);
    for (std::size_t host = 0; host < database.hosts.size(); ++host) database.port_of(host);
  }
  // Operators copy values from SHOW CONFIG to SET and to files.
  static const Settings defaults;
  for (const SettingSpec* spec : all_settings()) {
    const std::string shown = spec->show(config.settings);
    if (shown == spec->show(defaults)) continue;
    Settings again = defaults;
    require(spec->parse(again, shown) && spec->show(again) == shown,
            "a setting can be set to what it shows");
  }
}

void user_list(std::string_view input) {
  Problems warnings;
  const UserList users = parse_user_list(input, "a", warnings);
  require(parse_user_list(with_mark_and_crlf(input), "a", warnings) == users,
          "a user list saved on Windows means the same");
  std::string written;
  for (const auto& [name, secret] : users) {
    parse_secret(secret);
    written += in_double_quotes(name) + ' ' + in_double_quotes(secret) + '\n';
  }
  require(parse_user_list(written, "a", warnings) == users, "a user list survives a round trip");
}

void hba(std::string_view input) {
  require(decisions_by(input, false) == decisions_by(input, true),
          "an HBA file saved on Windows means the same");
}

}  // namespace cistern::fuzz
