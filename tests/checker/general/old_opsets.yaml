version: 1
rules:
  opset-range: {oldest: 9, newest: 11}
