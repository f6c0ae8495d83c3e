"""Which layer an op's name belongs to."""

import pytest

from tfmetrics.reader.profiler._scopes import owner_of


@pytest.mark.parametrize(
    ("gradient", "layer"),
    [
        ("gradient_tape/product/matmul/MatMul", "product"),
        ("gradient_tape/outer/inner/matmul/MatMul", "outer/inner"),
        ("gradients/product/MatMul_grad/MatMul", "product"),
        ("gradient_tape/matmul/MatMul", "no layer"),
    ],
)
def test_a_gradient_has_its_layer_even_if_the_forward_ops_were_pruned(gradient, layer):
    assert owner_of(gradient, forward={layer}).name == layer
    assert owner_of(gradient, forward=set()).name == layer
