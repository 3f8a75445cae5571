# Finds the CUDA toolkit, which turns WICK_WITH_CUDA on unless it is set, and readies nvcc. A project that includes Wick
# has to ask for the plug-in, which takes minutes to compile.
if(WICK_WITH_CUDA)
  find_package(CUDAToolkit 12.0)
  wick_require(WICK_WITH_CUDA "${CUDAToolkit_FOUND}" "a CUDA toolkit of 12.0 or later" "NVIDIA's cuda-toolkit")
elseif(NOT WICK_TOP_LEVEL)
  set(CUDAToolkit_FOUND OFF)
elseif(NOT DEFINED WICK_WITH_CUDA)
  find_package(CUDAToolkit 12.0 QUIET)
endif()
option(WICK_WITH_CUDA "The CUDA plug-in" ${CUDAToolkit_FOUND})
if(NOT WICK_WITH_CUDA)
  return()
endif()

set(known_architectures 80 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND known_architectures 120)
endif()
set(WICK_CUDA_ARCHITECTURES "${known_architectures}" CACHE STRING
  "The GPUs to compile for, the oldest also as PTX; with none, only the tests' simulator is built")

if(WICK_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${WICK_CUDA_ARCHITECTURES})
  # A driver compiles PTX only for cards at least as new, so the oldest architecture's serves those between the others.
  list(SORT CMAKE_CUDA_ARCHITECTURES COMPARE NATURAL)
  list(POP_FRONT CMAKE_CUDA_ARCHITECTURES oldest)
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES APPEND -real)
  list(PREPEND CMAKE_CUDA_ARCHITECTURES ${oldest})
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  enable_language(CUDA)
endif()
