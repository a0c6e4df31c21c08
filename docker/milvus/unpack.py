"""Lays the wheel's server out under /milvus, with its data and logs where the vendor has them."""

from pathlib import Path

import milvus

Path("/milvus").mkdir()
Path("/var/lib/milvus").mkdir()
Path("/milvus/data").symlink_to("/var/lib/milvus")
config = milvus.MilvusServerConfig(data_dir="/milvus")
config.set("log.file.rootPath", '""')
config.resolve()
milvus._initialize_data_files("/milvus")
