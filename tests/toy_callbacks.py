import os


def stop_at_2(update):
    """On the last rank alone."""
    ranks = int(os.getenv("PMI_SIZE") or os.getenv("OMPI_COMM_WORLD_SIZE") or 1)
    if update.row["n_updates"] == 2 and update.rank == ranks - 1:
        update.stop()
