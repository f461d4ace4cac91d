# Folders are added from the lowest layer up.
add_subdirectory(store)
add_subdirectory(intercept)

# A sanitized module cannot be loaded into a server that was built without the sanitizer.
if(NOT CISTERN_SANITIZE)
  add_subdirectory(extension)
endif()
