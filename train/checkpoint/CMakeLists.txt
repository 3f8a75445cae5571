set(sources atomic_file.c checkpoint.c fletcher32.c input.c number_types.c save.c switched_off.c)
if(WICK_WITH_HDF5)
  list(APPEND sources hdf5_chunks.c hdf5_dataset.c hdf5_driver.c hdf5_file.c hdf5_header.c hdf5_reader.c
    hdf5_types.c hdf5_writer.c)
endif()
if(WICK_WITH_JANSSON)
  list(APPEND sources safetensors_reader.c safetensors_writer.c)
endif()
wick_add_objects(wick_checkpoint ${sources})
