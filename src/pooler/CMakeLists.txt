find_package(fmt REQUIRED)
find_package(absl REQUIRED)
find_package(Threads REQUIRED)

# From the lowest layer up. Nothing before `log` has sockets, threads or clock reads.
foreach(folder wire config auth session pool cluster log external_auth io net process proxy upgrade admin app)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
