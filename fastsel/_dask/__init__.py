"""Lazy versions for Dask arrays. Dask schedules and moves the chunks; fastsel's functions run inside its tasks."""
