wick_add_objects(wick_core
  runtime/allocator.c runtime/error.c runtime/generator.c runtime/intern.c runtime/options.c runtime/scope.c
  runtime/settings.c runtime/site.c
  backend/backend.c
  tensor/dtype.c tensor/elements.c tensor/geometry.c tensor/inspect.c tensor/overlap.c tensor/storage.c tensor/tensor.c
  autograd/accumulator.c autograd/backward.c autograd/engine.c autograd/graph.c autograd/history.c autograd/hooks.c
  autograd/node.c autograd/region.c autograd/saved.c autograd/dot.c autograd/function.c autograd/gradcheck.c
  ops/checks.c ops/driver.c ops/plan.c
  ops/activations.c ops/arithmetic.c ops/batch_norm.c ops/batch_norm_parts.c ops/compare.c ops/copy.c
  ops/cross_entropy.c ops/elementwise.c ops/extremes.c ops/factories.c ops/foreach.c ops/gather.c ops/join.c
  ops/matmul.c ops/norms.c ops/pad.c ops/random.c ops/rebind.c ops/reduce.c ops/softmax.c ops/split.c ops/strided.c
  ops/unary.c ops/views.c)
target_compile_options(wick_core PRIVATE $<$<CONFIG:Release>:-O2>)

add_subdirectory(state)
