"""Complete a Latin square by randomised backtracking: `latin.py ORDER HOLES PUZZLE`.

The puzzle is fixed by its number, and the search is not. Most searches end at once, but one that
guesses wrongly near the top explores a huge subtree with no solution in it. That is the heavy tail
that restarts cut off. So that nights without a policy end at all, a search starts afresh by itself
after about a second's worth of steps.
"""

import random
import sys

MOST_STEPS = 50_000


def puzzle(order: int, holes: int, number: int) -> dict[tuple[int, int], int]:
    """The cells that are left of a shuffled square, so that there is a solution."""
    chance = random.Random(number)
    rows, columns = (chance.sample(range(order), order) for _ in range(2))
    cells = [(row, column) for row in range(order) for column in range(order)]
    kept = chance.sample(cells, len(cells) - holes)
    return {(row, column): (rows[row] + columns[column]) % order for row, column in kept}


def complete(order: int, square: dict[tuple[int, int], int]) -> bool:
    """Fill the square in, always at a cell with the fewest symbols left; or give up."""
    in_row, in_column = [0] * order, [0] * order
    for (row, column), symbol in square.items():
        in_row[row] |= 1 << symbol
        in_column[column] |= 1 << symbol

    steps = iter(range(MOST_STEPS))

    def fill(holes: list[tuple[int, int]]) -> bool:
        if not holes:
            return True
        if next(steps, None) is None:
            return False
        hole = max(holes, key=lambda cell: (in_row[cell[0]] | in_column[cell[1]]).bit_count())
        row, column = hole
        used = in_row[row] | in_column[column]
        symbols = [symbol for symbol in range(order) if not used >> symbol & 1]
        random.shuffle(symbols)
        for symbol in symbols:
            square[hole] = symbol
            in_row[row] ^= 1 << symbol
            in_column[column] ^= 1 << symbol
            if fill([other for other in holes if other != hole]):
                return True
            in_row[row] ^= 1 << symbol
            in_column[column] ^= 1 << symbol
        return False

    holes = [(r, c) for r in range(order) for c in range(order) if (r, c) not in square]
    return fill(random.sample(holes, len(holes)))


def solve(order: int, given: dict[tuple[int, int], int]) -> dict[tuple[int, int], int]:
    while not complete(order, square := dict(given)):
        pass
    return square


if __name__ == "__main__":
    order, holes, number = map(int, sys.argv[1:])
    solution = solve(order, puzzle(order, holes, number))
    for row in range(order):
        print(*(f"{solution[row, column]:2}" for column in range(order)))
