"""S3 events are only hints, so every run compares the whole bucket with the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from slackwater.control import freezes
from slackwater.control.lease import Held, Taken, lease
from slackwater.control.sync.apply import apply, this_minute
from slackwater.control.sync.plan import Candidate, plan
from slackwater.core.freeze import Freeze
from slackwater.policy.problems import PolicyFile, Problem
from slackwater.policy.reader import MAX_FILE_BYTES, is_policy_key, read_policy_file
from slackwater.ports import Ports, Refused
from slackwater.records.operations import UploadPass
from slackwater.records.policies import DELETION, StoredFile, StoredPolicy, digest

LEASE_SECONDS = 120
FILES_IN_A_PASS = 100
MOST_PASSES = 20


@dataclass(frozen=True)
class Survey:
    ports: Ports
    etags: dict[str, str]
    files: dict[str, StoredFile]
    freezes: Sequence[Freeze]
    passes: dict[str, UploadPass]

    @classmethod
    def take(cls, ports: Ports) -> "Survey":
        etags = {key: etag for key, etag in ports.bucket.etags().items() if is_policy_key(key)}
        files = {stored.file: stored for stored in ports.store.scan(StoredFile)}
        passes = {one.file: one for one in ports.store.scan(UploadPass) if one.until > ports.clock()}
        return cls(ports, etags, files, freezes.in_force(ports), passes)

    @cached_property
    def deployment_basis(self) -> str:
        return digest(self.ports.deployment.model_dump_json())[:16]

    @cached_property
    def whole_basis(self) -> str:
        """For a file that is held back by others, or by a freeze."""
        accepted = sorted((one.file, one.etag) for one in self.files.values() if one.status == "accepted")
        passes = sorted((one.file, one.sha256, one.overrides) for one in self.passes.values())
        return digest(repr((self.deployment_basis, accepted, [one.id for one in self.freezes], passes)))[:16]

    def basis_of(self, judged: Candidate) -> str:
        if judged.unreadable:
            return this_minute(self.ports)
        return self.whole_basis if judged.clashes or judged.waiting_for else self.deployment_basis

    @cached_property
    def stale(self) -> list[str]:
        """New versions come before second looks, so that blocked files cannot keep out the one that frees them."""
        changed = [key for key in sorted(self.etags.keys() | self.files.keys()) if self._has_changed(key)]
        bases = (self.deployment_basis, self.whole_basis, this_minute(self.ports))
        return list(dict.fromkeys(changed + [key for key, one in self.files.items() if one.basis not in bases]))

    def _has_changed(self, key: str) -> bool:
        stored = self.files.get(key)
        return stored is None or stored.applying is not None or stored.etag != self.etags.get(key)


def sync(ports: Ports) -> list[StoredFile]:
    """Gives the files as last seen. A run that finds another at work leaves, since that one looks again after it."""
    survey = Survey.take(ports)
    for _ in range(MOST_PASSES):
        if not survey.stale:
            break
        try:
            with lease(ports, "the policy bucket", LEASE_SECONDS) as held:
                _one_pass(Survey.take(ports), held)
        except Taken:
            break
        survey = Survey.take(ports)
    return list(survey.files.values())


def _one_pass(survey: Survey, held: Held) -> None:
    ports = survey.ports
    candidates = [_read(survey, key) for key in survey.stale[:FILES_IN_A_PASS]]
    in_force = ports.store.scan(StoredPolicy)
    # Reading takes time, and a freeze may have landed meanwhile.
    judged = plan(candidates, in_force, freezes.in_force(ports), ports.region)
    apply(held, judged, {one.file: survey.basis_of(one) for one in judged}, survey.files, in_force)


def _read(survey: Survey, key: str) -> Candidate:
    bucket, stored = survey.ports.bucket, survey.files.get(key)
    if stored and stored.applying == DELETION:
        return Candidate(key, unfinished=True)
    try:
        unfinished = bucket.read(key, MAX_FILE_BYTES + 1, stored.applying) if stored and stored.applying else None
        upload = unfinished or bucket.read(key, MAX_FILE_BYTES + 1)
    except Refused as error:
        problem = Problem(key, 1, f"the object cannot be read ({error}); upload it with the bucket's own encryption")
        return Candidate(key, survey.etags.get(key), content=PolicyFile(errors=(problem,)), unreadable=True)
    if upload is None:
        return Candidate(key)
    content = read_policy_file(key, upload.data, survey.ports.deployment)
    allowed = survey.passes.get(key)
    overrides = allowed.overrides if allowed and allowed.sha256 == digest(upload.data) else ()
    return Candidate(key, upload.etag, upload.version, content, overrides, unfinished=unfinished is not None)
