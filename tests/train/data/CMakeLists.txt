add_library(wick_test_files STATIC files.c)
target_link_libraries(wick_test_files PUBLIC wick_test_support)

wick_add_suite(data arrays.c datasets.c hdf5.c loader.c tables.c transforms.c)
target_link_libraries(test_data PRIVATE wick_test_files)
