version: 1
extends: barracuda-1.0
ml_agents_version: 1
description: Unity ML-Agents 1.0, measured with the model checks and the ModelRunner of 1.0.8.
free_batch: true
host_code: false
rules:
  barracuda-hidden-state: off  # the policy rules judge a policy's memory
  not-a-policy:
  policy-version: {newest: 2}
  policy-constant:
  policy-input:
  policy-missing-input:
  policy-free-size:
  policy-observation-shape:
  policy-turned-input:
  policy-pixel-range:
  policy-batch:
  policy-action: {needs_old_name: true}
  policy-action-size:
  policy-memory:
  policy-memory-layer:
  policy-unread-output:
  policy-tail:
