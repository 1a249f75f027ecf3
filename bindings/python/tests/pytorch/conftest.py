import warnings

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def repeatable():
    from tenpool.torch import GraphBreakWarning

    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    with warnings.catch_warnings():
        warnings.simplefilter("error", GraphBreakWarning)
        yield


@pytest.fixture
def device():
    return "cuda" if torch.cuda.is_available() else "cpu"
