# The benchmark and the tests use the same models and the same reading of arguments.
wick_sources(sources common/*.c models/*.c)
add_library(wick_examples STATIC ${sources})
target_include_directories(wick_examples PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(wick_examples PUBLIC wick m)

wick_add_program(wick-quickstart quickstart.c)

foreach(example classify gpt heat allreduce tensor_parallel)
  wick_sources(sources ${example}/*.c)
  string(REPLACE _ - program wick-${example})
  wick_add_program(${program} ${sources})
  target_link_libraries(${program} PRIVATE wick_examples)
endforeach()

# wick-allreduce also calls MPI and NCCL itself. It loads NCCL at run time.
target_link_libraries(wick-allreduce PRIVATE ${CMAKE_DL_LIBS} $<$<BOOL:${WICK_WITH_MPI}>:MPI::MPI_C>)
target_compile_definitions(wick-allreduce PRIVATE WICK_WITH_MPI=$<BOOL:${WICK_WITH_MPI}>)
if(WICK_WITH_CUDA AND NCCL_INCLUDE_DIR)
  target_include_directories(wick-allreduce SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(wick-allreduce PRIVATE WICK_WITH_NCCL=1)
else()
  target_compile_definitions(wick-allreduce PRIVATE WICK_WITH_NCCL=0)
endif()

# wick-gpt's default text.
set(corpus ${PROJECT_BINARY_DIR}/share/wick/sources.txt)
set(patterns include core nn optim train examples)
list(TRANSFORM patterns REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*.[ch]")
file(GLOB_RECURSE corpus_sources CONFIGURE_DEPENDS ${patterns})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/wick)
add_custom_command(OUTPUT ${corpus} COMMAND ${CMAKE_COMMAND} -E cat ${corpus_sources} > ${corpus}
  DEPENDS ${corpus_sources} VERBATIM)
add_custom_target(wick_corpus DEPENDS ${corpus})
add_dependencies(wick-gpt wick_corpus)
