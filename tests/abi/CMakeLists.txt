# The libraries against the record of their interface, which is the same with every switch, and against their size.
set(abi ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER} NM=${CMAKE_NM} STRIP=${CMAKE_STRIP} ${PROJECT_SOURCE_DIR}/scripts/abi)
add_test(NAME abi COMMAND ${abi} check $<TARGET_FILE_DIR:wick>)
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT WICK_SANITIZE)
  add_test(NAME size COMMAND ${abi} size $<TARGET_FILE_DIR:wick>)
endif()
