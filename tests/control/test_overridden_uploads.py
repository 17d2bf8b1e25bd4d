"""An override lasts as long as a large upload does, and is granted within the API's time-out."""

import json
import threading

from slackwater.control.sync.run import sync
from slackwater.records.operations import UploadPass
from slackwater.records.policies import StoredFile, digest
from slackwater_cli.commands import apply
from tests.support.account import service_policy

DATA = json.dumps(service_policy(enabled=False)).encode()


def described(count):
    return [{"file": f"{number}.json", "sha256": digest(DATA)} for number in range(count)]


def override(world, count):
    world.ask("freeze", reason="incident")
    world.ask("apply", management=True, reason="approved", override=True, files=described(count))


def test_an_override_lasts_for_an_hour(world):
    override(world, 2)
    for key, seconds in (("0.json", 3599), ("1.json", 2)):
        world.now += seconds
        world.bucket.write(key, DATA)
        world.invoke(sync)
    assert [one.status for one in world.store.query(StoredFile)] == ["accepted", "waiting"]


def test_the_passes_of_many_files_are_written_on_threads(world):
    writers = set()
    world.wire.before.append(lambda call: call.method == "put" and writers.add(threading.get_ident()))
    override(world, 50)
    assert len(world.store.query(UploadPass)) == 50
    assert len(writers) > 1


def test_a_request_with_an_override_has_few_enough_files():
    requests = apply.in_requests(described(2500), override=True)
    assert [len(one) for one in requests] == [1000, 1000, 500]
