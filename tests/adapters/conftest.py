import os
from pathlib import Path

import pytest
from cpu_support import Adapters


@pytest.fixture(scope="session")
def adapters(pytestconfig):
    """The CPU adapters.

    The unicorn releases are taken from $OPWATCH_UNICORNS/unicorn-VERSION, or
    installed by pip into pytest's cache.
    """
    folder = os.environ.get("OPWATCH_UNICORNS") or pytestconfig.cache.mkdir("unicorn")
    return Adapters(Path(folder))
