# Debian packages through CPack, one for each component of Install.cmake, so that only a GPU's user needs CUDA.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME wick)
set(CPACK_PACKAGE_VERSION ${wick_version})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${wick_description})
if(NOT CPACK_PACKAGE_CONTACT)
  set(CPACK_PACKAGE_CONTACT "The Wick authors")
endif()
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_VERBATIM_VARIABLES ON)

# wick_add_debian_package(COMPONENT NAME SECTION CONTENTS)
macro(wick_add_debian_package component name section contents)
  string(TOUPPER ${component} key)
  set(CPACK_DEBIAN_${key}_PACKAGE_NAME ${name})
  set(CPACK_DEBIAN_${key}_PACKAGE_SECTION ${section})
  set(CPACK_DEBIAN_${key}_DESCRIPTION
    "Wick trains neural networks from C, with PyTorch's tensors, views and autograd.\n\nThis package holds ${contents}.")
  if(NOT ${component} STREQUAL runtime)
    set(CPACK_COMPONENT_${key}_DEPENDS runtime)
  endif()
  # Left out of a plain install, which has the licence once.
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/${name} RENAME copyright
    COMPONENT ${component} EXCLUDE_FROM_ALL)
endmacro()

set(library_package libwick${wick_major_version})
wick_add_debian_package(runtime ${library_package} libs "the shared library")

wick_add_debian_package(development libwick-dev libdevel "the headers, the static library and the manual")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "libc6-dev | libc-dev")
list(JOIN wick_dev_packages ", " CPACK_DEBIAN_DEVELOPMENT_PACKAGE_RECOMMENDS) # only static linking needs them

if(WICK_BUILD_PROGRAMS)
  wick_add_debian_package(programs wick-tools science "the example programs and the tools")
  set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SUGGESTS dataset-fashion-mnist)
endif()
if(TARGET wick_cuda)
  wick_add_debian_package(cuda ${library_package}-cuda libs "the plug-in for NVIDIA's GPUs")
  # dpkg-shlibdeps makes cuBLAS a dependency only if it came from a package, and a toolkit often does not.
  set(CPACK_DEBIAN_CUDA_PACKAGE_RECOMMENDS
    "libcublas${CUDAToolkit_VERSION_MAJOR} | libcublas-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR}")
endif()
include(CPack)
