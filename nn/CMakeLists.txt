wick_add_objects(wick_nn module.c forward.c members.c sequential.c linear.c batch_norm.c stateless.c)
