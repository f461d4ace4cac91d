#include "pooler/external_auth/external_auth.h"

#ifdef CISTERN_HAVE_PAM

#include <fmt/core.h>
#include <security/pam_appl.h>

#include <cstdlib>
#include <cstring>

namespace cistern {
namespace {

constexpr const char* kPamService = "pgbouncer";

// Answers each hidden prompt with the password. PAM frees the responses.
int answer_prompts(int count, const pam_message** messages, pam_response** responses,
                   void* password) {
  if (count <= 0) return PAM_CONV_ERR;
  for (int i = 0; i < count; ++i) {
    if (messages[i]->msg_style == PAM_PROMPT_ECHO_ON) return PAM_CONV_ERR;  // no one to ask
  }
  *responses = static_cast<pam_response*>(std::calloc(count, sizeof(pam_response)));
  if (!*responses) return PAM_BUF_ERR;
  for (int i = 0; i < count; ++i) {
    if (messages[i]->msg_style != PAM_PROMPT_ECHO_OFF) continue;
    (*responses)[i].resp = strdup(static_cast<const char*>(password));
  }
  return PAM_SUCCESS;
}

// A module's pause after a failure would hold a helper thread that other logins need.
void skip_failure_delay(int /*status*/, unsigned /*microseconds*/, void* /*data*/) {}

}  // namespace

bool pam_available() { return true; }

ExternalVerdict check_pam(std::string_view user, std::string_view password,
                          std::string_view remote_host, const std::string& config_dir) {
  if (password.empty()) return std::unexpected("the password is empty");
  if (user.contains('\0') || password.contains('\0')) {
    return std::unexpected("the user name or password holds a zero byte");
  }

  std::string secret(password);
  const pam_conv conversation{answer_prompts, secret.data()};
  pam_handle_t* handle = nullptr;
  int status = pam_start_confdir(kPamService, std::string(user).c_str(), &conversation,
                                 config_dir.empty() ? nullptr : config_dir.c_str(), &handle);
  if (status != PAM_SUCCESS) {
    return std::unexpected(fmt::format("cannot start PAM: {}", pam_strerror(nullptr, status)));
  }

  status = pam_set_item(handle, PAM_FAIL_DELAY, reinterpret_cast<void*>(skip_failure_delay));
  if (status == PAM_SUCCESS && !remote_host.empty()) {
    status = pam_set_item(handle, PAM_RHOST, std::string(remote_host).c_str());
  }
  constexpr int kFlags = PAM_SILENT | PAM_DISALLOW_NULL_AUTHTOK;
  if (status == PAM_SUCCESS) status = pam_authenticate(handle, kFlags);
  if (status == PAM_SUCCESS) status = pam_acct_mgmt(handle, kFlags);

  ExternalVerdict verdict;
  if (status != PAM_SUCCESS) {
    verdict = std::unexpected(fmt::format("PAM: {}", pam_strerror(handle, status)));
  }
  pam_end(handle, status);
  return verdict;
}

}  // namespace cistern

#else

namespace cistern {

bool pam_available() { return false; }

ExternalVerdict check_pam(std::string_view, std::string_view, std::string_view,
                          const std::string&) {
  return std::unexpected("this build has no PAM support");
}

}  // namespace cistern

#endif
