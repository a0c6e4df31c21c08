"""A pickle names its class's module, and those of earlier releases name this one."""

from recallcheck.model.values import Entry, Hit, Memory, Page

__all__ = ["Entry", "Hit", "Memory", "Page"]
