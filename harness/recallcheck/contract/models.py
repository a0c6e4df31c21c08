"""The group `models`."""


class Models:
    pass
