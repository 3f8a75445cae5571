# The simulator, and libwick_cuda_sim.so: the plug-in's own sources, built on it by the host's compilers.
get_property(toolkit_headers GLOBAL PROPERTY WICK_CUDA_INCLUDE_DIRS)
string(FIND "${WICK_SANITIZE}" address position)
string(COMPARE NOTEQUAL ${position} -1 address_sanitizer)

wick_sources(sources *.c)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${toolkit_headers})
if(NCCL_INCLUDE_DIR)
  wick_sources(sources *.c nccl/*.c)
  list(APPEND toolkit_headers ${NCCL_INCLUDE_DIR})
endif()
add_library(wick_simulator OBJECT ${sources})
set_target_properties(wick_simulator PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(wick_simulator PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(wick_simulator SYSTEM PUBLIC ${toolkit_headers})
target_compile_definitions(wick_simulator PUBLIC SIM_ADDRESS_SANITIZER=${address_sanitizer}
  PRIVATE WICK_WITH_BACKTRACE=$<BOOL:${WICK_WITH_BACKTRACE}>)
target_compile_options(wick_simulator PRIVATE -O2 -g1)
target_link_libraries(wick_simulator PUBLIC Threads::Threads m ${CMAKE_DL_LIBS}
  $<$<BOOL:${WICK_WITH_BACKTRACE}>:backtrace>)

# -O1 compiles in half the time of -O2, and the hooks take most of the time that a kernel runs.
set(kernel_options -x c++ -include ${CMAKE_CURRENT_SOURCE_DIR}/device.cuh -O1 -g1 -UNDEBUG -fno-exceptions -fno-rtti
  -fno-math-errno -fno-strict-aliasing -Wno-unknown-pragmas -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND kernel_options -fno-extern-tls-init -Wno-maybe-uninitialized -Wno-psabi)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND kernel_options -mstringop-strategy=unrolled_loop) # each thread copies its parameters; rep movs is slow
  endif()
  set(no_call_hooks --param=tsan-instrument-func-entry-exit=0)
else()
  set(no_call_hooks -fno-sanitize-thread-func-entry-exit)
endif()
# A file cannot have both kinds of instrumentation, so AddressSanitizer takes the place of the hooks.
if(NOT address_sanitizer)
  list(APPEND kernel_options -fsanitize=thread ${no_call_hooks})
endif()
set_target_properties(wick_simulator PROPERTIES WICK_KERNEL_OPTIONS "${kernel_options}")

# wick_simulate(TARGET SOURCE...): builds CUDA sources, and C that calls CUDA, into a target with a simulator of its own.
function(wick_simulate target)
  set(kernels ${ARGN})
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  get_target_property(options wick_simulator WICK_KERNEL_OPTIONS)
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
  target_sources(${target} PRIVATE ${ARGN})
  target_compile_options(${target} PRIVATE -g1)
  target_link_libraries(${target} PRIVATE wick_simulator)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic LINKER:--exclude-libs,ALL LINKER:--as-needed)
  if(NOT WICK_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17 C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
endfunction()

get_property(plugin_sources GLOBAL PROPERTY WICK_CUDA_SOURCES)
add_library(wick_cuda_sim SHARED)
wick_simulate(wick_cuda_sim ${plugin_sources})
