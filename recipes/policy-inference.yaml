version: 1
description: Keep what ML-Agents reads of a policy, and simplify.
params:
  actions: sampled  # or deterministic, or both
  target: null      # such as ml-agents-3
target: "${target}"
steps:
  - lean_policy: {actions: "${actions}"}
  - simplify
