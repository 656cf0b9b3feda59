# Made-up prices for bank.yaml.
version: 1
prices:
- {levers: [{restarts: 3, cost: 0.0}]}
- {process: feeds, levers: [{cut: 0.2, cost: 9000.0}, {cut: 0.5, cost: 27000.0}]}
- {process: reference, levers: [{cut: 0.2, cost: 6000.0}, {cut: 0.5, cost: 18000.0}]}
- {process: trades, levers: [{cut: 0.2, cost: 9000.0}, {cut: 0.5, cost: 27000.0}]}
- {process: payments, levers: [{cut: 0.2, cost: 6000.0}, {cut: 0.5, cost: 18000.0}]}
- {process: positions, levers: [{cut: 0.2, cost: 3000.0}, {cut: 0.5, cost: 9000.0}]}
- {process: pricing, levers: [{cut: 0.2, cost: 5000.0}, {cut: 0.5, cost: 15000.0}]}
- {process: ledger, levers: [{cut: 0.2, cost: 7000.0}, {cut: 0.5, cost: 21000.0}]}
- {process: risk, levers: [{cut: 0.2, cost: 6000.0}, {cut: 0.5, cost: 18000.0}]}
- {process: compliance, levers: [{cut: 0.2, cost: 6000.0}, {cut: 0.5, cost: 18000.0}]}
- {process: statements, levers: [{cut: 0.2, cost: 9000.0}, {cut: 0.5, cost: 27000.0}]}
- {process: reporting, levers: [{cut: 0.2, cost: 9000.0}, {cut: 0.5, cost: 27000.0}]}
- {jobs: '*extract_*', levers: [{start_earlier: 30m, cost: 8000.0}]}
- {host: grid, levers: [{cpus: 16.0, cost: 15000.0}]}
