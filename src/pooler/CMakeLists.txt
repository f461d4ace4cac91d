find_package(fmt REQUIRED)
find_package(absl REQUIRED)
find_package(Threads REQUIRED)

# One unit a folder: headers are parsed once, and the query path is inlined across its files.
set(CMAKE_UNITY_BUILD ON)

set(CISTERN_PROFILE "" CACHE STRING "generate or use: the two steps of scripts/optimize, with g++")
if(CISTERN_PROFILE STREQUAL "generate")
  add_compile_options(-fprofile-generate -fprofile-update=atomic)
  add_compile_definitions(CISTERN_WRITES_PROFILE)
  add_link_options(-fprofile-generate)
elseif(CISTERN_PROFILE STREQUAL "use")
  # Code that the training does not reach is optimized as usual. exit_now differs between the steps.
  add_compile_options(-fprofile-use -fprofile-partial-training -flto=auto
    -Wno-missing-profile -Wno-coverage-mismatch)
  add_link_options(-flto=auto)
endif()
if(CISTERN_PROFILE)
  unset(CMAKE_CXX_COMPILER_LAUNCHER) # ccache would change the paths by which a profile is found
endif()

# From the lowest layer up. These reach time, chance, sockets and threads only through Environment.
set(deterministic base wire config auth sql catalog session pool cluster queries admission
  sizing log io environment routing backend notify frontend control engine upgrade)
set(with_system_calls external_auth kernel net process runtime admin app)

# The unit tests of code without threads leave ThreadSanitizer nothing to watch.
set(single_threaded base wire config sql catalog session pool cluster queries admission sizing
  routing control upgrade)

foreach(folder IN LISTS deterministic with_system_calls)
  block()
    if(CISTERN_SANITIZE STREQUAL "thread" AND folder IN_LIST single_threaded)
      set(CISTERN_TESTS OFF)
    endif()
    add_subdirectory(${folder})
  endblock()
endforeach()

if(CISTERN_TESTS AND NOT CISTERN_SANITIZE STREQUAL "thread")
  add_subdirectory(simulator)
endif()
