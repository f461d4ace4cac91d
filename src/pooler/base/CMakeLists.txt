cistern_library()
