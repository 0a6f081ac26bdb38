"""Exports a trained agent, as an ONNX file of its policy or as a folder to share."""
