"""What the step `quantise` and the `.tflite` route share."""
