"""The smoke tier: the part of the quick tier that runs first, in this order."""

SMOKE: tuple[str, ...] = ("recall.users_are_apart", "recall.a_fact_is_recalled")
