"""Reductions that follow from the earliest and latest time of each event, in linear time."""

from dataclasses import replace

import numpy as np

from restart_dask.ifwhat.exact.network import NO_SOLUTION, PRIVATE, Modes, Network, Solution
from restart_dask.model.graph import Flags

MOST_ROUNDS = 8


def tightened(network: Network) -> tuple[Network, Solution]:
    """A smaller network with the same optimum, and what had to be bought on the way.

    That is `NO_SOLUTION` where even the fastest modes are late.
    """
    if network.soonest[-1] > 0:
        return network, NO_SOLUTION
    settled = []
    for _ in range(MOST_ROUNDS):
        before = len(network.modes.arc)
        network, bought = _without_idle_arcs(network)
        settled.append(bought)
        if not len(network):
            break
        network = replace(network, modes=_useful_modes(network))
        if len(network.modes.arc) == before:
            break
    return network, Solution.together(settled)


def _can_decide(network: Network) -> Flags:
    """The arcs that lie on a late path which no other path always outlasts."""
    tail, head = network.arcs.tail, network.arcs.head
    arrives = network.latest[tail] + network.slowest
    to_go = network.slowest + network.most_to_go[head]
    outlasted = (arrives < network.soonest[head]) | (to_go < network.least_to_go[tail])
    return (arrives + network.most_to_go[head] > 0) & (network.into_first | ~outlasted)


def _without_idle_arcs(network: Network) -> tuple[Network, Solution]:
    """Also cut the network at each event whose past, or whose future, no choice can change."""
    tail, head, takes_first = network.arcs
    fixed_past = network.soonest == network.latest
    fixed_future = (network.least_to_go == network.most_to_go) & ~takes_first
    fixed_past[-1] = fixed_future[0] = False
    # An event that takes its first arc would come later for losing one.
    fixed_future[tail[network.into_first]] = False
    kept = _can_decide(network) & ~fixed_past[head] & ~fixed_future[tail]
    shift = np.where(fixed_past[tail], network.latest[tail], 0.0)
    shift += np.where(fixed_future[head], network.most_to_go[head], 0.0)
    arcs = network.arcs._replace(
        tail=np.where(fixed_past[tail], 0, tail),
        head=np.where(fixed_future[head], network.sink, head),
    )
    modes = network.modes.at(kept[network.modes.arc])
    modes = modes._replace(length=modes.length + shift[modes.arc])
    bought = Solution.of(network.modes.at(network.first[:-1][~kept]))
    return Network.of(arcs, modes, network.shared_cost), bought


def _useful_modes(network: Network) -> Modes:
    """Drop modes that are too slow for any plan, and count no saving beyond what can be used."""
    tail, head, modes = network.arcs.tail, network.arcs.head, network.modes
    allowed = -(network.soonest[tail] + network.least_to_go[head])
    allowed[network.into_first | network.tied] = np.inf
    unnoticed = np.where(network.into_first, -np.inf, network.soonest[head])
    with np.errstate(invalid="ignore"):  # An arc that nothing leads to goes in the next round.
        enough = np.maximum(unnoticed, -network.most_to_go[head]) - network.latest[tail]
    length = np.fmax(modes.length, np.minimum(enough, network.slowest)[modes.arc])
    modes = modes._replace(length=length).at(modes.length <= allowed[modes.arc])
    no_faster = np.zeros(len(modes.arc), np.bool_)
    no_faster[1:] = (modes.arc[1:] == modes.arc[:-1]) & (modes.length[1:] == modes.length[:-1])
    return modes.at(~no_faster | network.tied[modes.arc])


def efficient(modes: Modes) -> Modes:
    """The modes that no other beats on both length and cost, in the order of a `Network`."""
    modes = modes.at(np.lexsort((modes.cost, modes.length, modes.shared, modes.arc)))
    new_list = np.ones(len(modes.arc), np.bool_)
    new_list[1:] = (np.diff(modes.arc) != 0) | (np.diff(modes.shared) != 0)
    # Ranks fall from list to list, so that one running minimum serves them all.
    rank = np.unique(modes.cost, return_inverse=True)[1] - np.cumsum(new_list) * len(new_list)
    cheaper = new_list.copy()
    cheaper[1:] |= rank[1:] < np.minimum.accumulate(rank)[:-1]
    modes = modes.at(cheaper)
    slowest = np.full(modes.arc.max(initial=0) + 1, -np.inf)
    private = modes.shared == PRIVATE
    np.maximum.at(slowest, modes.arc[private], modes.length[private])
    modes = modes.at(private | (modes.length < slowest[modes.arc]))
    return modes.at(np.lexsort((-modes.length, modes.arc)))
