# Four real searches with heavy-tailed run times, two at a time. The puzzles were picked for
# their tails. No run time and no limit is written: `auto` learns the limits from the journal.
#
#   restart-dask run pipelines/searches/batch.yaml --directory pipelines/searches
#   python pipelines/searches/learn.py      # many nights in a row
version: 1
name: searches
hosts:
  cores: {slots: 2}
jobs:
  order_14:
    command: python3 -S latin.py 14 120 2
    host: cores
    restartable: true
    restart_after: auto
  order_15:
    command: python3 -S latin.py 15 140 1
    host: cores
    restartable: true
    restart_after: auto
  order_16:
    command: python3 -S latin.py 16 160 3
    host: cores
    restartable: true
    restart_after: auto
  order_18:
    command: python3 -S latin.py 18 210 1
    host: cores
    restartable: true
    restart_after: auto
  report:
    command: echo "All four squares are complete."
    after: [order_14, order_15, order_16, order_18]
