"""Real servers, independent clients and faults, for the end-to-end tests."""

import pytest

pytest.register_assert_rewrite("support.audit", "support.baton", "support.parking")
