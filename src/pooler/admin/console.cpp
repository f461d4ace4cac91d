#include "pooler/admin/console.h"

#include "pooler/admin/show.h"
#include "pooler/config/text.h"
#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Whether this is a command of Console::steer, with as many arguments as it takes.
bool is_steering(const Command& command) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> verbs) {
    return std::ranges::find(verbs, command.verb) != verbs.end();
  };
  const bool bare = command.arguments.empty();
  const bool named = command.arguments.size() == 1 && !command.arguments[0].empty();
  if (is_one_of({"reload", "suspend"})) return bare;
  if (is_one_of({"disable", "enable", "kill_client"})) return named;
  return is_one_of({"pause", "resume", "reconnect", "kill", "wait_close", "shutdown"}) &&
         (bare || named);
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return upper;
}

// What drivers ask or set when they connect.
std::optional<std::string_view> fixed_parameter(std::string_view name) {
  if (name == "client_encoding") return "UTF-8";
  if (name == "default_transaction_isolation") return "read committed";
  if (name == "standard_conforming_strings") return "on";
  if (name == "datestyle") return "ISO";
  if (name == "timezone") return "GMT";
  return std::nullopt;
}

std::string help_text() {
  std::string text = "\n\tSHOW HELP";
  for (std::size_t i = 0; i < show_commands().size(); ++i) {
    text += (i % 6 == 5 ? "\n\tSHOW " : "|") + upper_case(show_commands()[i].name);
  }
  return text +
         "\n\tSET key = arg\n\tRELOAD\n\tPAUSE [<db>]\n\tRESUME [<db>]\n\tDISABLE <db>\n\tENABLE "
         "<db>"
         "\n\tRECONNECT [<db>]\n\tKILL [<db>]\n\tKILL_CLIENT <client_id>\n\tSUSPEND"
         "\n\tSHUTDOWN [WAIT_FOR_SERVERS|WAIT_FOR_CLIENTS]\n\tWAIT_CLOSE [<db>]";
}

// The reply follows the log lines that the command caused.
void send_reply(ConsoleRequest request, Buffer messages) {
  write_ready(messages, 'I');
  after_logged([reply = std::move(request.reply), bytes = std::string(messages.view())]() mutable {
    reply(std::move(bytes));
  });
}

void send_success(ConsoleRequest request, Buffer messages, std::string_view tag) {
  if (tag.empty()) {
    write_empty(messages, backend::kEmptyQuery);
  } else {
    Writer(messages, backend::kCommandComplete).text(tag);
  }
  send_reply(std::move(request), std::move(messages));
}

}  // namespace

Console::Console(Proxy& proxy, Operations& operations)
    : proxy_(proxy), operations_(operations), statistics_(proxy) {
  proxy.on_command = [this](ConsoleRequest request) { run(std::move(request)); };
  proxy.on_command_cancelled = [this](std::uint64_t client) { cancel(client); };
  proxy.on_console_left = [this](std::uint64_t client) { on_left(client); };
}

void Console::run(ConsoleRequest request) {
  const auto command = parse_command(request.text);
  Result result = command ? dispatch(request, *command) : console_error(command.error());
  if (!result) {
    log_error("console: {}", result.error().message);
    Buffer messages;
    write_error(messages, "ERROR", result.error().code, result.error().message);
    return send_reply(std::move(request), std::move(messages));
  }
  std::string tag = command->verb == "select" ? "SHOW" : upper_case(command->verb);
  if (result->until) {
    waiting_.push_back({std::move(request), std::move(tag), std::move(result->until)});
  } else {
    send_success(std::move(request), std::move(result->messages), tag);
  }
}

void Console::tick() {
  statistics_.tick();
  waiting_.remove_if([](Waiting& each) {
    if (!each.until()) return false;
    send_success(std::move(each.request), {}, each.tag);
    return true;
  });
}

// Only the wait ends: a PAUSE, say, stays in force.
void Console::cancel(std::uint64_t client) {
  waiting_.remove_if([&](Waiting& each) {
    if (each.request.client != client) return false;
    Buffer messages;
    write_error(messages, "ERROR", sqlstate::kQueryCanceled,
                fmt::format("stopped waiting for {}, which stays in force", each.tag));
    send_reply(std::move(each.request), std::move(messages));
    return true;
  });
}

void Console::on_left(std::uint64_t client) {
  waiting_.remove_if([&](const Waiting& each) { return each.request.client == client; });
  if (client == suspended_by_ && operations_.suspended()) {
    log_info("the console connection that suspended the pooler has gone; resuming");
    if (const auto done = operations_.resume({}); !done) log_warning("{}", done.error().message);
  }
}

Console::Result Console::dispatch(const ConsoleRequest& request, const Command& command) {
  // By today's configuration: a reload takes a privilege away from an open connection too.
  const Config::Privilege privilege = proxy_.runtime()->config.privilege_of(request.user);
  const bool admin = request.owner || privilege == Config::Privilege::Admin;
  if (!admin && privilege == Config::Privilege::None) return console_error("not allowed");

  const std::string& verb = command.verb;
  const std::size_t count = command.arguments.size();
  const std::string argument = count > 0 ? command.arguments[0] : "";
  if (verb.empty()) return Outcome{};
  if ((verb == "show" || verb == "select") && count == 1)
    return show(text::to_lower(argument), admin);
  if (verb == "set" && count == 2) return set(command, admin);
  if (!is_steering(command)) {
    return console_error(fmt::format("invalid command '{}', use SHOW HELP;", verb));
  }
  if (!admin) return console_error("admin access needed");
  log_info("{}{}{} command issued", upper_case(verb), count > 0 ? " " : "", argument);
  return steer(request, verb, argument);
}

Console::Result Console::show(std::string_view what, bool admin) {
  Outcome outcome;
  const auto command = std::ranges::find(show_commands(), what, &ShowCommand::name);
  if (what == "help") {
    write_notice(outcome.messages, "Console usage", help_text());
  } else if (const auto value = fixed_parameter(what)) {
    Table(outcome.messages, what).row({*value});
  } else if (command == show_commands().end()) {
    return console_error(fmt::format("invalid command 'SHOW {}', use SHOW HELP;", what));
  } else if (command->admin_only && !admin) {
    return console_error("admin access needed");
  } else {
    // A client that left before the command came must not be counted, though its worker lags.
    proxy_.visit_workers([](Worker&) {});
    command->write({proxy_, operations_, statistics_, outcome.messages});
  }
  return outcome;
}

Console::Result Console::set(const Command& command, bool admin) {
  const std::string key = text::to_lower(command.arguments[0]);
  if (fixed_parameter(key) || key == "extra_float_digits" || key == "application_name")
    return Outcome{};
  if (!admin) return console_error("admin access needed");
  if (auto done = operations_.set(key, command.arguments[1]); !done)
    return std::unexpected(done.error());
  return Outcome{};
}

Console::Result Console::steer(const ConsoleRequest& request, std::string_view verb,
                               const std::string& argument) {
  Operations::Result done;
  Outcome outcome;
  if (verb == "shutdown") return shut_down(text::to_lower(argument));
  if (verb == "reload") {
    done = operations_.reload();
  } else if (verb == "pause") {
    done = operations_.pause(argument);
    outcome.until = [this, argument] {
      const auto account = proxy_.directory().find_database(argument);
      const bool resumed = argument.empty() ? !proxy_.paused() : !account || !account->paused;
      return resumed || proxy_.supervisor().count_servers(argument) == 0;
    };
  } else if (verb == "resume") {
    done = operations_.resume(argument);
  } else if (verb == "suspend") {
    done = operations_.suspend();
    if (done) suspended_by_ = request.client;
    outcome.until = [this,
                     end = expiry(proxy_.now(), proxy_.runtime()->settings().suspend_timeout)] {
      return !operations_.suspended() || operations_.flushed(proxy_.now() >= end);
    };
  } else if (verb == "disable" || verb == "enable") {
    done = operations_.set_disabled(argument, verb == "disable");
  } else if (verb == "reconnect") {
    done = operations_.reconnect(argument);
  } else if (verb == "wait_close") {
    done = operations_.check_database(argument);
    outcome.until = [this, argument] {
      return proxy_.supervisor().count_servers(argument, true) == 0;
    };
  } else if (verb == "kill") {
    done = operations_.kill(argument);
  } else {
    const auto id = text::whole_number<std::uint64_t>(argument);
    if (!id) return console_error("invalid client pointer supplied");
    done = operations_.kill_client(*id);
  }
  if (!done) return std::unexpected(done.error());
  return outcome;
}

Console::Result Console::shut_down(const std::string& how) {
  if (how == "wait_for_clients" || how == "wait_for_servers") {
    operations_.shut_down(how == "wait_for_clients" ? Proxy::Mode::WaitForClients
                                                    : Proxy::Mode::WaitForServers);
    return Outcome{};
  }
  if (!how.empty()) {
    return console_error("SHUTDOWN takes WAIT_FOR_CLIENTS, WAIT_FOR_SERVERS or nothing");
  }
  // As with PgBouncer, the connection's end is the answer.
  operations_.shut_down(Proxy::Mode::Stopped);
  return Outcome{{}, [] { return false; }};
}

}  // namespace cistern
