"""Which groups Slackwater may change, and under which policy.

Tags can come to match a group that another policy scales, which no upload could have shown. So each group has a
recorded owner, and the policy that has it keeps it.
"""

from slackwater.control.damage import readable
from slackwater.core.group import Group
from slackwater.policy.model import Policy
from slackwater.ports import Ports
from slackwater.records.policies import StoredPolicy, policy_key
from slackwater.records.scaling import GroupOwner, PolicyState


def off_limits(ports: Ports, group: Group) -> str | None:
    if lacks := ports.deployment.missing_tag(group.tags):
        return f"group {group.name} {lacks}"
    return f"group {group.name} has weighted instances, which cannot be counted one by one" if group.weighted else None


def claim(ports: Ports, policy: Policy, group: Group) -> str | None:
    """Gives the obstacle, if another policy has the group."""
    record = ports.store.get(GroupOwner, group.name)
    if record and record.policy == policy.name:
        return None
    if owner := _owner(ports, record, group):
        return f"group {group.name} belongs to the policy {owner.name}"
    ports.store.put(GroupOwner(group=group.name, policy=policy.name, revision=record and record.revision))
    return None


def policy_of(ports: Ports, group: Group) -> Policy | None:
    """Its owner; or else any policy that matches it, active ones first."""
    if owner := _owner(ports, ports.store.get(GroupOwner, group.name), group):
        return owner
    matching = [one for one in readable(ports.store.unopened(StoredPolicy)) if _matches(one.policy, group)]
    first = min(matching, key=lambda one: (one.policy.dry_run, not one.policy.enabled, one.since), default=None)
    return first.policy if first else None


def _owner(ports: Ports, record: GroupOwner | None, group: Group) -> Policy | None:
    stored = ports.store.get(StoredPolicy, policy_key(record.policy)) if record else None
    if stored is None or stored.policy.dry_run or not stored.policy.enabled or not _matches(stored.policy, group):
        return None
    state = ports.store.get(PolicyState, stored.key)
    has_moved_on = state is not None and state.watch.claimed not in (None, group.name)
    rolls_over = stored.policy.group is not None and stored.policy.group.rollover
    return None if has_moved_on and not rolls_over else stored.policy


def _matches(policy: Policy, group: Group) -> bool:
    target = policy.group
    if target is None:
        return False
    return target.tags.items() <= group.tags.items() if target.tags else target.name == group.name
