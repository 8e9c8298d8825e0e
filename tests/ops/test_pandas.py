import operator

import numpy as np
import pytest

import tinygrad_nn as tn

pd = pytest.importorskip("pandas")
VALUES = np.array([[1.0, 2.0], [3.0, 5.0]])


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod"])
@pytest.mark.parametrize("table", [pd.DataFrame(VALUES, columns=["a", "b"]), pd.Series([2, 3], index=[7, 4])])
@pytest.mark.parametrize("order", [1, -1])
def test_a_table_on_either_side_counts_as_its_array(name, table, order):
    results = []
    for other in table, table.to_numpy():
        x = tn.Tensor(VALUES / 2, requires_grad=True)
        result = getattr(operator, name)(*[x, other][::order])
        assert type(result) is tn.Tensor
        result.sum().backward()
        results.append([result.numpy(), x.grad])
    np.testing.assert_equal(*results)


def test_a_matrix_product_works_from_the_left_and_names_its_repair_from_the_right():
    x, table = tn.Tensor(VALUES, requires_grad=True), pd.DataFrame(VALUES)
    (x @ table).sum().backward()
    np.testing.assert_equal(x.grad, [VALUES.sum(1)] * 2)
    with pytest.raises(TypeError, match=r"table.to_numpy\(\) @ t"):
        table @ x


def test_scan_and_vmap_go_by_position_and_not_by_label():
    series = pd.Series([1.0, 2.0], index=[1, 0])
    np.testing.assert_equal(tn.scan(lambda _, x: (None, x), None, series)[1], [1, 2])
    np.testing.assert_equal(tn.vmap(np.square)(series), [1, 4])
