wick_add_objects(wick_data array.c augment.c callback.c csv.c dataset.c file.c hdf5.c idx.c loader.c normalize.c npy.c
  number.c prefetch.c rows.c shuffle.c subset.c table.c table_labels.c table_layout.c table_numbers.c text.c
  tokens.c)
target_link_libraries(wick_data PRIVATE wick_with_hdf5 wick_with_zlib)
