# The vendors' pinned images, for use with --url:
#   POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up -d qdrant
#   recallcheck run --engine qdrant --url http://127.0.0.1:6333
name: recallcheck
services:
  pgvector:
    image: pgvector/pgvector:0.8.6-pg18
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["pgvector:/recallcheck"]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}  # the image refuses to start without one
      PGDATA: /recallcheck/data
  milvus:
    image: milvusdb/milvus:v3.0.5
    command: [milvus, run, standalone]
    restart: on-failure:3  # it can panic while its embedded etcd elects itself
    ports: ["127.0.0.1:19530:19530"]
    volumes: ["milvus:/var/lib/milvus"]
    environment:
      DEPLOY_MODE: STANDALONE
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      COMMON_STORAGETYPE: local
      QUERYCOORD_CHECKCHANNELINTERVAL: "50"
      QUERYCOORD_CHECKSEGMENTINTERVAL: "100"
      QUERYCOORD_DISTPULLINTERVAL: "50"
      COMMON_GRACEFULSTOPTIMEOUT: "1"
  qdrant:
    image: qdrant/qdrant:v1.20.0
    command: [./qdrant]  # the image's own script does not wait for the server to shut down
    ports: ["127.0.0.1:6333:6333"]
    volumes: ["qdrant:/qdrant/storage"]
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
  chroma:
    image: chromadb/chroma:1.5.9
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["chroma:/data"]
    environment:
      ANONYMIZED_TELEMETRY: "False"
volumes:
  pgvector:
  milvus:
  qdrant:
  chroma:
