version: 1
description: One lean file for the actions, and one for the value estimate.
steps:
  - fold_constants
parts:
  action:
    - keep_outputs: {names: [action]}
    - simplify
  value:
    - keep_outputs: {names: [value_estimate]}
    - simplify
