#pragma once

#include <chrono>
#include <expected>
#include <string>
#include <vector>

namespace cistern {

// Runs a program, found on PATH and with no shell, and returns its standard output. Blocks.
//
// `variables` are NAME=value, and are added to our own environment. The program inherits no
// descriptor. At the deadline, or after 64 kB of output, its process group is killed. An error
// ends with what the program wrote to standard error.
std::expected<std::string, std::string> run_program(std::vector<std::string> words,
                                                    std::vector<std::string> variables,
                                                    std::chrono::steady_clock::time_point deadline);

}  // namespace cistern
