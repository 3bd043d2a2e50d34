"""Reading and setting a dataset's write policy. `prepare.admit` applies it to each note."""

from dataclasses import replace

from reverie._protocol.base import Caller
from reverie._protocol.write import GetPolicy, Policy, SetPolicy
from reverie._runtime import Runtime
from reverie._store import access
from reverie.errors import PermissionDenied


def get_policy(runtime: Runtime, caller: Caller, request: GetPolicy) -> Policy:
    with runtime.store.read() as tx:
        return access.get_policy(tx, access.require_dataset(tx, caller, request.dataset, "read"))


def set_policy(runtime: Runtime, caller: Caller, request: SetPolicy) -> Policy:
    changes = {name: getattr(request, name) for name in request.model_fields_set - {"dataset", "check"}}
    with runtime.store.write() as tx:
        owner, name = access.write_target(tx, caller, request.dataset)
        if not access.controls(caller, owner) or caller.scope != "/":
            raise PermissionDenied("only a dataset's owner can set its policy, and not through a view of one scope")
        dataset = access.lock_for_writing(tx, caller, owner, name)
        policy = replace(access.get_policy(tx, dataset), **changes)
        access.put_policy(tx, dataset, policy)
    if request.check is False:
        runtime.checks.pop((owner, name), None)
    elif request.check is not None:
        runtime.checks[owner, name] = request.check
    return policy
