# A scheduler and a worker under mutual TLS:
#
#   export RESTART_DASK_TLS=$PWD/tls RESTART_DASK_USER=$(id -u):$(id -g)
#   restart-dask certificates $RESTART_DASK_TLS
#   docker compose --file deploy/compose.yaml up --build --detach
name: restart-dask

x-common: &common
  image: restart-dask
  pull_policy: never
  user: ${RESTART_DASK_USER:?set it to the uid:gid that owns the certificates}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  scheduler:
    <<: *common
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: >-
      dask scheduler --host 0.0.0.0 --port 8786 --dashboard-address 127.0.0.1:8787
    # Leave out the address to let other machines connect. The dashboard is not published.
    ports: ["127.0.0.1:8786:8786"]
    secrets:
      - {source: ca, target: /etc/restart-dask/tls/ca.pem}
      - {source: scheduler, target: /etc/restart-dask/tls/scheduler.pem}

  # For another worker, copy this service and give it a volume of its own.
  worker:
    <<: *common
    command: >-
      keep-worker.sh tls://scheduler:8786 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    environment:
      RESTART_DASK_HOSTS: ${RESTART_DASK_HOSTS:-}
    secrets:
      - {source: ca, target: /etc/restart-dask/tls/ca.pem}
      - {source: worker, target: /etc/restart-dask/tls/worker.pem}
    volumes: ["state:/var/lib/restart-dask"]

secrets:
  ca: {file: "${RESTART_DASK_TLS:?set it to the folder of the certificates}/ca.pem"}
  scheduler: {file: "${RESTART_DASK_TLS}/scheduler.pem"}
  worker: {file: "${RESTART_DASK_TLS}/worker.pem"}

volumes:
  state:
