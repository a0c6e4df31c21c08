# The real standalone server, which Milvus's makers shipped in their `milvus` wheel up to 2.3.5.
ARG BASE
FROM ${BASE}
COPY package /opt/wheel
COPY unpack.py /opt/unpack.py
RUN PYTHONPATH=/opt/wheel /usr/bin/python3 /opt/unpack.py
ENV PATH=/milvus/bin:/usr/bin:/bin LD_LIBRARY_PATH=/milvus/bin
WORKDIR /milvus
EXPOSE 19530
CMD ["milvus", "run", "standalone"]
