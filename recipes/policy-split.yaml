version: 1
description: One file of actions for ML-Agents, and one with the value estimate.
params:
  actions: sampled  # or deterministic, or both
  value: null       # the value head's tensor, if it is not named like value_estimate
parts:
  action:
    - lean_policy: {actions: "${actions}"}
    - simplify
  value:
    - keep_value_head: {name: "${value}"}
    - simplify
