version: 1
description: Fix the batch, fold, move the dynamic tail to the host, and simplify.
params: {batch: 1}
steps:
  - fix_shapes: {batch: "${batch}"}
  - fold_constants
  - split_tail
  - simplify
