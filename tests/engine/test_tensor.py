"""Making a Tensor, its attributes, and what interpreters and drawings are told of it."""

import gc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.capture import Recorder
from tinygrad_nn.engine import REGISTRY, Interpreter, Mode, interpreting, latest_pass
from tinygrad_nn.randomness import generator


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((np.ma.array([1.0], mask=[True]),), "mask"),
        (([1j],), "not complex128. Keep the real and imaginary parts apart"),
        (([1.0], False, complex), "not complex128. Keep the real"),
        ((["1"],), "not <U1. Convert the data first"),
        (([1.0], np.float32), "second argument is requires_grad"),
        ((2, 3), r"tn.zeros\(shape\)"),
    ],
)
def test_what_cannot_be_a_tensor_is_named(args, message):
    with pytest.raises(TypeError, match=message):
        tn.Tensor(*args)


def test_a_table_with_a_mask_method_is_no_masked_array():
    class Table(list):
        def mask(self): ...

    assert tn.Tensor(Table([1.0, 2.0])).shape == (2,)


def test_a_tensor_made_from_another_takes_the_dtype_asked_for():
    def narrowed(x):
        return tn.Tensor(x, dtype=np.float32) * 2

    x, compiled = tn.Tensor([1.0, 2.0]), tn.jit(narrowed)
    for result in narrowed(x), compiled(x):
        np.testing.assert_array_equal(result.numpy(), np.float32([2, 4]), strict=True)
    assert compiled.compilations == 1
    with pytest.raises(TypeError, match=r"^Tensor\(\) would take"):
        tn.Tensor(tn.Tensor(1.0, requires_grad=True))


@pytest.mark.parametrize("attribute", ["grad", "data"])
def test_a_value_of_the_wrong_shape_names_the_attribute(attribute):
    def assign(t):
        setattr(t, attribute, np.ones(3))

    for interpreter in None, Recorder():
        with (
            Mode(True, interpreter),
            pytest.raises(ValueError, match=rf"^\.{attribute} must have the tensor's"),
        ):
            assign(tn.Tensor([1.0, 2.0], requires_grad=True))


def test_a_slice_is_tracked_once_its_base_is():
    base = tn.Tensor(np.zeros(3))
    part = base[1:]
    assert not part.requires_grad
    base.requires_grad = True
    assert part.requires_grad


def test_a_slice_that_is_made_a_leaf_leaves_its_base():
    base = tn.Tensor([1.0, 2.0, 3.0])
    part = base[1:]
    part.requires_grad = True
    base[1] = 7
    part.data[0] += 1
    (part * part).sum().backward()
    assert (part.grad.tolist(), base.tolist()) == ([6, 6], [1, 7, 3])


def test_a_slice_follows_every_change_by_any_mix_of_routes():
    base = tn.Tensor(np.zeros(2))
    part = base[:1]
    for step, route in enumerate("ddildllitdtli", 1):
        if route == "d":
            base.data[0] = step
        elif route == "l":
            loan = base.data
            assert part.item() == step - 1
            loan[0] = step
            assert part.item() == step
            del loan
        else:
            with tn.no_grad():
                base[0] = step
            base.requires_grad ^= route == "t"
        assert (part.item(), part.requires_grad) == (step, base.requires_grad)


def test_a_gradient_penalty_reaches_a_parameter_that_the_rules_keep():
    w = tn.Tensor(3.0, requires_grad=True)
    (tn.grad(lambda x: x * w)(1.0) ** 2).backward()
    assert w.grad == 6


def test_an_upstream_gradient_may_have_any_real_dtype():
    for upstream in np.array([1, 2]), np.float32([1, 2]), [1, 2], tn.Tensor([1, 2]):
        x = tn.Tensor([1.0, 1.0], requires_grad=True)
        (x * 0.5).backward(upstream)
        assert x.grad.tolist() == [0.5, 1]
    with pytest.raises(TypeError, match="real numbers"):
        (x * 2).backward(np.array([1j, 1]))


def test_create_graph_points_to_grad():
    with pytest.raises(TypeError, match=r"tn\.grad"):
        tn.Tensor(1.0, requires_grad=True).backward(create_graph=True)


def test_an_op_without_named_rules_says_how_to_write_it():
    with pytest.raises(TypeError, match=r"@tn\.op\(x="):
        tn.op(lambda g: g)


def test_an_ops_traits_are_off_unless_declared():
    op = tn.op(x=lambda g: g)(lambda x: x).op
    assert (op.symbol, op.domain) == (None, (-2, 2))
    assert len({op, *op.rules.values(), REGISTRY["exp"]}) == 3
    assert REGISTRY["exp"].function is tn.exp and REGISTRY["exp"].name == "exp"
    assert op not in REGISTRY.values()


def test_a_rule_that_writes_is_refused_at_second_order_too():
    def doubling(g):
        g *= 2
        return g

    twice = tn.op(x=doubling)(lambda x: 2 * x)
    with pytest.raises(ValueError, match="writes to one of its arguments"):
        tn.grad(lambda x: np.sum(twice(x) ** 2))(tn.Tensor(np.ones(2), requires_grad=True))


def test_one_no_grad_may_be_entered_twice_and_keeps_a_functions_name():
    w, off = tn.Tensor(1.0, requires_grad=True), tn.no_grad()
    with off:
        with off:
            pass
        assert not (w * 2).requires_grad
    assert (w * 2).requires_grad
    assert off(np.isscalar).__name__ == "isscalar"


def test_there_is_one_generator():
    assert generator() is generator()


def test_recorded_gradients_add_up_and_are_not_tracked():
    x = tn.Tensor([1.0, 2.0], requires_grad=True)
    with interpreting(Recorder()):
        x.grad = tn.Tensor([10.0, 20.0])
        (x * x).sum().backward()
        assert (x.grad.tolist(), x.grad.requires_grad) == ([12, 24], False)


def test_a_compiled_call_takes_each_new_value_for_grad_and_data():
    x = tn.Tensor([1.0, 2.0], requires_grad=True)

    @tn.jit
    def assign(value):
        x.grad = value * 2
        x.data = value + x.data

    for value in 1.0, 5.0:
        assign(np.full(2, value))
    assert (x.grad.tolist(), x.data.tolist(), assign.compilations) == ([10, 10], [7, 8], 1)


def test_an_observer_is_told_which_way_grad_is_used():
    class Listener(Interpreter):
        def use_grad(self, tensor, replacing):
            heard.append(replacing)

    heard, x = [], tn.Tensor(1.0, requires_grad=True)
    with interpreting(Listener()):
        x.grad = x.grad
    assert heard == [False, True]


@pytest.mark.parametrize(("size", "is_kept"), [(64, True), (65, False)])
def test_the_latest_pass_keeps_names_and_only_small_values(size, is_kept):
    x, data = tn.Tensor(np.ones(size), requires_grad=True, name="x"), tn.Tensor(np.ones(size), name="data")
    x.data = 2
    first = weakref.ref(x._array)
    loss = (x * data).sum()
    loss.backward()
    _, (product, (leaf, constant), gradient), _ = latest_pass()
    assert (product.name, leaf.name, constant.name) == (None, "x", "data")
    assert (gradient is not None) is isinstance(product.value, np.ndarray) is is_kept
    assert isinstance(leaf.value, np.ndarray) is is_kept
    x._array = np.zeros(size)
    gc.collect()
    assert (first() is not None) is is_kept
    assert not is_kept or leaf.value[0] == 2


def test_a_result_has_no_name_and_keeps_no_gradient_unless_asked():
    x = tn.Tensor([1.0, 2.0], requires_grad=True)
    y = x * 2
    y += 1
    y.sum().backward()
    assert (y.name, y.grad) == (None, None)


def test_a_slice_follows_its_base_in_and_out_of_tracking():
    base = tn.Tensor(np.zeros(2))
    part = base[:1]
    for base.requires_grad in True, False, True:
        assert part.requires_grad == base.requires_grad


def test_a_recorded_op_is_placed_at_the_users_line():
    with interpreting(recorder := Recorder()):
        tn.Tensor(1.0) * 2
    assert recorder.program.steps[0].line.file == __file__
