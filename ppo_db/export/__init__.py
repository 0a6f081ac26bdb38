"""Agents that leave: a policy as an ONNX file, and a run as a folder to share."""
