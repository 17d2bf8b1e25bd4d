"""Compares the bucket with the table, and judges and applies the files that differ."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

from slackwater.control import freezes
from slackwater.control.lease import HeldLease
from slackwater.control.sync.apply import MINUTE, apply, this_minute
from slackwater.control.sync.plan import Candidate, claims_of, plan
from slackwater.control.sync.replacements import give_way, replaced_by
from slackwater.control.sync.summary import deployment_basis
from slackwater.control.table import parse_records, readable_records
from slackwater.control.threads import for_each
from slackwater.core.freeze import Freeze
from slackwater.core.struct import Struct, replace
from slackwater.policy.problems import PolicyFile, Problem
from slackwater.policy.reader import MAX_FILE_BYTES, is_policy_key, read_policy_file
from slackwater.ports import Damaged, Ports, Refused, UnreadableItem, Upload
from slackwater.records.operations import UploadPass
from slackwater.records.policies import DELETION, StoredFile, StoredPolicy, digest, policy_key

log = logging.getLogger(__name__)

# A pass takes this many files, or as many as it has read in this time.
FILES_IN_A_PASS, READ_SECONDS = 1000, 25
FILES_FETCHED_TOGETHER = 100


class BucketState(Struct):
    ports: Ports
    etags: dict[str, str]
    files: dict[str, StoredFile]
    freezes: Sequence[Freeze]
    passes: dict[str, UploadPass]

    @classmethod
    def take(cls, ports: Ports) -> "BucketState":
        readable_files, errors = parse_records(ports.store.query_raw(StoredFile))
        files = {stored.file: stored for stored in readable_files} | _blanks_for_damaged(ports, errors)
        # The file of an item that a later release wrote is left alone.
        left_alone = errors.keys() - files.keys()
        etags = {
            key: etag for key, etag in ports.bucket.etags().items() if is_policy_key(key) and key not in left_alone
        }
        passes = readable_records(ports.store.query_raw(UploadPass), logging.WARNING)
        return cls(
            ports, etags, files, freezes.assumed(ports), {one.file: one for one in passes if one.until > ports.clock()}
        )

    @cached_property
    def deployment_basis(self) -> str:
        return deployment_basis(self.ports)

    @cached_property
    def _outside_basis(self) -> str:
        """The part of the full basis that a pass does not change."""
        passes = sorted((one.file, one.sha256, one.overrides) for one in self.passes.values())
        inputs = (self.deployment_basis, sorted(self.etags.items()), [one.id for one in self.freezes], passes)
        return digest(repr(inputs))[:16]

    @cached_property
    def full_basis(self) -> str:
        """For a file that is held back by others, or by a freeze."""
        # A file that is not accepted still holds the policies of its last good version.
        holding = (one for one in self.files.values() if one.status == "accepted" or one.policies)
        holders = sorted((one.file, one.status == "accepted", one.etag) for one in holding)
        return self._outside_basis + digest(repr(holders))[:16]

    def basis_of(self, judged: Candidate) -> str:
        if judged.unreadable:
            return this_minute(self.ports)
        return self.full_basis if judged.clashes or judged.waiting_for else self.deployment_basis

    @cached_property
    def stale(self) -> list[str]:
        """In the order in which they are judged."""
        bases = (self.deployment_basis, self.full_basis, this_minute(self.ports))
        keys = sorted(self.etags.keys() | self.files.keys())
        return sorted(
            (key for key in keys if self._has_changed(key) or self.files[key].basis not in bases), key=self._turn
        )

    @property
    def summary(self) -> dict[str, Any]:
        """The fields of `SyncSummary` that follow from this."""
        files, lasting = self.files.values(), (self.deployment_basis, self.full_basis)
        return {
            "settled": not self.stale and all(one.status != "waiting" and one.basis in lasting for one in files),
            "rejected": sum(one.status == "rejected" for one in files),
            "basis": self.deployment_basis,
        }

    def _has_changed(self, key: str) -> bool:
        stored = self.files.get(key)
        return stored is None or stored.applying is not None or stored.etag != self.etags.get(key)

    def _turn(self, key: str) -> tuple[bool, int]:
        stored = self.files.get(key)
        if key not in self.etags:
            # A deletion follows the files that may take over its policies.
            turn = 2
        elif stored is None or self._has_changed(key):
            # Blocked files must not crowd out the one that unblocks them.
            turn = 0
        else:
            # A file that can be stale at every pass would starve the deletions, so it follows them.
            turn = 3 if stored.status == "accepted" or stored.basis.startswith((MINUTE, self._outside_basis)) else 1
        # Nothing may be judged ahead of a file that is half applied.
        return stored is None or stored.applying is None, turn


def _blanks_for_damaged(ports: Ports, errors: Mapping[str, UnreadableItem]) -> dict[str, StoredFile]:
    """A blank has no basis, so its file is read again and the item is replaced."""
    in_force = parse_records(ports.store.query_raw(StoredPolicy))[0] if errors else []
    blanks = {}
    for key, error in errors.items():
        log.warning("Could not read what became of a file: %s", error, extra={"file": key})
        if isinstance(error, Damaged):
            names = tuple(stored.policy.name for stored in in_force if stored.file == key)
            blanks[key] = StoredFile(file=key, policies=names, revision=error.revision)
    return blanks


def one_pass(bucket_state: BucketState, held: HeldLease) -> None:
    ports = bucket_state.ports
    in_force, errors = parse_records(ports.store.query_raw(StoredPolicy))
    taken = _take_stale(bucket_state, in_force)
    giving_way = (key for key, one in bucket_state.files.items() if one.has_optional_policies and key not in taken)
    candidates = [*taken.values(), *_read(bucket_state, [key for key in giving_way if key in bucket_state.etags])]
    replaced = {stored.file for one in candidates for stored in replaced_by(one, in_force)}
    candidates += _read(bucket_state, sorted(replaced - {one.file for one in candidates}))
    candidates = give_way(candidates, bucket_state.files, in_force)
    if errors:
        file_of = {name: stored.file for stored in bucket_state.files.values() for name in stored.policies}
        candidates = [_unless_unreadable(bucket_state, candidate, errors, file_of) for candidate in candidates]
    # Reading takes time, and a freeze may have landed meanwhile.
    bucket_state = replace(bucket_state, freezes=freezes.assumed(ports))
    judged = plan(candidates, in_force, bucket_state.freezes, ports.home.region)
    damaged = {key: error.revision for key, error in errors.items() if isinstance(error, Damaged)}
    apply(held, judged, {one.file: bucket_state.basis_of(one) for one in judged}, bucket_state.files, in_force, damaged)


def _take_stale(bucket_state: BucketState, in_force: Sequence[StoredPolicy]) -> dict[str, Candidate]:
    """Each file brings the stale files that hold its names and targets, so that a policy moves within one pass."""
    ports, region, stale = bucket_state.ports, bucket_state.ports.home.region, set(bucket_state.stale)
    holders = {claim: one.file for one in in_force if one.file in stale for claim in claims_of(one.policy, region)}
    deadline, taken = ports.clock() + READ_SECONDS, dict[str, Candidate]()

    def take(keys: Sequence[str], until: float) -> list[str]:
        """Returns the holders that are still to be taken."""
        claims = set[str]()
        for candidate in _read(bucket_state, keys):
            taken[candidate.file] = candidate
            claims.update(claim for policy in candidate.content.policies for claim in claims_of(policy, region))
            if ports.clock() > until:
                break
        return sorted({holders[claim] for claim in claims if claim in holders and holders[claim] not in taken})

    waiting = (key for key in bucket_state.stale if key not in taken)
    while keys := list(islice(waiting, min(FILES_FETCHED_TOGETHER, FILES_IN_A_PASS - len(taken)))):
        keys = take(keys, deadline)
        # A chain of holders could be too long for one run, so it has a limit too.
        until = ports.clock() + READ_SECONDS
        while keys and ports.clock() <= until:
            keys = take(keys, until)
        if ports.clock() > deadline or len(taken) >= FILES_IN_A_PASS:
            break
    return taken


def _unless_unreadable(
    bucket_state: BucketState, candidate: Candidate, errors: Mapping[str, UnreadableItem], file_of: Mapping[str, str]
) -> Candidate:
    """A damaged policy is replaced by its own file only, and one that a later release wrote by none."""
    stored = bucket_state.files.get(candidate.file)
    held = [name for name in (stored.policies if stored else ()) if file_of[name] == candidate.file]
    for name in (*held, *(policy.name for policy in candidate.content.policies)):
        error = errors.get(policy_key(name))
        if error and not (isinstance(error, Damaged) and file_of.get(name, candidate.file) == candidate.file):
            problem = Problem(candidate.file, candidate.content.lines.get(name, 1), f"{error}; see `slackwater doctor`")
            return replace(candidate, content=PolicyFile(errors=(problem,)), unreadable=True)
    return candidate


def _read(bucket_state: BucketState, keys: Sequence[str]) -> Iterator[Candidate]:
    """Fetches files together but parses each in turn, so that the caller can stop when its time is up."""
    for first in range(0, len(keys), FILES_FETCHED_TOGETHER):
        some = keys[first : first + FILES_FETCHED_TOGETHER]
        for key, (upload, unfinished) in zip(some, for_each(partial(_fetch, bucket_state), some), strict=True):
            yield replace(_parse(bucket_state, key, upload), unfinished=unfinished)


def _fetch(bucket_state: BucketState, key: str) -> tuple[Upload | Refused | None, bool]:
    """Also returns whether this is a version that was half applied."""
    bucket, stored = bucket_state.ports.bucket, bucket_state.files.get(key)
    if stored and stored.applying == DELETION:
        return None, True
    try:
        unfinished = bucket.read(key, MAX_FILE_BYTES + 1, stored.applying) if stored and stored.applying else None
        return unfinished or bucket.read(key, MAX_FILE_BYTES + 1), unfinished is not None
    except Refused as error:
        return error, False


def _parse(bucket_state: BucketState, key: str, upload: Upload | Refused | None) -> Candidate:
    if upload is None:
        return Candidate(key)
    if isinstance(upload, Refused):
        problem = Problem(key, 1, f"the object cannot be read ({upload}); upload it with the bucket's own encryption")
        return Candidate(key, bucket_state.etags.get(key), content=PolicyFile(errors=(problem,)), unreadable=True)
    content = read_policy_file(key, upload.data, bucket_state.ports.deployment, bucket_state.ports.home)
    allowed = bucket_state.passes.get(key)
    overrides = allowed.overrides if allowed and allowed.sha256 == digest(upload.data) else ()
    return Candidate(key, upload.etag, upload.version, content, overrides)
