"""The slots that a run holds."""

from collections.abc import Callable
from typing import Any

from crwd.dag.resources import SlotType
from crwd.journal import events

type SlotEvent = events.SlotAcquired[Any]


class Slots(dict[tuple[SlotType, str], SlotEvent]):
    """The event that granted each, by slot type and by the step or background job that holds it."""

    @property
    def is_moving_ref(self) -> bool:
        return any(isinstance(slot, events.RefMoveStarted) for slot in self.values())

    def apply_event(self, event: events.AnyEvent) -> None:
        match event:
            case events.SlotAcquired() if event.step:
                self[event.slot_type, event.step] = event
            case events.SlotReleased():
                self._release_slots(lambda slot: slot.step == event.step)
            case events.RunPaused() | events.RunEnded():
                self.clear()
            case events.HoldRaised() | events.NodeLanded() | events.NodeEscalated() if event.node:
                # A speculative verification releases its own slot, once its processes have stopped.
                self._release_slots(lambda slot: slot.node == event.node and slot.slot_type != "spare")
            case events.HoldRaised():
                self._release_slots(lambda slot: slot.path == event.path)

    def _release_slots(self, is_released: Callable[[SlotEvent], bool]) -> None:
        for key in [key for key, slot in self.items() if is_released(slot)]:
            del self[key]
