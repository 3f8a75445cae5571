file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)

add_test(NAME docs_links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/links.sh ${pages})
add_test(NAME docs_links_finds_faults
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/links.sh ${CMAKE_CURRENT_SOURCE_DIR}/broken_links.md)
set_tests_properties(docs_links_finds_faults PROPERTIES PASS_REGULAR_EXPRESSION "\n4 links resolve, 4 do not")

# The blocks are plain programs on the shared library, which a sanitizer's build of it does not serve. The quickstart
# reads gzipped files, and others write checkpoints.
if(WICK_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT (WICK_WITH_ZLIB AND WICK_WITH_HDF5 AND WICK_WITH_JANSSON))
  return()
endif()

set(check ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
  ${CMAKE_CURRENT_SOURCE_DIR}/check.sh $<TARGET_FILE_DIR:wick>)
add_test(NAME docs COMMAND ${check} ${pages})

add_test(NAME docs_check_finds_faults COMMAND ${check} ${CMAKE_CURRENT_SOURCE_DIR}/faults.md)
set_tests_properties(docs_check_finds_faults PROPERTIES PASS_REGULAR_EXPRESSION "\n1 blocks passed, 5 failed")
