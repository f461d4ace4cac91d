#include "pooler/admin/config_editor.h"

#include <sys/stat.h>

#include "pooler/config/text.h"
#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/process/systemd.h"
#include "pooler/runtime/activation.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Follows links, as Kubernetes replaces a secret's files by moving one.
std::vector<std::int64_t> stamp_of(std::initializer_list<std::string> files) {
  std::vector<std::int64_t> stamp;
  for (const std::string& file : files) {
    struct stat status{};
    if (file.empty() || stat(file.c_str(), &status) != 0) continue;
    stamp.insert(stamp.end(), {status.st_ctim.tv_sec, status.st_ctim.tv_nsec, status.st_size,
                               static_cast<std::int64_t>(status.st_ino)});
  }
  return stamp;
}

std::vector<std::int64_t> stamp_of_certificates(const Settings& s) {
  return stamp_of({s.client_tls_cert_file, s.client_tls_key_file, s.client_tls_ca_file,
                   s.server_tls_cert_file, s.server_tls_key_file, s.server_tls_ca_file});
}

// For a change that leaves the certificates as they are.
ConfigPtr amended(const ActiveConfig& running, LoadedConfig loaded) {
  for (const Problem& problem : loaded.warnings) log_warning("{}", problem.text());
  auto config = std::make_shared<ActiveConfig>(running);
  config->assign(std::move(loaded.config));
  return config;
}

std::unexpected<Refusal> set_failure(const std::string& why) {
  return std::unexpected(Refusal{std::string(sqlstate::kProtocolViolation), "SET failed: " + why});
}

}  // namespace

std::expected<ConfigPtr, std::string> prepare(LoadResult loaded) {
  if (!loaded) {
    for (const Problem& problem : loaded.error()) log_error("{}", problem.text());
    return std::unexpected(loaded.error().front().text());
  }
  for (const Problem& problem : loaded->warnings) log_warning("{}", problem.text());
  auto config = activate(std::move(loaded->config));
  if (!config) log_error("{}", config.error());
  return config;
}

ConfigEditor::ConfigEditor(Loop& loop, const ConfigPtr& config, Workers& workers,
                           CommandLine command_line, std::function<void(ConfigPtr)> apply)
    : loop_(loop),
      config_(config),
      workers_(workers),
      command_line_(std::move(command_line)),
      apply_(std::move(apply)),
      auth_file_seen_(stamp_of({config->settings.auth_file})),
      certificates_read_(stamp_of_certificates(config->settings)) {}

void ConfigEditor::submit(Edit edit, Callback<Result> done) {
  queue_.emplace_back(std::move(edit), std::move(done));
  if (queue_.size() == 1) start_next();
}

void ConfigEditor::start_next() {
  auto finish = loop_.callback([this](const std::expected<ConfigPtr, Refusal>& config) {
    if (config && *config) apply_(*config);
    Callback<Result> done = std::move(queue_.front().second);
    queue_.pop_front();
    if (!queue_.empty()) start_next();
    done(config ? Result{} : std::unexpected(config.error()));
  });
  thread_.run([edit = std::move(queue_.front().first), running = config_, finish]() mutable {
    finish(edit(*running));
  });
}

void ConfigEditor::reopen_log(const Settings& settings) const {
  const auto logging = configure_log(settings, command_line_.quiet, command_line_.verbose);
  if (!logging) log_error("{}", logging.error());
}

void ConfigEditor::reload(Callback<Result> done) {
  systemd::notify_reloading();
  submit(
      [this](const ActiveConfig& running) -> std::expected<ConfigPtr, Refusal> {
        const Stamp users = stamp_of({running.settings.auth_file});
        const Stamp certificates = stamp_of_certificates(running.settings);
        const auto config = prepare(reload_config(running, Variables::of_process()));
        record(Reloaded::Everything, config.has_value());
        // Even after a failure, so that a rotated file is let go.
        reopen_log(config ? (*config)->settings : running.settings);
        if (config) {
          auth_file_seen_ = users;
          certificates_read_ = certificates;
          record(Reloaded::Certificates, true);
          return *config;
        }
        log_warning("the running configuration is unchanged");
        return std::unexpected(Refusal{std::string(sqlstate::kConfigFileError),
                                       "RELOAD failed, see logs for additional details"});
      },
      [this, done = std::move(done)](Result result) mutable {
        workers_.catch_up(systemd::notify_ready);
        done(std::move(result));
      });
}

void ConfigEditor::set(std::string key, std::string value, Callback<Result> done) {
  submit(
      [this, key = std::move(key),
       value = std::move(value)](const ActiveConfig& running) -> std::expected<ConfigPtr, Refusal> {
        LoadResult loaded = set_setting(running, key, value);
        if (!loaded) return set_failure(loaded.error().front().text());
        // Or whoever may use the console could run any program.
        if (loaded->config.settings.password_command != running.settings.password_command) {
          return set_failure("password_command can be changed only in the file, by RELOAD");
        }
        // TLS takes several settings, which SET gives one at a time: a step that does not make a
        // working whole is kept, and the last working certificates stay in use.
        const std::string name = text::to_lower(key);
        ConfigPtr config = name.contains("_tls") || name == "auth_type"
                               ? activate_leniently(std::move(loaded->config), running)
                               : amended(running, std::move(*loaded));
        if (name.contains("_tls")) certificates_read_ = stamp_of_certificates(config->settings);
        reopen_log(config->settings);
        return config;
      },
      std::move(done));
}

void ConfigEditor::tick() {
  const Time now = loop_.now();
  if (now < look_at_ || !queue_.empty()) return;
  look_at_ = now + std::chrono::milliseconds(330);
  submit(
      [this](const ActiveConfig& running) -> std::expected<ConfigPtr, Refusal> {
        ConfigPtr users = follow_user_list(running);
        ConfigPtr certificates = follow_certificates(users ? *users : running);
        return certificates ? std::move(certificates) : std::move(users);
      },
      [](const Result&) {});
}

ConfigPtr ConfigEditor::follow_user_list(const ActiveConfig& running) {
  const Stamp stamp = stamp_of({running.settings.auth_file});
  if (stamp == std::exchange(auth_file_seen_, stamp)) return nullptr;
  LoadResult loaded = reload_user_list(running);
  record(Reloaded::Users, loaded.has_value());
  if (loaded) return amended(running, std::move(*loaded));
  log_error("{}", loaded.error().front().text());
  return nullptr;
}

// A certificate and its key are replaced one after the other, so this waits until both are still.
ConfigPtr ConfigEditor::follow_certificates(const ActiveConfig& running) {
  const Stamp stamp = stamp_of_certificates(running.settings);
  if (stamp != std::exchange(certificates_seen_, stamp) ||
      stamp == std::exchange(certificates_read_, stamp))
    return nullptr;
  const auto renewed = renew_certificates(running);
  record(Reloaded::Certificates, renewed.has_value());
  if (!renewed) {
    log_error("{}; the previous certificates stay in use", renewed.error());
    return nullptr;
  }
  log_info("certificates changed on disk, and have been read again");
  return *renewed;
}

void ConfigEditor::record(Reloaded what, bool worked) {
  loop_.post([this, what, worked] {
    ReloadRecord& its = records_[static_cast<std::size_t>(what)];
    its.failures += worked ? 0 : 1;
    its.failing = !worked;
  });
}

}  // namespace cistern
