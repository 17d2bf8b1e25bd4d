"""`slackwater apply` calls this before it uploads, so that a freeze refuses it at once and an override is logged."""

from typing import Annotated

from pydantic import Field

from slackwater.control.api.requests import ApiCall, ChangeRequest
from slackwater.control.api.views import Json
from slackwater.control.table import get_or_blank, parse_records
from slackwater.control.threads import for_each
from slackwater.core import words
from slackwater.core.settings import Name, Settings
from slackwater.records.operations import UploadPass
from slackwater.records.policies import StoredFile

# Long enough to upload and judge 10,000 files.
PASS_SECONDS = 3600


class FileToUpload(Settings):
    file: Annotated[str, Field(min_length=1, max_length=1024)]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    policies: tuple[Name, ...] = ()


class ApplyRequest(ChangeRequest):
    files: tuple[FileToUpload, ...] = Field(min_length=1)

    @property
    def subject(self) -> str:
        return words.listed([one.file for one in self.files])


def apply(call: ApiCall, request: ApplyRequest) -> Json:
    """Trusts the caller's policy names, because the sync function checks each upload again."""
    store, keys = call.ports.store, {one.file for one in request.files}
    files, _ = parse_records(store.query_raw(StoredFile))
    replaced = {name for stored in files if stored.file in keys for name in stored.policies}
    call.refuse_if_frozen("apply", replaced | {name for one in request.files for name in one.policies})

    def allow(one: FileToUpload) -> None:
        until = call.ports.clock() + PASS_SECONDS
        allowed = UploadPass(file=one.file, sha256=one.sha256, overrides=call.overrides, until=until)
        store.put(allowed.updated(revision=get_or_blank(store, allowed).revision))

    if call.overrides:
        for_each(allow, list({one.file: one for one in request.files}.values()))
    return {}
