"""The run folder and its file formats. Nothing here imports TensorFlow."""
