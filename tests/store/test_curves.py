from contextlib import closing

import pytest

from llama_watchdog.model.observation import Frame
from llama_watchdog.store.curves import Grid, load_curves
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History
from llama_watchdog.store.retention import keep_bounded

T = 900 * 2_000_000


@pytest.fixture
def database(tmp_path):
    """Two runs of half an hour at 100 W and 200 W, an hour apart. The second loses its sensor for its last half."""
    with closing(Database(tmp_path)) as database:
        for began, power, known_for in ((T, 100, 1800), (T + 5400, 200, 900)):
            history = History(database)
            for second in range(0, 1800, 10):
                card = {"gpu.name": "x"} | ({"gpu.power": power} if second < known_for else {})
                history.add(Frame(began + second, 10 if second else 0, {"gpu:a": card}))
            history.save()
        yield database


def means(database, grid):
    with database.transaction() as connection:
        (curve,) = load_curves(connection, ["gpu.power"], grid)
    return curve.means()


@pytest.mark.parametrize("tidied_at", [0, T + 1900, T + 9000, T + 2 * 86400 + 3600, T + 9 * 86400])
@pytest.mark.parametrize("steps", [1, 3])
def test_samples_and_roll_ups_give_one_curve_with_its_gaps(database, tidied_at, steps):
    keep_bounded(database, tidied_at, 2**40)
    expected = [100, 100, None, None, None, None, 200, None]
    assert means(database, Grid(T, 900 / steps, 8 * steps)) == [value for value in expected for _ in range(steps)]


def test_a_value_from_before_the_grid_stands(database):
    assert means(database, Grid(T + 600, 60, 2)) == [100, 100]


@pytest.mark.parametrize("span", [0, 60, 900, 7200, 86400, 90 * 86400])
def test_a_grid_covers_its_span_in_no_more_steps_than_asked(span):
    for until in range(T, T + 2000, 97):
        grid = Grid.over(until - span, until, 65)
        assert (grid.start <= until - span, until < grid.end, grid.count <= 65) == (True, True, True)
