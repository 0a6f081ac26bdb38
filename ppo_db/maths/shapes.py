"""Guards against silent broadcasting: [B] minus [B, 1] gives [B, B], and still trains, badly."""

import tensorflow as tf


def require_shape(rank: int, *tensors: tf.Tensor) -> None:
    """Raises ValueError unless all the tensors have the same shape, with `rank` axes."""
    shapes = [tf.TensorShape(tensor.shape) for tensor in tensors]
    if not all(shape.rank == rank and shape.is_compatible_with(shapes[0]) for shape in shapes):
        raise ValueError(f"expected equal shapes with {rank} axes, not {', '.join(map(str, shapes))}")
