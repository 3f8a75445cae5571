# libwick, shared (wick) and static (wick_static), and the functions with which each folder adds to the build.
add_library(wick SHARED)
add_library(wick_static STATIC)
set_target_properties(wick PROPERTIES VERSION ${wick_version} SOVERSION ${wick_major_version})
set_target_properties(wick_static PROPERTIES OUTPUT_NAME wick)
foreach(library wick wick_static)
  add_library(Wick::${library} ALIAS ${library})
  if(WICK_TOP_LEVEL)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  else() # as an installed Wick's are, so that the including project's warnings leave them alone
    target_include_directories(${library} SYSTEM INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  endif()
  target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:${wick_libraries}>")
endforeach()
# nodelete: threads that used the library run its clean-up when they end, which may be after a dlclose.
target_link_options(wick PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
  LINKER:-Bsymbolic-functions LINKER:--as-needed LINKER:-z,nodelete)

# wick_sources(VARIABLE PATTERN...): the files that match, so that a new source needs no entry anywhere.
macro(wick_sources variable)
  file(GLOB ${variable} CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
endmacro()

# wick_add_objects(NAME SOURCE...): an object library whose code goes into libwick.
function(wick_add_objects name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -fno-semantic-interposition $<${wick_is_optimised}:-O3>)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  target_sources(wick PRIVATE $<TARGET_OBJECTS:${name}>)
  target_sources(wick_static PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

# wick_add_program(NAME SOURCE...): a program that sees the public headers only.
function(wick_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE wick m)
endfunction()

if(WICK_TOP_LEVEL)
  add_custom_target(check_layers ALL
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_LIST_DIR}/CheckLayers.cmake)
endif()
