version: 1
extends: barracuda-3.0
ml_agents_version: 2
description: >-
  Unity ML-Agents 2.x. Its contract is read in the source of 2.0.1, and Barracuda 3.0 is assumed:
  these packages shipped several versions.
free_batch: true
host_code: false
rules:
  barracuda-hidden-state: off  # the policy rules judge a policy's memory
  not-a-policy:
  policy-version:
  policy-constant:
  policy-input:
  policy-missing-input:
  policy-batch:
  policy-action:
  policy-action-size:
  policy-action-type:
  policy-memory:
  policy-unread-output:
  policy-tail:
