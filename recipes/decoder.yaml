version: 1
description: Make a decoder carry its cache of keys, so that a call takes only the new tokens.
params: {batch: 1, max_length: null, source_length: null, pick_token: false}
steps:
  - fix_shapes: {batch: "${batch}"}
  - carry_cache:
      max_length: ${max_length}
      source_length: ${source_length}
      pick_token: ${pick_token}
