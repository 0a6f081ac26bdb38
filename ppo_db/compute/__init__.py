"""What a run needs from the machine: MPI ranks, devices, TensorFlow graphs, seeds and signals."""
