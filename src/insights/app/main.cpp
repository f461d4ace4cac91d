#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>

#include "insights/app/churn_command.h"
#include "insights/app/serve_command.h"

namespace cistern::insights {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr const char* kPrefixHelp = "The server's log_line_prefix, if detection gets it wrong";

CLI::App* declare_churn(CLI::App& app, ChurnOptions& options) {
  CLI::App* churn = app.add_subcommand(
      "churn", "Report connection churn from logs, and whether a pooler would help");
  churn->add_option("LOG", options.logs,
                    "Files or folders in any log format, compressed or not; - is standard input");
  churn->add_option("-f,--format", options.format, "What to write; csv is the time series")
      ->check(CLI::IsMember({"text", "html", "csv", "json"}))
      ->capture_default_str();
  churn->add_option("-o,--output", options.output, "Write to this file")->type_name("FILE");
  churn
      ->add_option("--since", options.since,
                   "Count from \"2026-03-02 10:00\", or 2h for two hours ago")
      ->type_name("TIME");
  churn->add_option("--until", options.until, "Count up to, but not including, this time")
      ->type_name("TIME");
  churn->add_option("--prefix", options.prefix, kPrefixHelp);
  churn
      ->add_option("--source", options.source, "Whose connections to report, if the logs hold both")
      ->check(CLI::IsMember({"postgres", "pooler"}));
  churn
      ->add_option("--interval", options.interval,
                   "The rows of csv; seconds for up to two days of log")
      ->check(CLI::IsMember({"second", "minute"}));
  churn->add_option("--top", options.top, "Users, databases, hosts and applications to list")
      ->check(CLI::Range(1, 100'000).description(""))
      ->capture_default_str();
  return churn;
}

// These are taken as they come, so that each belongs to the --db before it.
void declare_servers(CLI::App& serve, std::vector<ServerOptions>& servers) {
  const auto add = [&]<typename Value>(const char* name, const char* help,
                                       const std::function<void(const Value&)>& take) {
    return serve.add_option_function<Value>(name, take, help)->trigger_on_parse();
  };
  using Text = std::function<void(const std::string&)>;
  add("--db", "PostgreSQL 14 or later, as a member of pg_monitor; may be repeated",
      Text([&](const std::string& dsn) {
        if (servers.back().database) servers.emplace_back();
        servers.back().database = dsn;
      }))
      ->type_name("DSN")
      ->required();
  add("--pooler",
      "The console of a Cistern or PgBouncer in front of the last --db; may be repeated",
      Text([&](const std::string& dsn) { servers.back().poolers.push_back(dsn); }))
      ->type_name("DSN");
  add("--log", "The log or log folder of the last --db, for failed logins and plans",
      Text([&](const std::string& path) { servers.back().log = path; }))
      ->type_name("PATH");
  add("--cpus", "The CPUs of the last --db, if it is another machine",
      std::function<void(const int&)>([&](const int& count) { servers.back().cpus = count; }))
      ->check(CLI::Range(1, 100'000).description(""));
}

void declare_serve(CLI::App& app, ServeOptions& options) {
  CLI::App* serve =
      app.add_subcommand("serve", "Sample databases each second, and serve a dashboard");
  declare_servers(*serve, options.servers);
  serve->add_option("--prefix", options.prefix, kPrefixHelp);
  serve
      ->add_option("--listen", options.listen, "Any address but loopback needs a token of your own")
      ->type_name("[ADDRESS:]PORT")
      ->capture_default_str();
  serve
      ->add_option("--token-file", options.token_file,
                   "Holds the password; or set CISTERN_INSIGHTS_TOKEN. By default one is made")
      ->type_name("FILE");
  serve->add_option("--allow-host", options.allowed_hosts, "A name under which browsers reach it")
      ->type_name("NAME");
  serve
      ->add_option("--history", options.history,
                   "The SQLite file; by default in ~/.local/state/cistern-insights")
      ->type_name("FILE");
  serve
      ->add_option("--retention", options.retention,
                   "How long to keep history; by default as the file says, at first 7d")
      ->type_name("DURATION");
  serve->add_flag("--store-literals", options.store_literals,
                  "Keep an example of each statement with its literals");
}

int run(int argc, char** argv) {
  CLI::App app("Finds connection churn in PostgreSQL's logs, and shows database load in a browser.",
               "cistern-insights");
  app.set_version_flag("-V,--version", "cistern-insights " CISTERN_VERSION);
  app.require_subcommand(1);
  ChurnOptions churn_options;
  const CLI::App* churn = declare_churn(app, churn_options);
  ServeOptions serve_options;
  declare_serve(app, serve_options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  const Result<> outcome = churn->parsed() ? run_churn(churn_options) : run_serve(serve_options);
  if (!outcome) std::fprintf(stderr, "cistern-insights: %s\n", outcome.error().c_str());
  return outcome ? 0 : kFailed;
}

}  // namespace
}  // namespace cistern::insights

int main(int argc, char** argv) {
  try {
    return cistern::insights::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cistern-insights: %s\n", error.what());
    return cistern::insights::kFailed;
  }
}
