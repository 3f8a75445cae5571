wick_add_objects(wick_state copy.c list.c load.c refusals.c region.c ties.c values.c)
