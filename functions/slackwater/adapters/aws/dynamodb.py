"""The store. An item is `pk` (the kind), `sk` (the key), `format`, `revision`, `body` (JSON) and perhaps `expires`."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from slackwater.adapters.aws.clients import Aws, code_of, translated
from slackwater.ports import Conflict, R, Refused, Unopened
from slackwater.records.base import FORMAT_VERSION, Record

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

_BEFORE_EVERY_KEY, _AFTER_EVERY_KEY = "\x01", "\U0010ffff"


class DynamoStore:
    def __init__(self, aws: Aws, table: str) -> None:
        self._aws, self._table = aws, table

    @property
    def _client(self) -> "DynamoDBClient":
        client: DynamoDBClient = self._aws.client("dynamodb")
        return client

    def get(self, kind: type[R], key: str) -> R | None:
        with translated():
            answer = self._client.get_item(TableName=self._table, Key=_key(kind.kind, key), ConsistentRead=True)
        return _record(kind, answer["Item"]) if "Item" in answer else None

    def scan(
        self, kind: type[R], first: str = "", last: str = "", *, backwards: bool = False, limit: int | None = None
    ) -> list[R]:
        items = self._query(kind, first, last, ScanIndexForward=not backwards, **({"Limit": limit} if limit else {}))
        with translated():
            return [_record(kind, item) for item in islice(items, limit)]

    def unopened(self, kind: type[R], first: str = "", last: str = "") -> Unopened[R]:
        items = self._query(kind, first, last, ScanIndexForward=True)
        with translated():
            return {item["sk"]["S"]: partial(_record, kind, item) for item in items}

    def _query(self, kind: type[Record], first: str, last: str, **request: Any) -> Iterator[Mapping[str, Any]]:
        """Not botocore's paginator, which builds a class for every query."""
        values = {":kind": kind.kind, ":first": first or _BEFORE_EVERY_KEY, ":last": last or _AFTER_EVERY_KEY}
        request["KeyConditionExpression"] = "pk = :kind AND sk BETWEEN :first AND :last"
        request["ExpressionAttributeValues"] = {name: {"S": value} for name, value in values.items()}
        while True:
            page = self._client.query(TableName=self._table, ConsistentRead=True, **request)
            yield from page["Items"]
            if "LastEvaluatedKey" not in page:
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]

    def put(self, record: R) -> R:
        revision = secrets.token_hex(8)
        item = _key(record.kind, record.key) | {
            "format": {"N": str(FORMAT_VERSION)},
            "revision": {"S": revision},
            "body": {"S": record.model_dump_json()},
        }
        if record.expires_at is not None:
            item["expires"] = {"N": str(int(record.expires_at))}
        unchanged = "revision = :old" if record.revision else "attribute_not_exists(pk)"
        old = {":old": {"S": record.revision}} if record.revision else {}
        with _conditionally(record):
            # Accepting the new revision too lets the client repeat a write whose reply was lost.
            self._client.put_item(
                TableName=self._table,
                Item=item,
                ConditionExpression=f"{unchanged} OR revision = :new",
                ExpressionAttributeValues={":new": {"S": revision}, **old},
            )
        return record.but(revision=revision)

    def delete(self, record: Record) -> None:
        with _conditionally(record):
            self._client.delete_item(
                TableName=self._table,
                Key=_key(record.kind, record.key),
                ConditionExpression="revision = :old OR attribute_not_exists(pk)",
                ExpressionAttributeValues={":old": {"S": record.revision or "none"}},
            )


def _key(kind: str, key: str) -> dict[str, Any]:
    return {"pk": {"S": kind}, "sk": {"S": key}}


def _record(kind: type[R], item: Mapping[str, Any]) -> R:
    what = f"the {kind.kind} item {item['sk']['S']}"
    try:
        if int(item["format"]["N"]) > FORMAT_VERSION:
            raise Refused(f"{what} was written by a later release, in format {item['format']['N']}")
        return kind.model_validate_json(item["body"]["S"]).but(revision=item["revision"]["S"])
    except (KeyError, ValueError) as error:
        raise Refused(f"{what} is damaged ({type(error).__name__})") from error


@contextmanager
def _conditionally(record: Record) -> Iterator[None]:
    try:
        with translated():
            yield
    except Refused as error:
        if code_of(error) == "ConditionalCheckFailedException":
            raise Conflict(f"the {record.kind} record {record.key} was changed meanwhile") from error
        raise
