wick_sources(sources runtime/*.c backend/*.c tensor/*.c autograd/*.c ops/*.c)
wick_add_objects(wick_core ${sources})
target_link_libraries(wick_core PRIVATE wick_with_openmp wick_with_backtrace)
target_compile_options(wick_core PRIVATE $<${wick_is_optimised}:-O2>)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Every op clears a few structs, which memset does in less time than gcc's string instruction takes to start.
  target_compile_options(wick_core PRIVATE -mstringop-strategy=libcall)
endif()
set_property(SOURCE backend/loader.c PROPERTY COMPILE_DEFINITIONS WICK_WITH_CUDA=$<BOOL:${WICK_WITH_CUDA}>
  WICK_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
set_property(SOURCE tensor/dlpack.c PROPERTY COMPILE_DEFINITIONS WICK_WITH_DLPACK=$<BOOL:${WICK_WITH_DLPACK}>)
if(WICK_WITH_DLPACK)
  set_property(SOURCE tensor/dlpack.c PROPERTY INCLUDE_DIRECTORIES ${DLPACK_INCLUDE_DIR})
endif()

add_subdirectory(state)
