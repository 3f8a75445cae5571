# wick_dependencies carries every library that libwick uses, and a WICK_WITH_* macro, 0 or 1, for each switch.
add_library(wick_dependencies INTERFACE)
find_package(Threads REQUIRED)
target_link_libraries(wick_dependencies INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})

if(WICK_WITH_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS C)
  target_link_libraries(wick_dependencies INTERFACE OpenMP::OpenMP_C)
endif()
if(WICK_WITH_HDF5)
  find_package(HDF5 1.10 REQUIRED COMPONENTS C)
  # The C library alone: the package's own list adds all that HDF5 itself links.
  target_link_libraries(wick_dependencies INTERFACE hdf5::hdf5)
endif()
if(WICK_WITH_ZLIB)
  find_package(ZLIB REQUIRED)
  target_link_libraries(wick_dependencies INTERFACE ZLIB::ZLIB)
endif()
if(WICK_WITH_JANSSON)
  find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
  find_library(JANSSON_LIBRARY jansson REQUIRED)
  target_include_directories(wick_dependencies SYSTEM INTERFACE ${JANSSON_INCLUDE_DIR})
  target_link_libraries(wick_dependencies INTERFACE ${JANSSON_LIBRARY})
endif()
if(WICK_WITH_MPI)
  # Only dist/ sees MPI's header.
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3.0 REQUIRED COMPONENTS C)
  target_link_libraries(wick_dependencies INTERFACE ${MPI_C_LIBRARIES})
endif()

# libbacktrace comes with gcc. It turns the address of a write into a file and a line.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES backtrace)
check_c_source_compiles("#include <backtrace.h>
  int main(void) { return !backtrace_create_state(0, 1, 0, 0); }" WICK_WITH_BACKTRACE)
unset(CMAKE_REQUIRED_LIBRARIES)
if(WICK_WITH_BACKTRACE)
  target_link_libraries(wick_dependencies INTERFACE backtrace)
endif()

foreach(switch OPENMP HDF5 ZLIB JANSSON BACKTRACE)
  target_compile_definitions(wick_dependencies INTERFACE WICK_WITH_${switch}=$<BOOL:${WICK_WITH_${switch}}>)
endforeach()
