wick_add_suite(nn module.c layers.c batch_norm.c)
