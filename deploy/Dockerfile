# From the root of the repository:  docker build --file deploy/Dockerfile --tag restart-dask .
# Start your own image FROM this one to add the programs that your jobs run.

# Use the same minor version of Python as the clients do.
ARG PYTHON=3.11

FROM python:${PYTHON}-slim AS build
COPY pyproject.toml README.md constraints.txt /source/
COPY restart_dask /source/restart_dask
RUN python -m venv /opt/restart-dask \
 && /opt/restart-dask/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:${PYTHON}-slim
# Any user may write to the state folder, so that Compose can run as the certificates' owner.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -r /var/lib/apt/lists \
 && useradd --uid 10001 --home-dir /var/lib/restart-dask restart-dask \
 && install --directory --mode 1777 /var/lib/restart-dask
COPY --from=build /opt/restart-dask /opt/restart-dask
COPY cluster/dask.yaml /etc/restart-dask/dask.yaml
COPY deploy/keep-worker.sh /usr/local/bin/keep-worker.sh

ENV PATH=/opt/restart-dask/bin:$PATH
ENV HOME=/var/lib/restart-dask
ENV DASK_CONFIG=/etc/restart-dask/dask.yaml
ENV RESTART_DASK_SPOOL=/var/lib/restart-dask/spool
USER 10001
WORKDIR /var/lib/restart-dask

# tini adopts the jobs' supervisors when their worker dies.
ENTRYPOINT ["tini", "--"]
CMD ["restart-dask", "--help"]
