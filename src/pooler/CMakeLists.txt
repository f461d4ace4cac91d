find_package(fmt REQUIRED)
find_package(absl REQUIRED)
find_package(Threads REQUIRED)

# One unit a folder: headers are parsed once, and the query path is inlined across its files.
set(CMAKE_UNITY_BUILD ON)

# The unit tests of code without threads leave ThreadSanitizer nothing to watch.
set(single_threaded wire config sql catalog session pool cluster)

# From the lowest layer up. Nothing before `log` has sockets, threads or clock reads.
foreach(folder wire config auth sql catalog session pool cluster log external_auth io net process proxy upgrade admin app)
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
