#include "pooler/runtime/password_source.h"

#include "pooler/process/run_program.h"

namespace cistern {
namespace {

std::expected<std::string, std::string> run_password_command(const PasswordSource::Request& request,
                                                             Time deadline) {
  const LoginNames& names = request.names;
  auto words = expand_command(request.command, names);
  if (!words) return std::unexpected(words.error());
  if (words->empty()) return std::unexpected("it names no program");
  auto output = run_program(std::move(*words),
                            {"CISTERN_HOST=" + names.host, "CISTERN_PORT=" + names.port,
                             "CISTERN_DBNAME=" + names.dbname, "CISTERN_USER=" + names.user},
                            deadline);
  if (!output) return output;
  output->erase(output->find_last_not_of("\r\n") + 1);
  if (output->empty()) return std::unexpected("it printed nothing");
  if (output->contains('\n') || output->contains('\0')) {
    return std::unexpected("it must print one line of text, the password alone");
  }
  return output;
}

}  // namespace

std::shared_ptr<PasswordSource::Answer> PasswordSource::answer_to(const Request& request) {
  const std::lock_guard lock(mutex_);
  if (const auto found = answers_.find(request); found != answers_.end()) return found->second;
  // Through a `*` entry, clients can make any number of them.
  std::erase_if(answers_, [now = Clock::now()](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    const std::lock_guard unused(entry.second->mutex);
    return now >= entry.second->expires;
  });
  return answers_[request] = std::make_shared<Answer>();
}

std::expected<PasswordSource::Password, std::string> PasswordSource::get(const Request& request,
                                                                         const Settings& settings) {
  const auto answer = answer_to(request);
  const std::lock_guard lock(answer->mutex);
  const Time now = Clock::now();
  if (now < answer->expires) return Password{answer->password};
  auto password = run_password_command(request, expiry(now, settings.password_command_timeout));
  if (!password) return std::unexpected(std::move(password.error()));
  answer->password = std::move(*password);
  answer->expires = now + settings.password_command_lifetime;
  return Password{answer->password, true};
}

void PasswordSource::forget(const Request& request, std::string_view password) {
  const auto answer = answer_to(request);
  const std::lock_guard lock(answer->mutex);
  if (answer->password == password) answer->expires = {};
}

void PasswordSource::forget_all() {
  const std::lock_guard lock(mutex_);
  answers_.clear();
}

}  // namespace cistern
