/* The variables that statements in the docs may use without declaring them. */
extern wk_tensor *x, *y, *w, *b, *t, *inputs, *targets, *loss;
extern wk_module *model;
extern wk_optimizer *optimizer;
extern wk_schedule *schedule;
extern wk_ema *ema;
extern wk_dataset *dataset;
extern wk_loader *loader;
extern wk_batch batch;
extern wk_state *state;
extern wk_comm *comm;
extern int64_t step, steps;
