"""The parts of policies that the manual shows alone are valid once they are put in a policy."""

import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from slackwater.policy.reader import read_policy_file

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```ya?ml\n(.*?)^```", re.MULTILINE | re.DOTALL)
INLINE_TARGET = re.compile(r"`(\{type: [\w-]+, connection: [^`]+})`")
POLICY = {"name": "shown", "max": 5, "target": {"type": "ecs-service", "cluster": "main", "service": "web"}}
CHECK = {"name": "load", "source": {"type": "sqs", "queue": "jobs"}, "strategy": {"type": "target-value", "target": 1}}


def fragments():
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]):
        text = page.read_text()
        shown = [*BLOCK.findall(text), *(f"target: {one}" for one in INLINE_TARGET.findall(text))]
        for number, fragment in enumerate(one for one in shown if not re.search("^checks:", one, re.MULTILINE)):
            yield pytest.param(fragment, id=f"{page.name}-{number}")


@pytest.mark.parametrize("text", list(fragments()))
def test_shown_fragment(text):
    fragment = YAML(typ="safe", pure=True).load(text)
    of_policy = {"target": fragment.pop("target")} if "target" in fragment else {}
    policy = POLICY | of_policy | {"checks": [CHECK | fragment]}
    result = read_policy_file("shown.json", json.dumps(policy).encode())
    assert (result.errors, len(result.policies)) == ((), 1)
