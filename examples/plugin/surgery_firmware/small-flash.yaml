version: 1
description: A board with 3 MB of flash free for weights.
rules:
  weights-budget: {kilobytes: 3000}
