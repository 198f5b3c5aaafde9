import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from lastlook_worker.engine import Rows


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in a worker."""
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def cancer():
    """The reference split of the breast cancer table: its rows, and the test features and targets."""
    x, benign = load_breast_cancer(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        x, 1 - benign, test_size=0.2, stratify=1 - benign, random_state=42
    )
    x, x_val, y, y_val = train_test_split(x, y, test_size=0.25, stratify=y, random_state=42)
    scaler = StandardScaler().fit(x)
    x, x_val, x_test = (scaler.transform(part).astype(np.float32) for part in (x, x_val, x_test))
    return Rows(x, y, x_val, y_val, 2), x_test, y_test
