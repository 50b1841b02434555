from typing import Any

import numpy as np
from numpy.typing import NDArray

def hash_strings(objects: NDArray[Any]) -> NDArray[np.int64] | None: ...
def match_values(objects: NDArray[Any], values: NDArray[Any], inverse: NDArray[np.int64]) -> bool: ...
