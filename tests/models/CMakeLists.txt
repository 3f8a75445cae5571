if(NOT WICK_BUILD_PROGRAMS)
  return()
endif()

# The tests link the static library, so they take the examples' objects and not their libwick.
add_library(wick_model_trial STATIC trial.c $<TARGET_OBJECTS:wick_examples>)
target_include_directories(wick_model_trial PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(wick_model_trial PUBLIC wick_static m)
add_dependencies(wick_model_trial wick_examples)

wick_add_suite(models training.c)
target_link_libraries(test_models PRIVATE wick_model_trial)

if(COMMAND wick_add_simulated_suite)
  wick_add_simulated_suite(models_on_gpu on_gpu.c)
  target_link_libraries(test_models_on_gpu PRIVATE wick_model_trial)
endif()

add_executable(record_model record.c)
target_link_libraries(record_model PRIVATE wick_model_trial)
target_link_options(record_model PRIVATE LINKER:--wrap=wk_relu LINKER:--wrap=wk_relu_)
