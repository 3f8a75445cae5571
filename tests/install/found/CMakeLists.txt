# A project that uses an installed Wick.
cmake_minimum_required(VERSION 3.20)
project(Found LANGUAGES C)

foreach(version 0.9 1.999 2)
  find_package(Wick ${version} QUIET)
  if(Wick_FOUND)
    message(FATAL_ERROR "Wick ${Wick_VERSION} passes for version ${version}")
  endif()
endforeach()
find_package(Wick 1.0 REQUIRED)

add_executable(shared quickstart.c)
target_link_libraries(shared PRIVATE Wick::wick)

add_executable(static quickstart.c)
target_link_libraries(static PRIVATE Wick::wick_static)
# Taking in every member shows that the package names all the libraries that any program needs.
add_executable(whole quickstart.c)
target_link_libraries(whole PRIVATE -Wl,--whole-archive $<TARGET_FILE:Wick::wick_static> -Wl,--no-whole-archive
  Wick::wick_static)
