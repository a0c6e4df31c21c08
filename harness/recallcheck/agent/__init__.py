"""Tests of what an agent remembers. The names in `__all__` are public, and the modules private."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recallcheck.agent._agent_probes import AgentProbes
    from recallcheck.agent._calibration import calibrate
    from recallcheck.agent._errors import ProviderFault, TokenCapExceeded
    from recallcheck.agent._model_embedder import ModelEmbedder
    from recallcheck.agent._policy import MemoryPolicy
    from recallcheck.agent._probe_set import Probe, ProbeSet
    from recallcheck.agent._provider import Provider
    from recallcheck.agent._reference import Agent, MemoryService
    from recallcheck.agent._stability import unstable_queries

__all__ = [
    "Agent",
    "AgentProbes",
    "MemoryPolicy",
    "MemoryService",
    "ModelEmbedder",
    "Probe",
    "ProbeSet",
    "Provider",
    "ProviderFault",
    "TokenCapExceeded",
    "calibrate",
    "unstable_queries",
]

_NAMES_BY_MODULE = {
    "_agent_probes": ("AgentProbes",),
    "_calibration": ("calibrate",),
    "_errors": ("ProviderFault", "TokenCapExceeded"),
    "_model_embedder": ("ModelEmbedder",),
    "_policy": ("MemoryPolicy",),
    "_probe_set": ("Probe", "ProbeSet"),
    "_provider": ("Provider",),
    "_reference": ("Agent", "MemoryService"),
    "_stability": ("unstable_queries",),
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept any misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
