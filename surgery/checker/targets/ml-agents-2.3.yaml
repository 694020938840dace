version: 1
extends: barracuda-3.0
ml_agents_version: 2
description: Unity ML-Agents 2.3, measured with the model checks and the ModelRunner of 2.3.0-exp.3.
free_batch: true
host_code: false
rules:
  barracuda-hidden-state: off  # the policy rules judge a policy's memory
  not-a-policy:
  policy-version:
  policy-constant:
  policy-input:
  policy-missing-input:
  policy-free-size:
  policy-observation-shape:
  policy-pixel-range:
  policy-buffer-feed: {package: 2}
  policy-batch:
  policy-action:
  policy-action-size:
  policy-action-type:
  policy-memory:
  policy-unread-output:
  policy-tail:
