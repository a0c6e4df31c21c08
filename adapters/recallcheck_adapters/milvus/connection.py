"""Collections on Milvus."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from urllib.parse import urlsplit

import pymilvus
from pymilvus import DataType, MilvusClient

from recallcheck.driver import (
    OPERATORS,
    Abilities,
    Address,
    Collection,
    Connection,
    Driver,
    EngineRefused,
    Parameter,
    Tuning,
)
from recallcheck_adapters.milvus.driver import (
    METRIC_TYPES,
    TUNING,
    VARCHAR_BYTES,
    MilvusDriver,
    index_params,
    index_type,
    vector_fields,
    vector_index,
)
from recallcheck_adapters.milvus.link import Link

_DATABASE_SECONDS = 60.0  # to create, list or drop one
_MOST_ROWS = 16_384
# It builds AUTOINDEX whatever is asked for, and describe_index repeats what was asked for.
_CLOUD = "Zilliz Cloud"
_CLOUD_TUNING = Tuning({"index": Parameter(["AUTOINDEX"], default="AUTOINDEX")})
_LITE = "milvus_lite-"
# Its `in` takes only a column, and no key of a JSON field.
_LITE_FILTERS = tuple(name for name in OPERATORS if name not in ("$in", "$nin"))
# The server merges segments by key where scores differ by under a fixed epsilon, 1.19e-8 in its
# ReduceStructure.h. Such near-ties can chain, so this leaves room for hundreds.
_SCORE_SLACK = 1e-5
_NUMBER = re.compile(r"\d+(\.\d+)+")


def identity(reported: str) -> tuple[str, str]:
    """From "v3.0.5", "pkg/v2.5.5", "2.6-20260404-31fb3fc" or "Zilliz Cloud … Milvus 2.6)"."""
    if reported.startswith(_LITE):
        return "Milvus Lite", reported.removeprefix(_LITE)
    # The 2.3 wheel holds the real standalone server, and calls itself "-lite" all the same.
    number = _NUMBER.search(reported)
    product = _CLOUD if "zilliz" in reported.lower() else "Milvus"
    return product, number[0] if number else reported


def _why_no_order(lite: bool, version: str) -> str | None:
    """A server or a client that does not know `order_by` ignores it, which would pass for drift."""
    if lite:
        return "Milvus Lite cannot order rows: its query accepts order_by and ignores it"
    if not _NUMBER.fullmatch(version):
        return "Milvus orders a query's rows from 3.0 on, and this build does not give its number"
    if int(version.partition(".")[0]) < 3:
        return "Milvus orders a query's rows from 3.0 on"
    if int(pymilvus.__version__.partition(".")[0]) < 3:
        return "pymilvus passes order_by on from 3.0 on"
    return None


class MilvusConnection(Connection):
    def __init__(self, address: Address, timeout: float) -> None:
        self._link = Link(address, timeout)

    @cached_property
    def abilities(self) -> Abilities:  # type: ignore[override]
        lacks = {
            "swap": "Milvus has no conditional write",
            "deep_pages": "Milvus refuses a query whose offset and limit pass 16,384",
            "update": "Milvus writes a JSON field whole, and cannot merge keys into it",
            "fused_filter": "Milvus filters each search of a hybrid query, and not the whole",
        }
        product, version = self._identity
        lite = product == "Milvus Lite"
        if no_order := _why_no_order(lite, version):
            lacks |= dict.fromkeys(("recall_page", "recall_after"), no_order)
        if not lite and re.match(r"2\.[0-3]\.", version):
            lacks["hybrid"] = "Milvus has a hybrid search from 2.4 on"
            lacks["second_vector"] = "Milvus has several vector fields from 2.4 on"
        return Abilities(
            exact_search=product != _CLOUD,
            always_tagged=True,
            second_vector="second_vector" not in lacks,
            score_slack=0 if lite else _SCORE_SLACK,
            parallel_writes=True,
            slow_to_open=not lite,
            filters=_LITE_FILTERS if lite else OPERATORS,
            lacks=lacks,
        )

    @cached_property
    def tuning(self) -> Tuning:  # type: ignore[override]
        if self._identity[0] == _CLOUD:
            return _CLOUD_TUNING
        return replace(TUNING, reimplementation=self._identity[0] == "Milvus Lite")

    @cached_property
    def _identity(self) -> tuple[str, str]:
        return self.identify()

    def identify(self) -> tuple[str, str]:
        self._link.call("list_collections")  # the version is served before the rest is ready
        return identity(str(self._link.call("get_server_version")))

    def label(self, name: str) -> str | None:
        if not self._link.call("has_collection", name):
            return None
        found = self._link.call("describe_collection", name)
        return str(found["description"] or found.get("properties", {}).get("recallcheck", ""))

    def create(self, collection: Collection, label: str) -> None:
        schema = MilvusClient.create_schema(description=label, auto_id=False)
        schema.add_field("id", DataType.VARCHAR, max_length=VARCHAR_BYTES, is_primary=True)
        for name in ("owner", "session", "stamp"):
            schema.add_field(name, DataType.VARCHAR, max_length=VARCHAR_BYTES)
        for name in ("micros", "slot"):
            schema.add_field(name, DataType.INT64)
        schema.add_field("length", DataType.DOUBLE)
        schema.add_field("fields", DataType.JSON)
        for name in vector_fields(collection):
            schema.add_field(name, DataType.FLOAT_VECTOR, dim=collection.dim)
        if collection.exact:
            pieces = {"element_type": DataType.VARCHAR, "max_capacity": 1024}
            schema.add_field("body", DataType.ARRAY, max_length=VARCHAR_BYTES, **pieces)
        else:
            schema.add_field("body", DataType.VARCHAR, max_length=VARCHAR_BYTES)
        options: dict[str, object] = {"schema": schema, "consistency_level": "Strong"}
        if self._identity[0] == "Milvus Lite":  # it keeps no description
            options["properties"] = {"recallcheck": label}
        self._link.call("create_collection", collection.name, **options)

    def driver(self, collection: Collection) -> Driver:
        name, lite = collection.name, self.tuning.reimplementation
        in_cloud = self._identity[0] == _CLOUD
        # Indexed here and not in `create`, so that a creation cut in half is finished.
        for field in vector_fields(collection):
            if self._link.call("list_indexes", name, field_name=field):
                continue
            index = MilvusClient.prepare_index_params()
            index.add_index(
                field,
                index_type="AUTOINDEX" if in_cloud else index_type(collection),
                metric_type=METRIC_TYPES[collection.metric],
                params={} if in_cloud else index_params(collection, lite),
            )
            self._link.call("create_index", name, index, sync=False)
        built = "AUTOINDEX" if in_cloud else vector_index(self._link, name)["index_type"]
        abilities = replace(self.abilities, exact_search=built == "FLAT")
        return MilvusDriver(self._link, collection, abilities, lite, built)

    def drop(self, name: str) -> None:
        if self._link.call("has_collection", name):
            self._link.call("drop_collection", name)

    def close(self) -> None:
        self._link.close()


@contextmanager
def empty_database(address: Address, name: str) -> Iterator[str]:
    url = urlsplit(address.url)._replace(path=f"/{name}").geturl()
    with closing(Link(address, _DATABASE_SECONDS)) as link:
        if name not in link.call("list_databases"):
            link.call("create_database", name)
        try:
            yield url
        finally:
            # Milvus drops only a database that is empty.
            with closing(Link(Address(url, [address.scheme]), _DATABASE_SECONDS)) as inside:
                for collection in inside.call("list_collections"):
                    inside.call("drop_collection", collection)
            link.call("drop_database", name)


def collections(address: Address) -> list[str]:
    with closing(Link(address, _DATABASE_SECONDS)) as link:
        return list(link.call("list_collections"))


def rows(address: Address, name: str) -> list[list[object]]:
    """One query's worth. A collection that is not loaded refuses it."""
    options = {"output_fields": ["*"], "limit": _MOST_ROWS, "consistency_level": "Strong"}
    with closing(Link(address, _DATABASE_SECONDS)) as link:
        found = link.call("query", name, "", **options)
        if len(found) == _MOST_ROWS:
            raise EngineRefused(f"Milvus gives at most {_MOST_ROWS:,} rows")
        return [list(row.values()) for row in found]
