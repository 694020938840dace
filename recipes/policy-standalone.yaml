version: 1
description: Take a policy out of ML-Agents, with its memory as state, ready for --emit.
params:
  actions: deterministic  # or sampled, which makes the noise an input
  batch: 1
steps:
  - standalone_policy: {actions: "${actions}"}
  - fix_shapes: {batch: "${batch}"}
  - fold_constants
  - noise_inputs
  - simplify
