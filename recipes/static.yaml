version: 1
description: Fix the batch, fold shapes and simplify.
params: {batch: 1}
steps:
  - fix_shapes: {batch: "${batch}"}
  - fold_constants
  - simplify
