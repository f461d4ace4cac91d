#pragma once

#include "target.h"

namespace cistern::fuzz {

// login.cpp
void proxy_header(std::string_view input);
void startup(std::string_view input);
void scram_server(std::string_view input);
void scram_client(std::string_view input);

// messages.cpp
void client_messages(std::string_view input);
void server_messages(std::string_view input);

// files.cpp
void ini(std::string_view input);
void user_list(std::string_view input);
void hba(std::string_view input);

// sql.cpp
void sql_lexer(std::string_view input);
void console_command(std::string_view input);

// handover.cpp
void handover(std::string_view input);

}  // namespace cistern::fuzz
