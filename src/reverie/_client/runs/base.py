"""The properties of a run, which `Run` and `AsyncRun` share because reading them does not wait for the store."""

from typing import Any

from reverie._client.runs.driver import Driver, Working, working
from reverie._client.runs.pauses import leave
from reverie._client.runs.state import State
from reverie._client.runs.steps import Charge
from reverie._protocol.learning import Brief, Briefing, Rebrief
from reverie._protocol.runs import Entry, RunSettings
from reverie._transport.handle import Handle
from reverie._types.runs import Handoff, Rejection, RunStatus
from reverie.errors import InvalidInput


class BaseRun:
    """A run's properties. They can be read from when its block is entered, and still after the block has ended."""

    def __init__(self, settings: RunSettings, state: object, parent: Driver | None) -> None:
        self._settings, self._state, self._parent = settings, State(state), parent
        self._entered: Driver | None = None
        self._briefing: Briefing | None = None
        self._rejected: list[Rejection] = []

    def _enter(self, handle: Handle) -> None:
        """Take the run's lease, and restore its first state and its briefing."""
        if self._entered:
            raise InvalidInput("this object has been entered once; call memory.run again to resume the run")
        driver = self._entered = Driver(handle, self._settings, self._state, self._parent)
        try:
            self._state.restore(driver.ledger.first_states[driver.leg])
            self._briefing = _load_briefing(driver)
        except BaseException as error:
            leave(driver, error)
            raise

    @property
    def _driver(self) -> Driver:
        if self._entered is None:
            raise InvalidInput("a run must be entered first, as in `with memory.run(id) as run:`")
        return self._entered

    @property
    def _step(self) -> Working:
        if (step := working.get()) is None:
            raise InvalidInput("this is only for use within a step's function")
        return step

    @property
    def id(self) -> str:
        """The run's id. A child's is "parent/name"."""
        return self._settings.id

    @property
    def goal(self) -> str:
        """What the run is for."""
        return self._driver.ledger.goal

    @property
    def status(self) -> RunStatus:
        """The run's status."""
        return self._driver.status

    @property
    def reason(self) -> str | None:
        """Why the run is waiting, or was stopped, or failed."""
        return self._driver.ledger.reason

    @property
    def session(self) -> str:
        """The name of the session that holds the run's unverified observations."""
        return self._driver.session

    @property
    def briefing(self) -> Briefing:
        """The briefing for the goal. A resumed run gets the same records, less any that were forgotten."""
        return Briefing(goal=self.goal) if self._briefing is None else self._briefing

    @property
    def received(self) -> Handoff | None:
        """What the previous agent handed off, if there was one."""
        return self._driver.ledger.handoffs[self._driver.leg - 1] if self._driver.leg else None

    @property
    def rejected(self) -> list[Rejection]:
        """The approaches that have been rejected up to this point of the block."""
        return list(self._rejected)

    @property
    def state(self) -> Any:
        """The run's variables. They are checkpointed with each call, and are never recalled."""
        if step := self._driver.step:
            step.reached_state = True
        return self._state.value

    @state.setter
    def state(self, value: object) -> None:
        if step := self._driver.step:
            step.reached_state = True
        self._state.set(value)

    @property
    def idempotency_key(self) -> str:
        """Within a step: a key that is unique to the step, and the same on every attempt."""
        return self._step.key

    def charge(self, cost: float) -> None:
        """Add to the cost of the step that is under way."""
        self._step.cost += Charge.of(cost=cost).cost

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r} {self._entered.status if self._entered else 'not entered'}>"


def _load_briefing(driver: Driver) -> Briefing | None:
    """Rebuild the briefing that the journal lists for this agent, or else make one and journal its ids."""
    settings, ledger = driver.settings, driver.ledger
    if driver.leg in ledger.briefings:
        ids = ledger.briefings[driver.leg]
        return None if ids is None else driver.handle.send(Rebrief.of(ids=ids, dataset=settings.dataset))
    if not driver.holds_lease:
        return None
    asked = Brief.of(
        goal=ledger.goal, scope=driver.scope, dataset=settings.dataset, tools=settings.tools, run=driver.id
    )
    briefing = driver.handle.send(asked) if settings.briefing else None
    driver.write(Entry(kind="briefing", body={"leg": driver.leg, "ids": None if briefing is None else briefing.ids}))
    return briefing
