/* Modules: trees of named parameters, buffers and children, with a forward. layers.h has the built-in ones.
 *
 * A new module is the caller's to free until it is given to a parent, which takes it over even if that call fails. So
 * constructors nest without leaking, and only the outermost module is freed. A module or a parameter may sit in
 * several places. A path, such as "encoder.2.weight", is PyTorch's state_dict name. */
#ifndef WICK_MODULE_H
#define WICK_MODULE_H

#include <wick/state.h>

typedef struct wk_module wk_module;

/* A borrowed list, which lasts as WK_TENSORS does. Write WK_MODULES(a, b) or WK_NO_MODULES.
 *
 * Constructors draw their initial weights as they run. In WK_MODULES they run from left to right: C++ promises that,
 * and gcc and clang do the same in C. As the arguments of a function they run in the compiler's own order. */
typedef struct wk_modules {
    wk_module *const *v;
    size_t n;
    WK_NO_TEMPORARIES
} wk_modules;

#ifdef __cplusplus
#define WK_MODULES(...) (::wk_detail::make_list<wk_modules, wk_module *>({__VA_ARGS__}))
#define WK_NO_MODULES (wk_modules{nullptr, 0})
#else
#define WK_MODULES(...) \
    ((wk_modules){(wk_module *const[]){__VA_ARGS__}, sizeof((wk_module *[]){__VA_ARGS__}) / sizeof(wk_module *)})
#define WK_NO_MODULES ((wk_modules){NULL, 0})
#endif

/* Gives up the caller's reference, and passes NULL through. It is an error if only parents hold the module. */
WK_API void wk_module_free(wk_module *module);
/* Keeps the module alive, whatever becomes of its parents, until one more wk_module_free. Returns it. */
WK_API wk_module *wk_module_retain(wk_module *module);

/* Runs the module in a scope of its own. Errors and graph nodes from inside name its path. Several threads may run one
 * module at once in eval mode with gradients off. */
WK_API wk_tensor *wk_forward(wk_module *module, wk_tensor *x);
/* The same with several inputs or outputs, of which any may be NULL; an empty list on failure. */
WK_API wk_tensors wk_forward_many(wk_module *module, wk_tensors inputs);

/* Sets training or eval mode throughout the tree. A module starts in training mode. */
WK_API wk_status wk_module_train(wk_module *module, bool on);
WK_API wk_status wk_module_eval(wk_module *module);
WK_API bool wk_module_is_training(const wk_module *module);

/* The tree's parameters or buffers in PyTorch's order, each once; an empty list on failure. */
WK_API wk_tensors wk_parameters(const wk_module *module);
WK_API wk_tensors wk_buffers(const wk_module *module);
/* The same, storing their paths in *names. */
WK_API wk_tensors wk_named_parameters(const wk_module *module, wk_strings *names);
WK_API wk_tensors wk_named_buffers(const wk_module *module, wk_strings *names);

/* By path; WK_ERROR_NOT_FOUND if there is none. A child is borrowed from its parent, and "" is the module itself. */
WK_API wk_tensor *wk_get_parameter(const wk_module *module, const char *path);
WK_API wk_tensor *wk_get_buffer(const wk_module *module, const char *path);
WK_API wk_module *wk_get_submodule(wk_module *module, const char *path);
/* The module's own children, in order, as a list that the scope owns. */
WK_API wk_modules wk_children(const wk_module *module);

/* Puts a leaf of the same shape in a parameter's place. This ties weights:
 * wk_set_parameter(model, "head.weight", wk_get_parameter(model, "embedding.weight")). An optimizer or a state that was
 * made earlier keeps the old tensor. */
WK_API wk_status wk_set_parameter(wk_module *module, const char *path, wk_tensor *parameter);

/* Freezes or thaws every parameter of the tree. Freezing also clears their gradients, so that no step moves them. */
WK_API wk_status wk_module_requires_grad_(wk_module *module, bool on);
/* Clears every parameter's gradient, even with an error pending. */
WK_API void wk_module_zero_grad(wk_module *module);

/* These move the tree's parameters, gradients and buffers to a device, or convert the floating-point ones to a dtype.
 * Each tensor keeps its handle, so ties hold, and so do optimizers and states made earlier. A graph recorded earlier is
 * refused. Old and new data exist together for a moment, so that a failure changes nothing. */
WK_API wk_status wk_module_to(wk_module *module, wk_device device);
WK_API wk_status wk_module_to_dtype(wk_module *module, wk_dtype dtype);

/* Adds the tree's parameters and buffers to `state`, as PyTorch's state_dict has them, behind `prefix`. */
WK_API wk_status wk_module_state(const wk_module *module, wk_state *state, const char *prefix);

/* Copies every parameter and buffer into `twin`, which has the same names and shapes, and may have other dtypes. If
 * anything does not fit, nothing is copied. */
WK_API wk_status wk_module_copy_state(wk_module *twin, const wk_module *source);

/* Writing a module:
 *
 *     static wk_tensor *residual_forward(wk_module *self, wk_tensor *x) {
 *         return wk_add(x, wk_mul(wk_get_parameter(self, "gain"), wk_forward(wk_get_submodule(self, "body"), x)));
 *     }
 *     wk_module *residual_new(wk_module *body) {
 *         wk_module *self = wk_module_new("Residual", residual_forward, NULL, 0);
 *         wk_register_parameter(self, "gain", wk_zeros(WK_NO_DIMS, WK_F32, WK_CPU));
 *         wk_add_module(self, "body", body);
 *         return wk_module_finish(self);
 *     }
 *
 * A forward fails by wk_error_set, or by an op that fails. Under wk_activation_checkpoint it runs a second time, so
 * keep whatever it counts in a buffer that ops write. */
typedef wk_tensor *(*wk_forward_fn)(wk_module *self, wk_tensor *x);
/* Fills `outputs`, which has room for the module's output count. */
typedef wk_status (*wk_forward_many_fn)(wk_module *self, wk_tensors inputs, wk_tensor **outputs);

/* The `data_size` bytes at `data` are copied into the module. With no forward, it only holds things. */
WK_API wk_module *wk_module_new(const char *type_name, wk_forward_fn forward, const void *data, size_t data_size);
WK_API wk_module *wk_module_new_many(const char *type_name, wk_forward_many_fn forward, size_t output_count,
                                     const void *data, size_t data_size);
WK_API void *wk_module_data(wk_module *module);
WK_API const char *wk_module_type_name(const wk_module *module);

/* A name is new to the module, not empty, and holds no "." or "/". A parameter is a floating-point leaf, which from
 * here on requires grad, and a buffer is state that does not. The module keeps the tensor alive. */
WK_API wk_status wk_register_parameter(wk_module *module, const char *name, wk_tensor *parameter);
WK_API wk_status wk_register_buffer(wk_module *module, const char *name, wk_tensor *buffer);
/* Takes over `child`, even on failure, unless the child holds `module`: that is refused and changes nothing. */
WK_API wk_status wk_add_module(wk_module *module, const char *name, wk_module *child);

/* A constructor's last line: returns the module, or frees it and returns NULL if an error is pending. */
WK_API wk_module *wk_module_finish(wk_module *module);

#endif
