version: 1
description: Make a text encoder give one embedding of length 1 for each text.
params: {batch: 1, method: mean}
steps:
  - fix_shapes: {batch: "${batch}"}
  - pool_tokens: {method: "${method}"}
  - simplify
