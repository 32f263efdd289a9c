"""Frames in HDF5: `shards` reads them with numpy and h5py alone, `ingest` writes them."""
