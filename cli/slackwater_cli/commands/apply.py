import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slackwater.core import words
from slackwater_cli.deployed import DEFAULT_STACK, DeployedStack, Override, Reason, StackName, aws_errors
from slackwater_cli.errors import BadInput, Failed
from slackwater_cli.terminal import Json, JsonFlag, print_json, say

if TYPE_CHECKING:
    from slackwater.policy.problems import PolicyFile

POLL_SECONDS = 0.5
NAMES_PER_CALL = 50
# The API takes 256 KB, with the reason.
REQUEST_BYTES = 240 * 1024
# With an override, the API writes an item for each file, and it has 29 s.
FILES_PER_OVERRIDE = 1000


def apply(
    paths: Annotated[list[Path], typer.Argument(help="Policy files, or folders of them.")],
    prefix: Annotated[str, typer.Option(help="Put this in front of each key in the bucket.")] = "",
    timeout: Annotated[int, typer.Option(min=1, help="Seconds to wait for the stack's verdict.")] = 120,
    reason: Reason = None,
    override: Override = False,
    stack: StackName = DEFAULT_STACK,
    as_json: JsonFlag = False,
) -> None:
    """Validate policy files, upload them, and wait until the stack has accepted or rejected each."""
    from slackwater.records.policies import digest
    from slackwater_cli.policy_paths import policy_files, read_together, require_valid

    files = policy_files(paths)
    results = read_together(files)
    require_valid(results, "nothing was uploaded")
    first_with_key: dict[str, Path] = {}
    for file in files:
        if (other := first_with_key.setdefault(file.key, file.path)) != file.path:
            raise BadInput(f"{other} and {file.path} would both be uploaded as {file.key}; give their parent folder")
    described = [
        {"file": prefix + file.key, "sha256": digest(file.data), "policies": [one.name for one in result.policies]}
        for file, result in zip(files, results, strict=True)
    ]
    deployed = DeployedStack(stack)
    for some in in_requests(described, override=override):
        deployed.change("apply", {"files": some, "reason": reason, "override": override})
    bucket, s3, etags = deployed.outputs["PolicyBucket"], deployed.session.client("s3"), {}
    for file in files:
        key = prefix + file.key
        with aws_errors(f"upload {key}"):
            etags[key] = s3.put_object(Bucket=bucket, Key=key, Body=file.data)["ETag"]
    verdicts = _verdicts(deployed, etags, timeout, override=override)
    _warn_of_other_scalers(deployed, verdicts, results)
    if as_json:
        print_json({"files": verdicts})
    else:
        _describe(verdicts)
    if rejected := [verdict["file"] for verdict in verdicts if verdict["status"] == "rejected"]:
        raise BadInput(f"the stack rejected {', '.join(rejected)}; any earlier version stays in force")


def in_requests(described: Sequence[Json], *, override: bool = False) -> list[list[Json]]:
    requests: list[list[Json]] = []
    room = 0
    for file in described:
        size = len(json.dumps(file)) + len(", ")
        if size > room or (override and len(requests[-1]) == FILES_PER_OVERRIDE):
            requests.append([])
            room = REQUEST_BYTES
        requests[-1].append(file)
        room -= size
    return requests


def _verdicts(deployed: DeployedStack, etags: Mapping[str, str], timeout: int, *, override: bool) -> list[Json]:
    """The same bytes may have been uploaded before, and still show as waiting for the freeze that is now overridden."""
    # Each look reads every file's verdict, so a large upload looks less often.
    pause = min(timeout, POLL_SECONDS * (1 + len(etags) // 500))
    for _ in range(round(timeout / pause)):
        ours = (file for file in deployed.get("files")["files"] if file["etag"] == etags.get(file["file"]))
        judged = {file["file"]: file for file in ours if not (override and file["status"] == "waiting")}
        if judged.keys() >= etags.keys():
            return [judged[key] for key in etags]
        time.sleep(pause)
    unjudged = words.listed(sorted(etags.keys() - judged.keys()))
    raise Failed(f"uploaded, but after {timeout} s there is no verdict on {unjudged}")


def _warn_of_other_scalers(deployed: DeployedStack, verdicts: Sequence[Json], results: Sequence["PolicyFile"]) -> None:
    """Adds to the verdicts' warnings. The files are in force by now, so a failure here does not fail the command."""
    live = {
        policy.name: (verdict, result.lines[policy.name])
        for verdict, result in zip(verdicts, results, strict=True)
        for policy in result.policies
        if policy.is_live and verdict["status"] == "accepted" and policy.name in verdict["policies"]
    }
    names = list(live)
    try:
        for first in range(0, len(names), NAMES_PER_CALL):
            for one in deployed.get("other-scalers", policies=",".join(names[first:][:NAMES_PER_CALL]))["problems"]:
                verdict, line = live[one["policy"]]
                message = f"{one['message']}; {one['remedy']}"
                verdict["warnings"].append({"file": verdict["file"], "line": line, "message": message})
    except Failed as error:
        say(f"warning: cannot look for other scalers, so run `slackwater doctor`: {error}", "yellow", error=True)


def _describe(verdicts: Sequence[Json]) -> None:
    for verdict in verdicts:
        details = {
            "accepted": f" ({', '.join(verdict['policies']) or 'no policies'})",
            "waiting": f" for {verdict['waiting_for']}",
        }
        say(f"{verdict['file']}: {verdict['status']}{details.get(verdict['status'], '')}")
        for kind in ("errors", "warnings"):
            for problem in verdict[kind]:
                say(f"  {kind[:-1]}: {problem['file']}:{problem['line']}: {problem['message']}")
