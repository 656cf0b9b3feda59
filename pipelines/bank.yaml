# A synthetic bank: `restart-dask example` writes it, with a year of history.
version: 1
name: synthetic-bank
timezone: America/New_York
opens: '18:00'
hosts:
  gateway: {cpus: 8.0}
  database: {cpus: 8.0}
  mainframe: {cpus: 8.0}
  grid: {cpus: 8.0}
processes:
  payments: {sla: {end_by: '22:30'}, priority: 1}
  ledger: {sla: {end_by: '03:45'}, priority: 1}
  risk: {sla: {end_by: '05:15'}, priority: 1}
  compliance: {sla: {end_by: '00:30'}, priority: 2}
  statements: {sla: {end_by: '06:00'}, priority: 3}
  reporting: {sla: {end_by: '07:00'}, priority: 2}
jobs:
  close_branches: {runtime: 44m, start: '18:00', process: feeds, host: gateway}
  extract_accounts: {runtime: 42m, start: '18:30', process: feeds, host: gateway}
  extract_cards: {runtime: 39m, start: '19:00', process: feeds, host: gateway}
  extract_orders: {runtime: 53m, start: '19:00', process: feeds, host: gateway}
  await_fx_rates: {runtime: 38m, external: true, process: feeds, host: gateway}
  await_market_data: {runtime: 50m, external: true, process: feeds, host: gateway}
  await_clearing_file: {runtime: 1h11m, external: true, process: feeds, host: gateway}
  reference_load_retail: {after: [await_clearing_file], runtime: 2m, process: reference, host: database}
  reference_load_cards: {after: [await_clearing_file], runtime: 2m, process: reference, host: database}
  reference_load_bonds: {after: [await_fx_rates, extract_cards], runtime: 7m, process: reference, host: database}
  reference_check_retail: {after: [await_fx_rates], runtime: 2m, process: reference, host: database, restartable: true, retries: 1}
  reference_check_loans: {after: [reference_load_bonds], runtime: 6m, process: reference, host: database, restartable: true, retries: 1}
  reference_check_swaps: {after: [reference_load_cards, reference_load_retail], runtime: 5m, process: reference, host: database, restartable: true, retries: 1}
  reference_match_cards: {after: [reference_load_bonds], runtime: 7m, process: reference, host: database}
  reference_match_bonds: {after: [reference_check_retail], runtime: 5m, process: reference, host: database}
  reference_enrich_retail: {after: [reference_check_retail, reference_load_cards], runtime: 4m, process: reference, host: database}
  reference_enrich_loans: {after: [reference_load_cards], runtime: 2m, process: reference, host: database}
  reference_enrich_swaps: {after: [reference_enrich_retail], runtime: 6m, process: reference, host: database}
  reference_compute_cards: {after: [reference_check_swaps, reference_match_cards], runtime: 53m, process: reference, host: database}
  reference_compute_bonds: {after: [reference_load_bonds, reference_load_retail], runtime: 52m, process: reference, host: database}
  reference_total_retail: {after: [reference_compute_bonds, reference_enrich_swaps, reference_load_bonds], runtime: 7m, process: reference, host: database}
  reference_total_loans: {after: [reference_compute_bonds, reference_enrich_loans], runtime: 2m, process: reference, host: database}
  reference_total_swaps: {after: [reference_enrich_loans, reference_match_cards], runtime: 21m, process: reference, host: database}
  reference_publish_cards: {after: [reference_total_loans], runtime: 2m, process: reference, host: database}
  reference_publish_bonds: {after: [reference_compute_bonds, reference_total_loans], runtime: 2m, process: reference, host: database}
  trades_load_retail: {after: [extract_cards, reference_total_swaps], runtime: 6m, process: trades, host: database}
  trades_load_cards: {after: [await_clearing_file, close_branches], runtime: 3m, process: trades, host: database}
  trades_load_loans: {after: [await_fx_rates, extract_accounts, reference_publish_cards], runtime: 3m, process: trades, host: database}
  trades_load_bonds: {after: [await_market_data, reference_compute_cards], runtime: 3m, process: trades, host: database}
  trades_load_swaps: {after: [trades_load_loans, trades_load_retail], runtime: 10m, process: trades, host: database}
  trades_check_retail: {after: [trades_load_loans], runtime: 7m, process: trades, host: database, restartable: true, retries: 1}
  trades_check_loans: {after: [trades_load_bonds], runtime: 9m, process: trades, host: database, restartable: true, retries: 1}
  trades_check_bonds: {after: [trades_check_retail, trades_load_retail], runtime: 4m, process: trades, host: database, restartable: true, retries: 1}
  trades_check_swaps: {after: [trades_load_bonds, trades_load_cards], runtime: 7m, process: trades, host: database, restartable: true, retries: 1}
  trades_match_retail: {after: [trades_check_bonds, trades_load_loans], runtime: 6m, process: trades, host: database}
  trades_match_cards: {after: [trades_check_swaps, trades_load_retail], runtime: 5m, process: trades, host: database}
  trades_match_loans: {after: [trades_check_retail, trades_load_cards, trades_load_loans], runtime: 12m, process: trades, host: database}
  trades_match_swaps: {after: [trades_match_cards, trades_match_loans], runtime: 14m, process: trades, host: database}
  trades_enrich_retail: {after: [trades_check_bonds, trades_load_bonds], runtime: 11m, process: trades, host: database}
  trades_enrich_cards: {after: [trades_check_loans], runtime: 4m, process: trades, host: database}
  trades_enrich_loans: {after: [trades_check_retail, trades_enrich_retail, trades_load_bonds], runtime: 2m, process: trades, host: database}
  trades_enrich_bonds: {after: [trades_check_retail, trades_match_cards], runtime: 12m, process: trades, host: database}
  trades_enrich_swaps: {after: [trades_check_swaps], runtime: 2m, process: trades, host: database}
  trades_compute_cards: {after: [trades_check_swaps, trades_enrich_loans], runtime: 22m, process: trades, host: database}
  trades_compute_loans: {after: [trades_check_swaps, trades_enrich_loans], runtime: 25m, process: trades, host: database}
  trades_compute_bonds: {after: [trades_enrich_loans], runtime: 43m, process: trades, host: database}
  trades_compute_swaps: {after: [trades_compute_bonds, trades_enrich_cards, trades_enrich_loans, trades_match_loans], runtime: 12m, process: trades, host: database}
  trades_total_retail: {after: [trades_enrich_bonds], runtime: 1m, process: trades, host: database}
  trades_total_cards: {after: [trades_enrich_retail, trades_match_loans, trades_total_retail], runtime: 6m, process: trades, host: database}
  trades_total_bonds: {after: [trades_total_cards], runtime: 5m, process: trades, host: database}
  trades_total_swaps: {after: [trades_enrich_loans, trades_total_bonds], runtime: 2m, process: trades, host: database}
  trades_publish_retail: {after: [trades_total_swaps], runtime: 6m, process: trades, host: database}
  trades_publish_cards: {after: [trades_compute_bonds, trades_enrich_bonds, trades_total_bonds], runtime: 8m, process: trades, host: database}
  trades_publish_loans: {after: [trades_compute_swaps, trades_enrich_bonds], runtime: 1m, process: trades, host: database}
  trades_publish_bonds: {after: [trades_compute_swaps, trades_total_retail], runtime: 13m, process: trades, host: database}
  payments_load_retail: {after: [await_market_data], runtime: 3m, process: payments, host: mainframe}
  payments_load_cards: {after: [await_fx_rates], runtime: 26m, process: payments, host: mainframe}
  payments_load_loans: {after: [close_branches], runtime: 6m, process: payments, host: mainframe}
  payments_load_bonds: {after: [extract_orders], runtime: 3m, process: payments, host: mainframe}
  payments_check_retail: {after: [payments_load_cards], runtime: 7m, process: payments, host: mainframe, restartable: true, retries: 1}
  payments_check_cards: {after: [payments_check_retail, payments_load_loans], runtime: 1m, process: payments, host: mainframe, restartable: true, retries: 1}
  payments_check_loans: {after: [payments_check_retail], runtime: 3m, process: payments, host: mainframe, restartable: true, retries: 1}
  payments_check_bonds: {after: [payments_load_bonds, payments_load_loans, payments_load_retail], runtime: 6m, process: payments, host: mainframe, restartable: true, retries: 1}
  payments_match_retail: {after: [payments_check_retail, payments_load_cards], runtime: 1m, process: payments, host: mainframe}
  payments_match_cards: {after: [payments_load_loans], runtime: 4m, process: payments, host: mainframe}
  payments_match_loans: {after: [payments_check_loans], runtime: 4m, process: payments, host: mainframe}
  payments_match_bonds: {after: [payments_check_cards], runtime: 1m, process: payments, host: mainframe}
  payments_enrich_retail: {after: [payments_match_retail], runtime: 6m, process: payments, host: mainframe}
  payments_enrich_cards: {after: [payments_check_cards, payments_enrich_retail, payments_match_bonds], runtime: 3m, process: payments, host: mainframe}
  payments_enrich_loans: {after: [payments_check_retail, payments_enrich_retail, payments_load_loans, payments_match_loans], runtime: 2m, process: payments, host: mainframe}
  payments_enrich_bonds: {after: [payments_enrich_cards], runtime: 2m, process: payments, host: mainframe}
  payments_compute_retail: {after: [payments_enrich_cards, payments_enrich_loans], runtime: 41m, process: payments, host: mainframe}
  payments_compute_cards: {after: [payments_check_cards, payments_compute_retail, payments_enrich_retail, payments_match_retail], runtime: 11m, process: payments, host: mainframe}
  payments_compute_loans: {after: [payments_compute_cards], runtime: 37m, process: payments, host: mainframe}
  payments_compute_bonds: {after: [payments_compute_loans, payments_compute_retail, payments_match_bonds], runtime: 19m, process: payments, host: mainframe}
  payments_total_retail: {after: [payments_compute_bonds, payments_enrich_retail], runtime: 6m, process: payments, host: mainframe}
  payments_total_cards: {after: [payments_compute_bonds], runtime: 10m, process: payments, host: mainframe}
  payments_total_loans: {after: [payments_compute_retail, payments_total_cards], runtime: 1m, process: payments, host: mainframe}
  payments_total_bonds: {after: [payments_compute_bonds, payments_enrich_cards], runtime: 4m, process: payments, host: mainframe}
  payments_publish_retail: {after: [payments_enrich_bonds, payments_total_loans], runtime: 1m, process: payments, host: mainframe}
  payments_publish_cards: {after: [payments_enrich_cards, payments_total_retail], runtime: 3m, process: payments, host: mainframe}
  payments_publish_loans: {after: [payments_total_retail], runtime: 6m, process: payments, host: mainframe}
  payments_publish_bonds: {after: [payments_compute_loans], runtime: 7m, process: payments, host: mainframe}
  positions_load_retail: {after: [trades_publish_bonds, trades_publish_loans], runtime: 7m, process: positions, host: database}
  positions_load_cards: {after: [trades_publish_loans, trades_publish_retail], runtime: 2m, process: positions, host: database}
  positions_load_loans: {after: [trades_total_bonds], runtime: 2m, process: positions, host: database}
  positions_load_swaps: {after: [trades_total_bonds, trades_total_cards], runtime: 9m, process: positions, host: database}
  positions_check_retail: {after: [positions_load_cards], runtime: 3m, process: positions, host: database, restartable: true, retries: 1}
  positions_check_loans: {after: [positions_load_loans], runtime: 4m, process: positions, host: database, restartable: true, retries: 1}
  positions_check_bonds: {after: [positions_load_retail], runtime: 3m, process: positions, host: database, restartable: true, retries: 1}
  positions_match_retail: {after: [positions_load_retail], runtime: 12m, process: positions, host: database}
  positions_match_cards: {after: [positions_check_bonds], runtime: 2m, process: positions, host: database}
  positions_match_bonds: {after: [positions_match_cards], runtime: 28m, process: positions, host: database}
  positions_match_swaps: {after: [positions_check_bonds], runtime: 4m, process: positions, host: database}
  positions_enrich_cards: {after: [positions_check_bonds, positions_match_cards], runtime: 24m, process: positions, host: database}
  positions_enrich_loans: {after: [positions_check_loans, positions_match_swaps], runtime: 11m, process: positions, host: database}
  positions_enrich_bonds: {after: [positions_enrich_loans], runtime: 5m, process: positions, host: database}
  positions_compute_retail: {after: [positions_check_bonds], runtime: 23m, process: positions, host: database}
  positions_compute_cards: {after: [positions_enrich_bonds, positions_load_swaps], runtime: 20m, process: positions, host: database}
  positions_compute_bonds: {after: [positions_compute_cards, positions_compute_retail], runtime: 31m, process: positions, host: database}
  positions_compute_swaps: {after: [positions_check_loans, positions_compute_cards, positions_compute_retail, positions_match_bonds], runtime: 29m, process: positions, host: database}
  positions_total_cards: {after: [positions_match_swaps], runtime: 6m, process: positions, host: database}
  positions_total_loans: {after: [positions_compute_swaps], runtime: 6m, process: positions, host: database}
  positions_total_swaps: {after: [positions_enrich_cards, positions_match_cards, positions_total_loans], runtime: 3m, process: positions, host: database}
  positions_publish_retail: {after: [positions_compute_cards, positions_compute_retail, positions_total_swaps], runtime: 5m, process: positions, host: database}
  positions_publish_loans: {after: [positions_match_swaps, positions_publish_retail], runtime: 6m, process: positions, host: database}
  positions_publish_bonds: {after: [positions_total_swaps], runtime: 6m, process: positions, host: database}
  pricing_load_retail: {after: [positions_total_swaps, reference_total_swaps], runtime: 7m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_load_cards: {after: [positions_compute_swaps, reference_publish_bonds], runtime: 8m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_load_loans: {after: [positions_compute_swaps, reference_total_retail], runtime: 5m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_load_bonds: {after: [positions_publish_loans, reference_total_loans], runtime: 1m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_load_swaps: {after: [pricing_load_bonds], runtime: 2m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_check_retail: {after: [pricing_load_swaps], runtime: 14m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_check_loans: {after: [pricing_load_retail], runtime: 3m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_check_bonds: {after: [pricing_check_retail, pricing_load_swaps], runtime: 1m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_check_swaps: {after: [pricing_check_bonds, pricing_load_retail], runtime: 5m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_match_retail: {after: [pricing_load_swaps], runtime: 1m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_match_cards: {after: [pricing_check_bonds, pricing_check_retail, pricing_load_retail], runtime: 1m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_match_loans: {after: [pricing_load_swaps], runtime: 4m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_match_swaps: {after: [pricing_load_cards, pricing_load_loans, pricing_match_loans], runtime: 4m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_enrich_retail: {after: [pricing_check_bonds, pricing_check_retail, pricing_load_bonds], runtime: 2m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_enrich_cards: {after: [pricing_check_loans, pricing_match_cards, pricing_match_loans], runtime: 7m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_enrich_loans: {after: [pricing_check_loans, pricing_match_retail], runtime: 7m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_enrich_bonds: {after: [pricing_enrich_cards], runtime: 15m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_enrich_swaps: {after: [pricing_match_loans, pricing_match_swaps], runtime: 9m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_compute_cards: {after: [pricing_match_cards, pricing_match_swaps], runtime: 48m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_compute_loans: {after: [pricing_enrich_cards, pricing_match_retail], runtime: 23m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_compute_bonds: {after: [pricing_compute_cards, pricing_match_cards], runtime: 1h41m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_compute_swaps: {after: [pricing_match_swaps], runtime: 1h11m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_total_retail: {after: [pricing_enrich_swaps], runtime: 17m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_total_cards: {after: [pricing_compute_cards, pricing_compute_swaps], runtime: 21m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_total_bonds: {after: [pricing_enrich_swaps], runtime: 5m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_total_swaps: {after: [pricing_compute_loans, pricing_total_retail], runtime: 8m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_publish_retail: {after: [pricing_compute_cards, pricing_enrich_cards], runtime: 22m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_publish_cards: {after: [pricing_total_swaps], runtime: 4m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_publish_loans: {after: [pricing_publish_cards, pricing_publish_retail, pricing_total_swaps], runtime: 5m, process: pricing, host: grid, restartable: true, retries: 1}
  pricing_publish_bonds: {after: [pricing_publish_cards, pricing_publish_loans, pricing_total_bonds], runtime: 3m, process: pricing, host: grid, restartable: true, retries: 1}
  ledger_load_retail: {after: [payments_publish_cards, payments_publish_retail, payments_total_loans, positions_compute_swaps], runtime: 9m, process: ledger, host: mainframe}
  ledger_load_cards: {after: [positions_publish_bonds, positions_publish_retail], runtime: 1m, process: ledger, host: mainframe}
  ledger_load_loans: {after: [payments_total_cards], runtime: 3m, process: ledger, host: mainframe}
  ledger_load_bonds: {after: [positions_publish_bonds], runtime: 8m, process: ledger, host: mainframe}
  ledger_load_swaps: {after: [ledger_load_loans], runtime: 1m, process: ledger, host: mainframe}
  ledger_check_retail: {after: [ledger_load_bonds, ledger_load_retail], runtime: 6m, process: ledger, host: mainframe, restartable: true, retries: 1}
  ledger_check_cards: {after: [ledger_load_retail], runtime: 5m, process: ledger, host: mainframe, restartable: true, retries: 1}
  ledger_check_loans: {after: [ledger_check_cards], runtime: 2m, process: ledger, host: mainframe, restartable: true, retries: 1}
  ledger_check_bonds: {after: [ledger_load_cards, ledger_load_loans], runtime: 7m, process: ledger, host: mainframe, restartable: true, retries: 1}
  ledger_check_swaps: {after: [ledger_load_bonds], runtime: 7m, process: ledger, host: mainframe, restartable: true, retries: 1}
  ledger_match_retail: {after: [ledger_check_cards], runtime: 8m, process: ledger, host: mainframe}
  ledger_match_loans: {after: [ledger_check_cards, ledger_check_swaps], runtime: 3m, process: ledger, host: mainframe}
  ledger_match_bonds: {after: [ledger_check_bonds, ledger_check_cards, ledger_check_loans, ledger_load_cards], runtime: 2m, process: ledger, host: mainframe}
  ledger_match_swaps: {after: [ledger_load_loans], runtime: 3m, process: ledger, host: mainframe}
  ledger_enrich_retail: {after: [ledger_check_loans], runtime: 12m, process: ledger, host: mainframe}
  ledger_enrich_cards: {after: [ledger_check_loans, ledger_match_loans], runtime: 5m, process: ledger, host: mainframe}
  ledger_enrich_loans: {after: [ledger_check_loans, ledger_match_retail], runtime: 3m, process: ledger, host: mainframe}
  ledger_enrich_bonds: {after: [ledger_match_swaps], runtime: 5m, process: ledger, host: mainframe}
  ledger_enrich_swaps: {after: [ledger_enrich_retail, ledger_match_loans], runtime: 1m, process: ledger, host: mainframe}
  ledger_compute_retail: {after: [ledger_match_retail], runtime: 46m, process: ledger, host: mainframe}
  ledger_compute_cards: {after: [ledger_match_retail], runtime: 14m, process: ledger, host: mainframe}
  ledger_compute_loans: {after: [ledger_enrich_cards], runtime: 1h2m, process: ledger, host: mainframe}
  ledger_compute_swaps: {after: [ledger_compute_retail], runtime: 28m, process: ledger, host: mainframe}
  ledger_total_retail: {after: [ledger_compute_cards], runtime: 1m, process: ledger, host: mainframe}
  ledger_total_cards: {after: [ledger_enrich_cards], runtime: 2m, process: ledger, host: mainframe}
  ledger_total_loans: {after: [ledger_compute_swaps, ledger_enrich_cards, ledger_match_swaps, ledger_total_retail], runtime: 4m, process: ledger, host: mainframe}
  ledger_total_bonds: {after: [ledger_enrich_swaps, ledger_total_cards], runtime: 5m, process: ledger, host: mainframe}
  ledger_total_swaps: {after: [ledger_total_bonds], runtime: 9m, process: ledger, host: mainframe}
  ledger_publish_retail: {after: [ledger_compute_retail], runtime: 6m, process: ledger, host: mainframe}
  ledger_publish_cards: {after: [ledger_compute_swaps], runtime: 6m, process: ledger, host: mainframe}
  ledger_publish_loans: {after: [ledger_compute_cards, ledger_compute_swaps, ledger_total_cards, ledger_total_retail], runtime: 6m, process: ledger, host: mainframe}
  ledger_publish_bonds: {after: [ledger_compute_swaps, ledger_publish_cards], runtime: 11m, process: ledger, host: mainframe}
  risk_load_retail: {after: [pricing_publish_bonds, pricing_total_swaps], runtime: 7m, process: risk, host: grid, restartable: true, retries: 1}
  risk_load_cards: {after: [pricing_publish_cards], runtime: 5m, process: risk, host: grid, restartable: true, retries: 1}
  risk_load_loans: {after: [pricing_publish_cards, pricing_total_cards], runtime: 19m, process: risk, host: grid, restartable: true, retries: 1}
  risk_load_bonds: {after: [pricing_publish_cards], runtime: 5m, process: risk, host: grid, restartable: true, retries: 1}
  risk_load_swaps: {after: [risk_load_bonds], runtime: 1m, process: risk, host: grid, restartable: true, retries: 1}
  risk_check_retail: {after: [risk_load_cards, risk_load_retail, risk_load_swaps], runtime: 3m, process: risk, host: grid, restartable: true, retries: 1}
  risk_check_cards: {after: [risk_load_cards], runtime: 26m, process: risk, host: grid, restartable: true, retries: 1}
  risk_check_loans: {after: [risk_load_bonds, risk_load_cards], runtime: 11m, process: risk, host: grid, restartable: true, retries: 1}
  risk_check_bonds: {after: [risk_load_retail], runtime: 5m, process: risk, host: grid, restartable: true, retries: 1}
  risk_check_swaps: {after: [risk_check_bonds, risk_check_cards], runtime: 2m, process: risk, host: grid, restartable: true, retries: 1}
  risk_match_retail: {after: [risk_load_retail], runtime: 2m, process: risk, host: grid, restartable: true, retries: 1}
  risk_match_cards: {after: [risk_check_cards], runtime: 3m, process: risk, host: grid, restartable: true, retries: 1}
  risk_match_loans: {after: [risk_check_swaps, risk_load_bonds, risk_load_loans], runtime: 4m, process: risk, host: grid, restartable: true, retries: 1}
  risk_match_bonds: {after: [risk_load_bonds], runtime: 1m, process: risk, host: grid, restartable: true, retries: 1}
  risk_match_swaps: {after: [risk_load_loans], runtime: 9m, process: risk, host: grid, restartable: true, retries: 1}
  risk_enrich_retail: {after: [risk_check_retail], runtime: 5m, process: risk, host: grid, restartable: true, retries: 1}
  risk_enrich_cards: {after: [risk_load_swaps], runtime: 1m, process: risk, host: grid, restartable: true, retries: 1}
  risk_enrich_loans: {after: [risk_check_loans], runtime: 1m, process: risk, host: grid, restartable: true, retries: 1}
  risk_enrich_bonds: {after: [risk_check_cards, risk_enrich_retail, risk_match_cards], runtime: 5m, process: risk, host: grid, restartable: true, retries: 1}
  risk_enrich_swaps: {after: [risk_check_loans, risk_match_cards], runtime: 2m, process: risk, host: grid, restartable: true, retries: 1}
  risk_compute_retail: {after: [risk_enrich_loans], runtime: 1h45m, process: risk, host: grid, restartable: true, retries: 1}
  risk_compute_cards: {after: [risk_enrich_loans], runtime: 48m, process: risk, host: grid, restartable: true, retries: 1}
  risk_compute_loans: {after: [risk_enrich_retail, risk_match_bonds], runtime: 1h14m, process: risk, host: grid, restartable: true, retries: 1}
  risk_compute_bonds: {after: [risk_match_bonds], runtime: 41m, process: risk, host: grid, restartable: true, retries: 1}
  risk_compute_swaps: {after: [risk_enrich_cards], runtime: 40m, process: risk, host: grid, restartable: true, retries: 1}
  risk_total_retail: {after: [risk_compute_loans], runtime: 7m, process: risk, host: grid, restartable: true, retries: 1}
  risk_total_cards: {after: [risk_compute_loans, risk_enrich_cards], runtime: 5m, process: risk, host: grid, restartable: true, retries: 1}
  risk_total_loans: {after: [risk_compute_loans], runtime: 2m, process: risk, host: grid, restartable: true, retries: 1}
  risk_total_bonds: {after: [risk_enrich_bonds], runtime: 6m, process: risk, host: grid, restartable: true, retries: 1}
  risk_total_swaps: {after: [risk_total_loans], runtime: 4m, process: risk, host: grid, restartable: true, retries: 1}
  risk_publish_retail: {after: [risk_compute_loans, risk_total_swaps], runtime: 3m, process: risk, host: grid, restartable: true, retries: 1}
  risk_publish_cards: {after: [risk_compute_cards, risk_total_retail], runtime: 4m, process: risk, host: grid, restartable: true, retries: 1}
  risk_publish_loans: {after: [risk_compute_cards, risk_total_loans], runtime: 10m, process: risk, host: grid, restartable: true, retries: 1}
  risk_publish_bonds: {after: [risk_compute_swaps], runtime: 26m, process: risk, host: grid, restartable: true, retries: 1}
  compliance_load_retail: {after: [payments_publish_bonds, payments_publish_cards, payments_total_cards], runtime: 6m, process: compliance, host: database}
  compliance_load_cards: {after: [payments_publish_loans, payments_publish_retail], runtime: 6m, process: compliance, host: database}
  compliance_load_bonds: {after: [payments_publish_loans], runtime: 8m, process: compliance, host: database}
  compliance_load_swaps: {after: [payments_total_bonds, trades_publish_cards], runtime: 18m, process: compliance, host: database}
  compliance_check_cards: {after: [compliance_load_cards], runtime: 7m, process: compliance, host: database, restartable: true, retries: 1}
  compliance_check_loans: {after: [compliance_load_bonds], runtime: 3m, process: compliance, host: database, restartable: true, retries: 1}
  compliance_check_swaps: {after: [compliance_load_swaps], runtime: 16m, process: compliance, host: database, restartable: true, retries: 1}
  compliance_match_cards: {after: [compliance_check_swaps], runtime: 5m, process: compliance, host: database}
  compliance_match_loans: {after: [compliance_load_cards], runtime: 3m, process: compliance, host: database}
  compliance_match_swaps: {after: [compliance_load_retail], runtime: 2m, process: compliance, host: database}
  compliance_enrich_retail: {after: [compliance_load_retail], runtime: 2m, process: compliance, host: database}
  compliance_enrich_loans: {after: [compliance_load_bonds], runtime: 2m, process: compliance, host: database}
  compliance_enrich_swaps: {after: [compliance_enrich_retail], runtime: 2m, process: compliance, host: database}
  compliance_compute_retail: {after: [compliance_enrich_loans], runtime: 1h42m, process: compliance, host: database}
  compliance_compute_loans: {after: [compliance_match_swaps], runtime: 34m, process: compliance, host: database}
  compliance_compute_bonds: {after: [compliance_match_loans], runtime: 49m, process: compliance, host: database}
  compliance_total_retail: {after: [compliance_compute_bonds], runtime: 3m, process: compliance, host: database}
  compliance_total_loans: {after: [compliance_check_swaps], runtime: 8m, process: compliance, host: database}
  compliance_total_bonds: {after: [compliance_match_loans], runtime: 11m, process: compliance, host: database}
  compliance_publish_retail: {after: [compliance_compute_loans, compliance_enrich_swaps], runtime: 2m, process: compliance, host: database}
  compliance_publish_cards: {after: [compliance_total_retail], runtime: 3m, process: compliance, host: database}
  compliance_publish_bonds: {after: [compliance_enrich_loans], runtime: 10m, process: compliance, host: database}
  statements_load_retail: {after: [ledger_publish_retail], runtime: 9m, process: statements, host: mainframe}
  statements_load_cards: {after: [ledger_publish_bonds, ledger_publish_retail], runtime: 3m, process: statements, host: mainframe}
  statements_load_bonds: {after: [ledger_total_bonds], runtime: 8m, process: statements, host: mainframe}
  statements_check_retail: {after: [ledger_publish_loans, ledger_publish_retail], runtime: 10m, process: statements, host: mainframe, restartable: true, retries: 1}
  statements_check_loans: {after: [statements_load_bonds], runtime: 2m, process: statements, host: mainframe, restartable: true, retries: 1}
  statements_check_bonds: {after: [statements_load_retail], runtime: 4m, process: statements, host: mainframe, restartable: true, retries: 1}
  statements_match_retail: {after: [statements_load_bonds], runtime: 26m, process: statements, host: mainframe}
  statements_match_loans: {after: [statements_load_bonds], runtime: 10m, process: statements, host: mainframe}
  statements_match_swaps: {after: [statements_load_bonds, statements_match_retail], runtime: 9m, process: statements, host: mainframe}
  statements_enrich_retail: {after: [statements_check_loans, statements_check_retail, statements_match_retail], runtime: 2m, process: statements, host: mainframe}
  statements_enrich_loans: {after: [statements_load_cards], runtime: 7m, process: statements, host: mainframe}
  statements_enrich_swaps: {after: [statements_load_retail], runtime: 4m, process: statements, host: mainframe}
  statements_compute_cards: {after: [statements_check_retail, statements_match_retail], runtime: 1h40m, process: statements, host: mainframe}
  statements_compute_loans: {after: [statements_load_bonds], runtime: 57m, process: statements, host: mainframe}
  statements_compute_swaps: {after: [statements_check_loans, statements_enrich_loans], runtime: 1h, process: statements, host: mainframe}
  statements_total_cards: {after: [statements_check_retail, statements_match_swaps], runtime: 8m, process: statements, host: mainframe}
  statements_total_bonds: {after: [statements_compute_cards, statements_compute_swaps], runtime: 9m, process: statements, host: mainframe}
  statements_total_swaps: {after: [statements_compute_loans, statements_enrich_swaps], runtime: 14m, process: statements, host: mainframe}
  statements_publish_cards: {after: [statements_match_swaps], runtime: 17m, process: statements, host: mainframe}
  statements_publish_bonds: {after: [statements_compute_cards, statements_compute_loans], runtime: 8m, process: statements, host: mainframe}
  reporting_load_retail: {after: [risk_publish_loans, risk_total_swaps], runtime: 2m, process: reporting, host: database}
  reporting_load_cards: {after: [risk_total_loans, risk_total_swaps], runtime: 8m, process: reporting, host: database}
  reporting_load_loans: {after: [risk_publish_bonds, risk_publish_cards, risk_publish_retail], runtime: 6m, process: reporting, host: database}
  reporting_load_swaps: {after: [ledger_publish_retail, ledger_total_bonds, risk_total_bonds], runtime: 5m, process: reporting, host: database}
  reporting_check_retail: {after: [reporting_load_cards], runtime: 1m, process: reporting, host: database, restartable: true, retries: 1}
  reporting_check_loans: {after: [reporting_load_cards], runtime: 1m, process: reporting, host: database, restartable: true, retries: 1}
  reporting_check_bonds: {after: [reporting_check_loans, reporting_load_loans], runtime: 2m, process: reporting, host: database, restartable: true, retries: 1}
  reporting_check_swaps: {after: [reporting_load_cards, reporting_load_swaps], runtime: 11m, process: reporting, host: database, restartable: true, retries: 1}
  reporting_match_cards: {after: [reporting_load_cards], runtime: 6m, process: reporting, host: database}
  reporting_match_loans: {after: [reporting_load_cards, reporting_load_retail], runtime: 9m, process: reporting, host: database}
  reporting_match_swaps: {after: [reporting_check_loans, reporting_load_swaps], runtime: 6m, process: reporting, host: database}
  reporting_enrich_retail: {after: [reporting_check_loans, reporting_load_loans, reporting_match_swaps], runtime: 5m, process: reporting, host: database}
  reporting_enrich_cards: {after: [reporting_match_cards, reporting_match_swaps], runtime: 11m, process: reporting, host: database}
  reporting_enrich_bonds: {after: [reporting_check_swaps, reporting_enrich_cards], runtime: 4m, process: reporting, host: database}
  reporting_enrich_swaps: {after: [reporting_check_retail, reporting_check_swaps, reporting_enrich_bonds, reporting_match_loans], runtime: 4m, process: reporting, host: database}
  reporting_compute_cards: {after: [reporting_check_retail], runtime: 34m, process: reporting, host: database}
  reporting_compute_loans: {after: [reporting_compute_cards, reporting_enrich_cards], runtime: 11m, process: reporting, host: database}
  reporting_compute_bonds: {after: [reporting_enrich_cards, reporting_match_cards], runtime: 52m, process: reporting, host: database}
  reporting_total_retail: {after: [reporting_match_cards], runtime: 5m, process: reporting, host: database}
  reporting_total_cards: {after: [reporting_check_swaps, reporting_match_loans], runtime: 4m, process: reporting, host: database}
  reporting_total_bonds: {after: [reporting_enrich_bonds, reporting_enrich_cards, reporting_enrich_swaps, reporting_match_cards, reporting_total_retail], runtime: 5m, process: reporting, host: database}
  reporting_total_swaps: {after: [reporting_enrich_bonds], runtime: 2m, process: reporting, host: database}
  reporting_publish_retail: {after: [reporting_compute_cards, reporting_enrich_bonds, reporting_total_cards], runtime: 2m, process: reporting, host: database}
  reporting_publish_loans: {after: [reporting_compute_cards, reporting_total_cards], runtime: 6m, process: reporting, host: database}
  reporting_publish_bonds: {after: [reporting_compute_bonds, reporting_compute_cards], runtime: 4m, process: reporting, host: database}
