import pytest

from graphstore.events import EventLog
from graphstore.workspace import Workspace


@pytest.fixture
def log(tmp_path):
    """Return the empty log of the dataset `shop`."""
    return EventLog(Workspace.at(tmp_path / "workspace"), "shop")
