# What `cmake --install` installs, in the components runtime, development, programs and cuda. Each file finds the others
# by a relative path, so the prefix can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/package)

# The static library needs the very builds of its dependencies that it was compiled with, so both of its descriptions
# name those and look for nothing. A folder is spelled out unless every linker, or for run paths the loader, knows it.
set(system_folders ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
list(FILTER system_folders EXCLUDE REGEX llvm) # clang's own, where its OpenMP is
set(run_paths "")
set(private_flags "")
foreach(library IN LISTS wick_libraries)
  set(folder "")
  set(name ${library})
  if(IS_ABSOLUTE ${library})
    cmake_path(GET library PARENT_PATH folder)
    cmake_path(GET library STEM name)
    string(REGEX REPLACE "^lib(.*)" "\\1" name ${name})
    file(REAL_PATH ${library} real_file)
    cmake_path(GET real_file PARENT_PATH real_folder)
    if(NOT real_folder IN_LIST system_folders AND NOT library MATCHES "\\.a$")
      list(APPEND run_paths ${folder})
    endif()
  endif()
  if(NOT folder OR folder IN_LIST system_folders)
    set(library ${name})
  else()
    list(APPEND private_flags -L${folder})
  endif()
  if(NOT name MATCHES "^-") # as -pthread does
    string(PREPEND name -l)
  endif()
  list(APPEND private_flags ${name})
  target_link_libraries(wick_static INTERFACE $<INSTALL_INTERFACE:${library}>)
endforeach()
list(REMOVE_DUPLICATES run_paths)
list(TRANSFORM run_paths PREPEND -Wl,-rpath, OUTPUT_VARIABLE run_path_flags)
string(JOIN " " private_flags ${run_path_flags} ${private_flags})

set_property(TARGET wick APPEND PROPERTY INSTALL_RPATH ${run_paths})
install(TARGETS wick wick_static EXPORT WickTargets
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/wick TYPE INCLUDE COMPONENT development)
set(documents ${CMAKE_INSTALL_DATAROOTDIR}/doc/wick)
install(FILES LICENSE DESTINATION ${documents} COMPONENT runtime)
install(FILES README.md DESTINATION ${documents} COMPONENT development)
install(DIRECTORY docs DESTINATION ${documents} COMPONENT development)
install(FILES examples/quickstart.c DESTINATION ${documents}/examples COMPONENT development)

# With nothing to look for, the list of targets is the whole of the CMake package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Wick)
install(EXPORT WickTargets FILE WickConfig.cmake NAMESPACE Wick:: DESTINATION ${package_folder} COMPONENT development)
write_basic_package_version_file(${generated}/WickConfigVersion.cmake VERSION ${wick_version}
  COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/WickConfigVersion.cmake DESTINATION ${package_folder} COMPONENT development)

file(RELATIVE_PATH libraries_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/wick.pc.in ${generated}/wick.pc @ONLY)
install(FILES ${generated}/wick.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)

# libwick looks for the plug-in beside itself, and wick-selftest for its contract tests.
foreach(module wick_cuda wick_cuda_contracts)
  if(TARGET ${module})
    if(NOT CUDAToolkit_LIBRARY_DIR IN_LIST system_folders)
      set_property(TARGET ${module} APPEND PROPERTY INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
    endif()
    install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
  endif()
endforeach()

if(WICK_BUILD_PROGRAMS)
  file(RELATIVE_PATH programs_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  foreach(directory examples tools tools/selftest)
    get_directory_property(programs DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
    list(FILTER programs INCLUDE REGEX "^wick-")
    list(REMOVE_ITEM programs wick-quickstart) # it is there to be read, and is installed as source
    set_property(TARGET ${programs} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${programs_to_libraries}" ${run_paths})
    install(TARGETS ${programs} RUNTIME COMPONENT programs)
  endforeach()
  # wick-gpt looks for its default text from its own folder.
  cmake_path(SET text_folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../share/wick)
  install(FILES ${PROJECT_BINARY_DIR}/share/wick/sources.txt DESTINATION ${text_folder} COMPONENT programs)
endif()
