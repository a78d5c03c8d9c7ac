"""Runs a test once for each kind of sink, which it gets as the fixture `sink`."""

import pytest

FIXTURES = {"kafka": "topic", "rabbitmq": "queue", "quorum": "quorum_queue"}


def on_sinks(*kinds):
    fixtures = [FIXTURES.get(kind, kind) for kind in kinds]
    return pytest.mark.parametrize("sink", fixtures, ids=kinds, indirect=True)


on_brokers = on_sinks("kafka", "rabbitmq")
on_brokers_and_file = on_sinks("kafka", "rabbitmq", "file")
on_all_sinks = on_sinks("kafka", "rabbitmq", "file", "stdout")
on_obstacles = pytest.mark.parametrize("obstacle", ["kafka", "rabbitmq"], indirect=True)
