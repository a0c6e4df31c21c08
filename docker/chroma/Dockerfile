# The server inside Chroma's own wheel, which is what `chroma run` starts.
ARG BASE
FROM ${BASE}
COPY package/chromadb_rust_bindings /opt/chroma/chromadb_rust_bindings
ENV PYTHONPATH=/opt/chroma
EXPOSE 8000
ENTRYPOINT ["/usr/bin/python3", "-c", "import sys, chromadb_rust_bindings as rust; rust.cli(['chroma', *sys.argv[1:]])"]
CMD ["run", "--path", "/data", "--host", "0.0.0.0", "--port", "8000"]
