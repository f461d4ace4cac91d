#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>

#include "insights/app/churn_command.h"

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

int run(int argc, char** argv) {
  CLI::App app("Finds connection churn in PostgreSQL's logs, and shows database load in a browser.",
               "cistern-insights");
  app.set_version_flag("-V,--version", "cistern-insights " CISTERN_VERSION);
  app.require_subcommand(1);
  ChurnOptions churn_options;
  const CLI::App* churn = declare_churn(app, churn_options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  const Result<> outcome = churn->parsed() ? run_churn(churn_options) : Result<>();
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
