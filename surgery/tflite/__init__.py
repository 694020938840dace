"""`.tflite` files and their interpreters, for the reader, the emitter and `check` alike.

LiteRT, TFLite Micro and the flatbuffer's schema are imported only in the process that `tools` runs.
"""
