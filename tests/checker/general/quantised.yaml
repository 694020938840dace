version: 1
extends: sentis-2.4
rules:
  unbalanced-weights: {quantised: true}
