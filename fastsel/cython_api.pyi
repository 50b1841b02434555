# This module has no Python names; see cython_api.pxd.
