find_package(fmt REQUIRED)
find_package(absl REQUIRED)
find_package(Threads REQUIRED)

# One unit a folder: headers are parsed once, and the query path is inlined across its files.
set(CMAKE_UNITY_BUILD ON)

# From the lowest layer up. Nothing before `log` has sockets, threads or clock reads.
foreach(folder wire config auth session pool cluster log external_auth io net process proxy upgrade admin app)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

# It has one thread, which leaves ThreadSanitizer nothing to watch.
if(CISTERN_TESTS AND NOT CISTERN_SANITIZE STREQUAL "thread")
  add_subdirectory(simulator)
endif()
