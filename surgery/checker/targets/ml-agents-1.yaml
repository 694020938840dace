version: 1
extends: barracuda-1.0
ml_agents_version: 1
description: Unity ML-Agents 1.x. Its contract is read in the source of 1.0.8, and not measured.
free_batch: true
host_code: false
rules:
  barracuda-hidden-state: off  # the policy rules judge a policy's memory
  not-a-policy:
  policy-version: {newest: 2}
  policy-constant:
  policy-input:
  policy-missing-input:
  policy-batch:
  policy-action: {needs_old_name: true}
  policy-action-size:
  policy-memory:
  policy-memory-layer:
  policy-unread-output:
  policy-tail:
