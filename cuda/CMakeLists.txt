# libwick_cuda.so. The tests build the same sources again, for the simulator.
file(GLOB sources CONFIGURE_DEPENDS *.c kernels/*.cu)
set_property(GLOBAL PROPERTY WICK_CUDA_SOURCES ${sources})
# NCCL is loaded at run time, so only its header is needed, and without that the plug-in has no collectives.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
set(headers ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  list(APPEND headers ${NCCL_INCLUDE_DIR})
endif()
set_property(GLOBAL PROPERTY WICK_CUDA_INCLUDE_DIRS ${headers})
if(NOT WICK_CUDA_ARCHITECTURES)
  return()
endif()

add_library(wick_cuda MODULE ${sources})
set_target_properties(wick_cuda PROPERTIES CUDA_STANDARD 17 C_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
# CMake leaves out the folders that nvcc knows by itself, though the dynamic loader may not know them.
set_target_properties(wick_cuda PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR})
target_include_directories(wick_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_include_directories(wick_cuda SYSTEM PRIVATE ${headers})
target_link_libraries(wick_cuda PRIVATE CUDA::cublas Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(wick_cuda PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
if(NOT WICK_SANITIZE)
  target_link_options(wick_cuda PRIVATE LINKER:-z,defs)
endif()

# As on the CPU, a multiply and an add are fused only where the source says so. A kernel that spills registers to memory
# is a warning, and so with WICK_WERROR an error.
set(options --fmad=false -Xptxas=--warn-on-spills -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(WICK_WERROR)
  list(APPEND options -Xptxas=--warning-as-error --Werror=all-warnings)
endif()
target_compile_options(wick_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
target_compile_options(wick_cuda PRIVATE $<$<CONFIG:>:-O3>) # for an including project with no build type
