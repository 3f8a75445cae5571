if(TARGET wick-checkpoint AND WICK_WITH_HDF5 AND WICK_WITH_JANSSON)
  wick_add_suite(checkpoint_tool checkpoint.c)
  target_link_libraries(test_checkpoint_tool PRIVATE wick_checkpoint_test_files)
  add_dependencies(test_checkpoint_tool wick-checkpoint)
endif()

if(WICK_BUILD_PROGRAMS AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME help COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/help.sh ${PROJECT_BINARY_DIR}/bin)
endif()
