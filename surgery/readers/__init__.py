"""Turns the path that a user names into an ONNX file, with one reader for each format.

To add a format, add a module or a folder here. There is no list to keep:

    @reader("darknet")
    class DarknetSource(ConvertedSource):
        @classmethod
        def recognise(cls, path, steps):  # by the file's bytes, and None unless it is sure
            return cls(path) if _starts_like_darknet(path) else None

        def convert(self):
            return _to_onnx(self.path).SerializeToString()

Override `files` if a model has several. Override `judge` if the format's own runtime can run the
original (see `verification.bridge.Judge`). Without one, results are `not verified`.

Every module here, and every folder's `__init__`, is imported to open any model. So import a large
or optional library only to convert, and best in a child process.
"""
