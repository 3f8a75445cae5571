# wick_op_table: the table and its checks, which see the public headers only. wick-selftest links them without Check.
include_guard(GLOBAL)
set(folder ${CMAKE_CURRENT_LIST_DIR})
file(GLOB sources CONFIGURE_DEPENDS ${folder}/checks/*.c ${folder}/rows/*.c)
foreach(name answers checks compare layout sample trial)
  list(APPEND sources ${folder}/${name}.c)
endforeach()
add_library(wick_op_table OBJECT ${sources})
target_include_directories(wick_op_table PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
