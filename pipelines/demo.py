"""A tour on the synthetic bank batch, on a local Dask cluster. `make demo` runs it."""

import sys
import time
from pathlib import Path

import restart_dask as rd
from restart_dask.examples.past_nights import past_nights
from restart_dask.parallel import local_cluster
from restart_dask.views import terminal

BANK = Path(__file__).with_name("bank.yaml")
PRICES = Path(__file__).with_name("prices.yaml")
PAPER_LOGNORMAL = "lognorm:s=0.97,scale=0.0993"


def ask(question, verb, *arguments, **options):
    console = terminal.console()
    console.rule(terminal.line(question), align="left")
    began = time.perf_counter()
    answer = verb(*arguments, **options)
    took = time.perf_counter() - began
    terminal.show(answer)
    console.print(terminal.line(f"\nAnswered in {took:.2f} s.\n", "dim"))


def main():
    with local_cluster(2) as client:
        print(f"The bank is synthetic. Dask's dashboard: {client.dashboard_link}\n")
        question = "Which fewest jobs, cut by 50%, end the batch an hour earlier?"
        for label, method in {"Exact": "auto", "The paper's": "apriori"}.items():
            options = {"shorten": "1h", "cut": "50%", "method": method, "client": client}
            ask(f"{label}: {question}", rd.if_what, BANK, **options)
        ask(
            "What is the cheapest way to meet each SLA on 99% of nights?",
            rd.if_what,
            [BANK, PRICES],
            history=past_nights(rd.load(BANK)),
            meet_slas=True,
            confidence="99%",
            client=client,
        )
        ask(
            "When should a download with lognormal times be restarted?",
            rd.restarts,
            dist=PAPER_LOGNORMAL,
            moment=2,
            client=client,
        )
        if sys.stdin.isatty():
            input(f"The dashboard stays at {client.dashboard_link} until you press Enter.")


if __name__ == "__main__":
    main()
