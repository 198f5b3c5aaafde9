"""What libraries put off until their first use. Done before a fork, it delays no worker's first job."""

import numpy as np
from sklearn.utils import check_array

from lastlook_worker.engine.rounding import stacks_round_alike, use_one_thread


def warm_up() -> None:
    use_one_thread()
    stacks_round_alike()
    # scikit-learn searches every installed package for kinds of data frame.
    check_array(np.zeros((1, 1)))
