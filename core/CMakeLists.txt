wick_sources(sources runtime/*.c backend/*.c tensor/*.c autograd/*.c ops/*.c)
wick_add_objects(wick_core ${sources})
target_compile_options(wick_core PRIVATE $<$<CONFIG:Release>:-O2>)
set_property(SOURCE backend/loader.c PROPERTY COMPILE_DEFINITIONS WICK_WITH_CUDA=$<BOOL:${WICK_WITH_CUDA}>)

add_subdirectory(state)
