# conda-forge's Postgres and pgvector. Like the vendor's image, it reads POSTGRES_PASSWORD and PGDATA.
ARG BASE
FROM ${BASE}
COPY package /opt/postgres
COPY start.sh /opt/start.sh
ENV PATH=/opt/postgres/bin:/usr/bin:/bin PGDATA=/var/lib/postgresql/data
EXPOSE 5432
STOPSIGNAL SIGINT
CMD ["bash", "/opt/start.sh"]
