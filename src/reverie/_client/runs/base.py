"""The properties of a run, which `Run` and `AsyncRun` share because reading them does not wait for the store."""

from typing import Any

from reverie._client.runs.execution import Execution, RunningStep, current_step
from reverie._client.runs.pauses import exit_block
from reverie._client.runs.state import State
from reverie._client.runs.steps import Charge
from reverie._protocol.learning import Brief, Briefing, Rebrief
from reverie._protocol.runs import Entry, RunSettings
from reverie._transport.handle import Handle
from reverie._types.runs import Handoff, Rejection, RunStatus
from reverie.errors import InvalidInput


class BaseRun:
    """The properties shared by `Run` and `AsyncRun`. They are readable during and after the run's `with` block."""

    def __init__(self, settings: RunSettings, state: object, parent: Execution | None) -> None:
        self._settings, self._state, self._parent = settings, State(state), parent
        self._entered: Execution | None = None
        self._briefing: Briefing | None = None
        self._rejected: list[Rejection] = []

    def _enter(self, handle: Handle) -> None:
        """Start or resume the run: take its lease, restore its initial state, and load its briefing."""
        if self._entered:
            raise InvalidInput("this object has been entered once; call memory.run again to resume the run")
        execution = self._entered = Execution(handle, self._settings, self._state, self._parent)
        try:
            self._state.restore(execution.history.first_states[execution.leg])
            self._briefing = _load_briefing(execution)
        except BaseException as error:
            exit_block(execution, error)
            raise

    @property
    def _execution(self) -> Execution:
        if self._entered is None:
            raise InvalidInput("a run must be entered first, as in `with memory.run(id) as run:`")
        return self._entered

    @property
    def _running_step(self) -> RunningStep:
        if (step := current_step.get()) is None:
            raise InvalidInput("this is only for use within a step's function")
        return step

    @property
    def id(self) -> str:
        """The run's id. A child's is "parent/name"."""
        return self._settings.id

    @property
    def goal(self) -> str:
        """What the run is for."""
        return self._execution.history.goal

    @property
    def status(self) -> RunStatus:
        """The run's status."""
        return self._execution.status

    @property
    def reason(self) -> str | None:
        """Why the run is waiting, or was stopped, or failed."""
        return self._execution.history.reason

    @property
    def session(self) -> str:
        """The name of the session that holds the run's unverified observations."""
        return self._execution.session

    @property
    def briefing(self) -> Briefing:
        """What memory knew about the goal at the start. A resumed run gets the same records, unless forgotten."""
        return Briefing(goal=self.goal) if self._briefing is None else self._briefing

    @property
    def received(self) -> Handoff | None:
        """What the previous agent handed off, if there was one."""
        return self._execution.history.handoffs[self._execution.leg - 1] if self._execution.leg else None

    @property
    def rejected(self) -> list[Rejection]:
        """The approaches that were rejected so far in this run."""
        return list(self._rejected)

    @property
    def state(self) -> Any:
        """The run's variables. They are checkpointed with each call, and `recall` never returns them."""
        if step := self._execution.step:
            step.used_state = True
        return self._state.value

    @state.setter
    def state(self, value: object) -> None:
        if step := self._execution.step:
            step.used_state = True
        self._state.set(value)

    @property
    def idempotency_key(self) -> str:
        """Within a step: a key that is unique to the step, and the same on every attempt."""
        return self._running_step.key

    def charge(self, cost: float) -> None:
        """Add to the cost of the step that is under way."""
        self._running_step.cost += Charge.of(cost=cost).cost

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r} {self._entered.status if self._entered else 'not entered'}>"


def _load_briefing(execution: Execution) -> Briefing | None:
    """Return the run's briefing, rebuilt from journaled ids on a resume, or else newly made and journaled."""
    settings, history = execution.settings, execution.history
    if execution.leg in history.briefings:
        ids = history.briefings[execution.leg]
        return None if ids is None else execution.handle.send(Rebrief.of(ids=ids, dataset=settings.dataset))
    if not execution.holds_lease:
        return None
    asked = Brief.of(
        goal=history.goal, scope=execution.scope, dataset=settings.dataset, tools=settings.tools, run=execution.id
    )
    briefing = execution.handle.send(asked) if settings.briefing else None
    ids = None if briefing is None else briefing.ids
    execution.write(Entry(kind="briefing", body={"leg": execution.leg, "ids": ids}))
    return briefing
