"""`--quantise int8` and `int16`: a float `.tflite` that matches becomes one of integers."""
