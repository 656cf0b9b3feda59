# Dask's settings for the scheduler and the workers of a cluster of several machines.
# Install it as /etc/restart-dask/dask.yaml and name it in DASK_CONFIG.
distributed:
  comm:
    # Whoever can connect can run any code, so both ends must show a certificate of this cluster.
    require-encryption: true
    default-scheme: tls
    tls:
      min-version: 1.3
      ca-file: /etc/restart-dask/tls/ca.pem
      scheduler: {cert: /etc/restart-dask/tls/scheduler.pem}
      worker: {cert: /etc/restart-dask/tls/worker.pem}
      # A task that forks is a client.
      client: {cert: /etc/restart-dask/tls/worker.pem}
  scheduler:
    work-stealing-interval: 100ms
    # Serve only those pages of the dashboard that cost little and change nothing.
    preload: [restart_dask.parallel.dashboard]
    # The dashboard has no login. These routes leave out its logs, error texts and proxy.
    http:
      routes: [distributed.http.health, distributed.http.statics]
    dashboard:
      bokeh-application:
        allow_websocket_origin: ["127.0.0.1:8787", "localhost:8787"]
  worker:
    http:
      routes: [distributed.http.health]
    profile: {enabled: false}
