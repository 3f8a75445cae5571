# These run the programs as a user does, with checkpoints, metrics and the gzipped Fashion-MNIST.
if(WICK_BUILD_PROGRAMS AND WICK_WITH_HDF5 AND WICK_WITH_JANSSON AND WICK_WITH_ZLIB)
  wick_add_suite(classify classify.c program.c resume.c)
  wick_add_suite(fashion_mnist fashion_mnist.c program.c)
  foreach(suite test_classify test_fashion_mnist)
    target_link_libraries(${suite} PRIVATE wick_test_files)
    add_dependencies(${suite} wick-classify wick-quickstart)
  endforeach()
endif()
