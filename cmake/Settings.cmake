# Language, warnings and output folders for everything in this tree. None of it reaches a project that includes Wick.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD OFF) # files reuse each other's static names
if(WICK_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
if(NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
foreach(kind LIBRARY ARCHIVE)
  if(NOT CMAKE_${kind}_OUTPUT_DIRECTORY)
    set(CMAKE_${kind}_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  endif()
endforeach()

# A condition for generator expressions: whether the library sets its own -O levels. Below them gcc vectorises few of
# the kernels, so an including project gets them whatever its build type, as it would from an installed Wick.
if(WICK_SANITIZE)
  set(wick_is_optimised 0)
elseif(WICK_TOP_LEVEL)
  set(wick_is_optimised $<NOT:$<CONFIG:Debug,MinSizeRel>>)
else()
  set(wick_is_optimised 1)
endif()

add_compile_definitions(_GNU_SOURCE)
# wick_host_options(OPTION...): for every compiler but nvcc, which spells its options in its own way.
function(wick_host_options)
  add_compile_options("$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:${ARGN}>")
endfunction()

# The builder's own flags may ask for fast math, which would remove the checks for NaN. And a fused multiply-add that
# the compiler may or may not choose would make results depend on its mood.
if(CMAKE_C_COMPILER_ID MATCHES Clang)
  wick_host_options(-ffp-contract=off) # first, or it warns when it leaves fast math's setting
endif()
wick_host_options(-fno-fast-math -ffp-contract=off)
if(WICK_TOP_LEVEL OR WICK_WERROR)
  wick_host_options(-Wall -Wextra -Wshadow -Wvla -Wundef -Wformat=2 -Wno-format-nonliteral
    "$<$<COMPILE_LANGUAGE:C>:-Wpedantic;-Wstrict-prototypes;-Wmissing-prototypes>")
else()
  wick_host_options(-w) # the including project's choice of warnings is about its own code
endif()
if(WICK_WERROR)
  wick_host_options(-Werror)
endif()
if(WICK_SANITIZE)
  # Reports need only lines, and tracking variables as well is slow to compile and to link.
  wick_host_options(-fsanitize=${WICK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${WICK_SANITIZE})
endif()
