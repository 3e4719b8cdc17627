# From the repository's root:
#   docker build -f docker/Dockerfile --target server -t linkgate-server .
#   docker build -f docker/Dockerfile --target worker -t linkgate-worker .
ARG POSTGRES_VERSION=18

FROM postgres:${POSTGRES_VERSION} AS server
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        "postgresql-plpython3-$PG_MAJOR" "postgresql-$PG_MAJOR-pgtap" \
    && rm -rf /var/lib/apt/lists/*
# Version 18's layout for every version, so that one volume at /var/lib/postgresql suits them all.
ENV PGDATA=/var/lib/postgresql/$PG_MAJOR/docker

FROM python:3.13-slim AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM python:3.13-slim AS worker
COPY --from=wheel /wheels /wheels
RUN pip install --no-cache-dir /wheels/*.whl && useradd --create-home linkgate
COPY docker/entrypoint.sh /usr/local/bin/linkgate-entrypoint
USER linkgate
ENTRYPOINT ["sh", "/usr/local/bin/linkgate-entrypoint"]
CMD ["worker"]
