"""Items as each release stored them. Add a file for a new format or kind; never change an old one."""

import json
from pathlib import Path
from unittest import mock

import pytest

from slackwater.adapters.aws.dynamodb import DynamoStore
from slackwater.control.api import views
from slackwater.records import base, drains, operations, policies, scaling, upgrades
from tests.support.world.upgrading import UpgradeWorld

HERE = Path(__file__).parent
MODULES = (base, drains, operations, policies, scaling, upgrades)
KINDS = {
    one.kind: one
    for module in MODULES
    for one in vars(module).values()
    if isinstance(one, type) and hasattr(one, "kind")
}
ITEMS = [json.loads(line) for file in sorted(HERE.glob("format-*.jsonl")) for line in file.read_text().splitlines()]


def read_item(item):
    aws = mock.Mock()
    aws.client().get_item.return_value = {"Item": item}
    return DynamoStore(aws, "table").get(KINDS[item["pk"]["S"]], item["sk"]["S"])


def holds_all_of(read, stored):
    if isinstance(stored, dict):
        return all(key in read and holds_all_of(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds_all_of, read, stored))
    return read == stored


def test_every_kind_of_item_is_kept_in_the_present_format():
    assert {item["pk"]["S"] for item in ITEMS if item["format"]["N"] == str(base.FORMAT_VERSION)} == KINDS.keys()


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item["pk"]["S"])
def test_a_stored_item_opens_whole_under_its_own_key(item):
    record = read_item(item)
    assert record.key == item["sk"]["S"]
    assert holds_all_of(json.loads(record.model_dump_json()), json.loads(item["body"]["S"]))


def test_status_shows_the_stored_items():
    with UpgradeWorld() as world:
        for item in ITEMS:
            record = read_item(item)
            world.store.items.setdefault(record.kind, {})[record.key] = record
        shown = views.status(world.ports)
    assert all(shown[part] for part in ("policies", "files", "drains", "recent_drains", "upgrades", "changes"))
