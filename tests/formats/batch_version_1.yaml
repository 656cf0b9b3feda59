# Every key of format version 1. Later releases must read this file unchanged.
version: 1
name: every-key
timezone: Europe/London
opens: "20:00"
days: "* * mon-fri"
calendars:
  month_end: {business_day: -1, holidays: [GB, "2027-12-31"]}
  quarterly: {cron: "1-7 1,4,7,10 *", only: "* * mon", dates: ["2027-02-01"], exclude: [{dates: ["2027-04-05"]}]}
hosts:
  db: {slots: 2, cpus: 8, levers: [{slots: 4, cost: 900}, {cpus: 16, cost: 700}, {order: critical, cost: 0}]}
  grid: {order: critical}
processes:
  risk: {sla: {end_by: "05:30"}, priority: 1}
prices:
  - {jobs: "re*", process: risk, host: grid, levers: [{cut: 0.25, cost: 100}]}
jobs:
  extract: {runtime: 45m, start: "21:00", levers: [{start_earlier: 30m, cost: 50}]}
  rates: {runtime: "01:10:00", external: true}
  spare_rates: {runtime: 7200, external: true}
  close: {after: extract, runtime: 1h, days: month_end}
  price:
    after: [close, extract, {any: [rates, {all: [spare_rates, extract]}]}]
    runtime: {dist: lognorm, s: 0.3, scale: 50m}
    set_runtime: 40m
    workload: 1.2
    cpus: 4
    scale: 0.9
    process: risk
    host: db
    priority: 2
    sla: {start_by: "+4h", end_by: "02:00", max_run: 2h, min_run: 1m}
    command: ./price.sh
    restartable: true
    restart_after: [70m, 80m]
    retries: 1
    levers:
      - {cut: 50%, cost: 400}
      - {runtime: 20m, cost: 500}
      - {cpus: 8, cost: 300}
      - {restarts: 3, cost: 0}
      - {drop: extract, cost: 10}
  report: {after: price, runtime: 5m, process: risk, host: grid, restartable: true, restart_after: auto}
