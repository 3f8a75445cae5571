wick_sources(sources *.c)
wick_add_suite(core ${sources})
wick_add_suite(state state/advice.c state/copy.c state/list.c)

add_test(NAME layer_check_refuses_an_upward_include
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_BINARY_DIR}/upward -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/upward/optim/step.c "#include <wick/module.h>\n")
set_tests_properties(layer_check_refuses_an_upward_include PROPERTIES
  PASS_REGULAR_EXPRESSION "optim/step.c may not include wick/module.h")
