"""What a batch and its history are. No Dask and no I/O."""
