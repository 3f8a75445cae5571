# Language, warnings and output folders for everything in this tree.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
# wick_host_options(OPTION...): for every compiler but nvcc, which spells its options in its own way.
function(wick_host_options)
  add_compile_options("$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:${ARGN}>")
endfunction()

wick_host_options(-Wall -Wextra -Wshadow -Wvla -Wundef -Wformat=2 -Wno-format-nonliteral
  "$<$<COMPILE_LANGUAGE:C>:-Wpedantic;-Wstrict-prototypes;-Wmissing-prototypes>"
  # A fused multiply-add that the compiler may or may not choose would make results depend on its mood.
  -ffp-contract=off)
if(WICK_WERROR)
  wick_host_options(-Werror)
endif()
if(WICK_SANITIZE)
  wick_host_options(-fsanitize=${WICK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${WICK_SANITIZE})
endif()
