version: 1
params: {size: 4}
steps:
  - fix_shapes: {batch: "${size}"}
  - fold_constants
  - step_recurrent
