"""The ops of `ai.onnx.ml`, in which scikit-learn, XGBoost and LightGBM models are exported.

Their specification leaves much open, above all for two classes. onnxruntime's reading is followed,
since the exporters are written against it.
"""
