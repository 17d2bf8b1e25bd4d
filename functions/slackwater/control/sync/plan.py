"""Which changed files can take effect together. A file is accepted whole or not at all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

from slackwater.core.freeze import Freeze
from slackwater.core.struct import Struct, replace
from slackwater.policy.model import Policy
from slackwater.policy.problems import PolicyFile, Problem
from slackwater.records.policies import FileStatus, StoredPolicy
from slackwater.targets import local_identity


class Candidate(Struct):
    """A new version of a file. A deleted file has no etag and no policies."""

    file: str
    etag: str | None = None
    version: str | None = None
    content: PolicyFile = PolicyFile()
    overrides: tuple[str, ...] = ()
    waiting_for: str | None = None
    clashes: bool = False
    unreadable: bool = False
    # It was accepted, and a writer died part of the way through it. It is finished whatever has happened since.
    unfinished: bool = False

    @property
    def status(self) -> FileStatus:
        return "rejected" if self.content.errors else "waiting" if self.waiting_for else "accepted"


def plan(
    candidates: Sequence[Candidate], in_force: Sequence[StoredPolicy], freezes: Sequence[Freeze], region: str
) -> list[Candidate]:
    """Files are judged together, so that a policy can move, or two can swap, in one upload."""
    by_file: dict[str, dict[str, Policy]] = defaultdict(dict)
    for stored in in_force:
        by_file[stored.file][stored.policy.name] = stored.policy
    # An optional policy counts against a freeze only if it is not skipped.
    offered = {one.file: _behind_freeze(one, by_file[one.file], freezes, one.content.optional) for one in candidates}
    while True:
        remaining = _skip_taken(offered, in_force, region)
        judged = {one.file: _behind_freeze(one, by_file[one.file], freezes) for one in remaining}
        if not (clashes := _clashes(judged, in_force, region)):
            return list(judged.values())
        for file, errors in clashes.items():
            offered[file] = replace(offered[file], content=PolicyFile(errors=tuple(errors)), clashes=True)


def _skip_taken(offered: Mapping[str, Candidate], in_force: Sequence[StoredPolicy], region: str) -> list[Candidate]:
    """Leaves out each optional policy whose name or target another policy has."""
    if not any(one.content.optional for one in offered.values()):
        return list(offered.values())
    contents = {file: one.content for file, one in offered.items() if one.status == "accepted"}
    held = {(stored.file, stored.policy.name) for stored in in_force}
    wanted = [(stored.file, stored.policy, False) for stored in in_force if stored.file not in contents]
    wanted += [(file, one, one.name in contents[file].optional) for file in contents for one in contents[file].policies]
    wanted.sort(key=lambda want: (want[2], (want[0], want[1].name) not in held, want[0]))
    taken: dict[str, str] = {}
    for file, policy, is_optional in wanted:
        claims = claims_of(policy, region)
        if is_optional and (cause := next(filter(None, map(taken.get, claims)), None)):
            contents[file] = contents[file].skipping(file, policy.name, cause)
        else:
            taken |= {claim: f"{claim} belongs to the policy {policy.name} in {file}" for claim in claims}
    return [replace(one, content=contents.get(file, one.content)) for file, one in offered.items()]


def _behind_freeze(
    candidate: Candidate, before: Mapping[str, Policy], freezes: Sequence[Freeze], ignored: Set[str] = frozenset()
) -> Candidate:
    if candidate.status != "accepted" or candidate.unfinished or not freezes:
        return candidate
    after = {policy.name: policy for policy in candidate.content.policies}
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)} - ignored
    # A policy that only moves to another file leaves this one, and so counts as changed too.
    stopping = (f for f in freezes if changed and f.stops(changed, growth=False) and f.id not in candidate.overrides)
    freeze = next(stopping, None)
    return replace(candidate, waiting_for=f"the freeze to lift ({freeze})") if freeze else candidate


def _clashes(
    judged: Mapping[str, Candidate], in_force: Sequence[StoredPolicy], region: str
) -> dict[str, list[Problem]]:
    accepted = {file: one for file, one in judged.items() if one.status == "accepted"}
    holders = {claim: stored for stored in in_force for claim in claims_of(stored.policy, region)}
    kept = [(stored.file, stored.policy) for stored in in_force if stored.file not in accepted]
    in_order = sorted(accepted, key=lambda file: (not accepted[file].unfinished, file))
    offered = [(file, policy) for file in in_order for policy in accepted[file].content.policies]
    wanted = [(claim, file, policy) for file, policy in kept + offered for claim in claims_of(policy, region)]
    # The file that has a name or a target now keeps it.
    wanted.sort(key=lambda want: want[0] not in holders or holders[want[0]].file != want[1])
    taken: dict[str, tuple[str, Policy]] = {}
    clashes: dict[str, list[Problem]] = {}
    winners: dict[str, set[str]] = defaultdict(set)
    for claim, file, policy in wanted:
        other_file, other = taken.setdefault(claim, (file, policy))
        if other is not policy and file in accepted:
            message = f"{claim} belongs to the policy {other.name} in {other_file}; change or remove one of the two"
            winners[file].add(other_file)
            clashes.setdefault(file, []).append(
                Problem(file, accepted[file].content.lines.get(policy.name, 1), message)
            )
    # Refusing a file may free what another wants, so the surest go first.
    refused = [file for file in clashes if any(other not in accepted for other in winners[file])]
    refused = refused or [file for file in clashes if any(other not in clashes for other in winners[file])]
    return {file: clashes[file] for file in refused or list(clashes)[:1]}


def claims_of(policy: Policy, region: str) -> list[str]:
    return [f"name: {policy.name}", *(f"target: {local_identity(one, region)}" for one in policy.target.identities)]
