"""The GPU back end. It is imported, and PyCUDA with it, by the first call that needs a GPU."""
