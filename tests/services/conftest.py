import os
import sys
from pathlib import Path

import pytest

from subgrant import wire

os.environ.update(LANGSMITH_TRACING="false", OTEL_SDK_DISABLED="true", NO_PROXY="127.0.0.1")
sys.path.append(str(Path(__file__).parents[2] / "examples"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def key():
    return wire.SigningKey.generate()
