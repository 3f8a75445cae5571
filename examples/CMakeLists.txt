# The benchmark times the same models.
add_library(wick_models STATIC models.c)
target_include_directories(wick_models PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(wick_models PUBLIC wick)

wick_add_program(wick-quickstart quickstart.c)

wick_add_program(wick-classify classify/flags.c classify/images.c classify/main.c classify/predict.c
  classify/recipe.c classify/tables.c)
target_link_libraries(wick-classify PRIVATE wick_models)
