#include "pooler/admin/console.h"

#include "pooler/config/text.h"
#include "pooler/config/values.h"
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
         "\n\tBLOCK QUERY <fingerprint>\n\tUNBLOCK QUERY <fingerprint>"
         "\n\tSHUTDOWN [WAIT_FOR_SERVERS|WAIT_FOR_CLIENTS]\n\tWAIT_CLOSE [<db>]";
}

// The reply follows the log lines that the command caused.
void send_reply(ConsoleRequest request, Buffer messages) {
  write_ready(messages, 'I');
  after_logged([reply = std::move(request.reply), bytes = std::string(messages.view())]() mutable {
    reply(std::move(bytes));
  });
}

void send_error(ConsoleRequest request, const Refusal& error) {
  Buffer messages;
  write_error(messages, "ERROR", error.code, error.message);
  send_reply(std::move(request), std::move(messages));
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

Console::Console(Loop& loop, const ReportSources& sources, Resolver& resolver,
                 const Acceptor& acceptor, Operations& operations)
    : loop_(loop),
      sources_(sources),
      resolver_(resolver),
      acceptor_(acceptor),
      operations_(operations),
      statistics_(loop, sources.config, sources.surveyor) {}

void Console::run(ConsoleRequest request) {
  const auto command = parse_command(request.text);
  const JobPtr job = jobs_.emplace_back(std::make_shared<Job>(Job{std::move(request)}));
  if (!command) return finish(job, console_error(command.error()));
  job->tag = command->verb == "select" ? "SHOW" : upper_case(command->verb);
  if (auto result = dispatch(job, *command)) finish(job, std::move(*result));
}

void Console::finish(const JobPtr& job, Result result) {
  job->result = std::move(result);
  operations_.when_in_force([job] { job->in_force = true; });
}

Callback<Operations::Result> Console::finisher(const JobPtr& job) {
  return [this, job](const Operations::Result& done) {
    finish(job, done ? Result() : std::unexpected(done.error()));
  };
}

void Console::tick() {
  statistics_.tick();
  jobs_.remove_if([](const JobPtr& job) {
    if (!job->in_force || !job->result) return false;
    Result& result = *job->result;
    if (result && result->until && !result->until()) return false;
    if (result) {
      send_success(std::move(job->request), std::move(result->messages), job->tag);
    } else {
      log_error("console: {}", result.error().message);
      send_error(std::move(job->request), result.error());
    }
    return true;
  });
}

// Only the wait ends: a PAUSE, say, stays in force.
void Console::cancel(std::uint64_t client) {
  jobs_.remove_if([&](const JobPtr& job) {
    if (job->request.client != client || !job->result || !*job->result || !(*job->result)->until)
      return false;
    send_error(std::move(job->request),
               {std::string(sqlstate::kQueryCanceled),
                fmt::format("stopped waiting for {}, which stays in force", job->tag)});
    return true;
  });
}

void Console::on_left(std::uint64_t client) {
  jobs_.remove_if([&](const JobPtr& job) { return job->request.client == client; });
  if (client == suspended_by_ && sources_.steering.mode().suspended) {
    log_info("the console connection that suspended the pooler has gone; resuming");
    if (const auto done = operations_.resume({}); !done) log_warning("{}", done.error().message);
  }
}

std::optional<Console::Result> Console::dispatch(const JobPtr& job, const Command& command) {
  const ConsoleRequest& request = job->request;
  // By today's configuration: a reload takes a privilege away from an open connection too.
  const Config::Privilege privilege = sources_.config->privilege_of(request.user);
  const bool admin = request.owner || privilege == Config::Privilege::Admin;
  if (!admin && privilege == Config::Privilege::None) return console_error("not allowed");

  const std::string& verb = command.verb;
  const std::size_t count = command.arguments.size();
  const std::string argument = count > 0 ? command.arguments[0] : "";
  if (verb.empty()) return Outcome{};
  if ((verb == "show" || verb == "select") && count == 1)
    return show(job, text::to_lower(argument), admin);
  if (verb == "show" && count == 2)
    return show(job, text::to_lower(argument + " " + command.arguments[1]), admin);
  if (verb == "block" || verb == "unblock") return block(command, admin);
  if (verb == "set" && count == 2) return set(job, command, admin);
  if (!is_steering(command)) {
    return console_error(fmt::format("invalid command '{}', use SHOW HELP;", verb));
  }
  if (!admin) return console_error("admin access needed");
  log_info("{}{}{} command issued", upper_case(verb), count > 0 ? " " : "", argument);
  return steer(job, verb, argument);
}

std::optional<Console::Result> Console::show(const JobPtr& job, std::string_view what, bool admin) {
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
    sources_.surveyor.take(command->needs, [this, job, command](const Survey& survey) {
      Outcome table;
      command->write({sources_, resolver_, acceptor_, statistics_, survey, table.messages});
      job->result = std::move(table);
      job->in_force = true;
    });
    return std::nullopt;
  }
  return outcome;
}

std::optional<Console::Result> Console::set(const JobPtr& job, const Command& command, bool admin) {
  const std::string key = text::to_lower(command.arguments[0]);
  if (fixed_parameter(key) || key == "extra_float_digits" || key == "application_name")
    return Outcome{};
  if (!admin) return console_error("admin access needed");
  operations_.config().set(key, command.arguments[1], finisher(job));
  return std::nullopt;
}

Console::Result Console::block(const Command& command, bool admin) {
  const std::string verb = upper_case(command.verb);
  const std::vector<std::string>& words = command.arguments;
  if (words.size() != 2 || !text::equal_ignoring_case(words[0], "query"))
    return console_error(fmt::format("the command is {} QUERY <fingerprint>", verb));
  if (!admin) return console_error("admin access needed");
  const auto fingerprint = values::parse_fingerprint(words[1]);
  if (!fingerprint) return console_error(fingerprint.error());
  log_info("{} QUERY {:016x} command issued", verb, *fingerprint);
  std::set<std::uint64_t> blocks = sources_.steering.blocks();
  if (verb == "BLOCK") {
    blocks.insert(*fingerprint);
  } else if (blocks.erase(*fingerprint) == 0) {
    return console_error(fmt::format("query {:016x} is not blocked", *fingerprint));
  }
  operations_.set_blocks(std::move(blocks));
  return Outcome{};
}

std::optional<Console::Result> Console::steer(const JobPtr& job, std::string_view verb,
                                              const std::string& argument) {
  Operations::Result done;
  Outcome outcome;
  if (verb == "shutdown") return shut_down(text::to_lower(argument));
  if (verb == "reload") {
    operations_.config().reload(finisher(job));
    return std::nullopt;
  }
  if (verb == "pause") {
    done = operations_.pause(argument);
    outcome.until = [this, argument] {
      const auto account = sources_.directory.find_database(argument);
      const bool resumed =
          argument.empty() ? !sources_.steering.paused() : !account || !*account->paused;
      return resumed || sources_.supervisor.count_servers(argument) == 0;
    };
  } else if (verb == "resume") {
    done = operations_.resume(argument);
  } else if (verb == "suspend") {
    done = operations_.suspend();
    if (done) suspended_by_ = job->request.client;
    outcome.until = until_flushed();
  } else if (verb == "disable" || verb == "enable") {
    done = operations_.set_disabled(argument, verb == "disable");
  } else if (verb == "reconnect") {
    done = operations_.reconnect(argument);
  } else if (verb == "wait_close") {
    done = operations_.check_database(argument);
    outcome.until = [this, argument] {
      return sources_.supervisor.count_servers(argument, true) == 0;
    };
  } else if (verb == "kill") {
    done = operations_.kill(argument);
  } else {
    const auto id = text::whole_number<std::uint64_t>(argument);
    if (!id) return console_error("invalid client pointer supplied");
    operations_.kill_client(*id, finisher(job));
    return std::nullopt;
  }
  if (!done) return std::unexpected(done.error());
  return outcome;
}

std::function<bool()> Console::until_flushed() {
  struct Progress {
    Time force_at;
    Time ask_at;
    bool flushed = false;
  };
  const auto progress = std::make_shared<Progress>(
      Progress{expiry(loop_.now(), sources_.config->settings.suspend_timeout)});
  return [this, progress] {
    if (progress->flushed || !sources_.steering.mode().suspended) return true;
    const Time now = loop_.now();
    if (now < progress->ask_at) return false;
    progress->ask_at = now + std::chrono::milliseconds(50);
    operations_.ask_if_flushed(now >= progress->force_at,
                               [progress](bool flushed) { progress->flushed = flushed; });
    return false;
  };
}

Console::Result Console::shut_down(const std::string& how) {
  if (how == "wait_for_clients" || how == "wait_for_servers") {
    operations_.shut_down(how == "wait_for_clients" ? Shutdown::WaitForClients
                                                    : Shutdown::WaitForServers);
    return Outcome{};
  }
  if (!how.empty()) {
    return console_error("SHUTDOWN takes WAIT_FOR_CLIENTS, WAIT_FOR_SERVERS or nothing");
  }
  // As with PgBouncer, the connection's end is the answer.
  operations_.shut_down(Shutdown::Stopped);
  return Outcome{{}, [] { return false; }};
}

}  // namespace cistern
