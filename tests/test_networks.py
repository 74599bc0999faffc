import pytest
import torch
from torch import nn

from earmark.networks import NETWORKS, build_network, count_parameters
from earmark.networks.agafonov import StatisticsPooling
from earmark.networks.crnn import MultipliedGRU
from earmark.networks.layers import Dropout
from earmark.networks.paischer import GlobalPooling
from earmark.recipes.catalog import Catalog

# Each new shape that one window takes on its way through the network, worked out from the papers' tables.
MAX_BODY = [
    *[(64, 64, 174), (64, 32, 87), (128, 32, 87), (128, 16, 43), (256, 16, 43), (384, 16, 43), (384, 8, 21)],
    *[(512, 8, 21), (512, 8, 10), (512, 8, 5)],
]
SECOND_BODY = [(64, 64, 315), (64, 21, 105), (128, 21, 105), (128, 7, 35), (64, 7, 35), (64, 1, 1), (64,)]
SHAPES = {
    "mel_n-max": [*MAX_BODY, (512,), (80,)],
    "mel_n-maxconv": [*MAX_BODY, (80, 8, 5), (80,)],
    "mel-avg": [
        *[(64, 64, 174), (64, 32, 87), (128, 32, 87), (128, 16, 29), (256, 16, 29), (256, 8, 9), (512, 8, 9)],
        *[(80, 8, 9), (80,)],
    ],
    "agafonov-cnn1": [(64, 64, 158), (64, 31, 158), (128, 31, 158), (128, 14, 79), (128, 1, 1), (128,), (64,), (41,)],
    "agafonov-cnn2": [*SECOND_BODY, (512,), (41,)],
    "agafonov-cnn3": [(64, 16, 315), (128, 4, 315), (128, 1, 315), (256,), (128,), (64,), (41,)],
    "agafonov-cnn4": [*SECOND_BODY, (1024,), (41,)],
    "agafonov-seresnet": [
        *[(1, 128, 316), (64, 64, 158), (64, 63, 157), (128, 32, 79), (256, 16, 40), (512, 8, 20), (512, 1, 1)],
        *[(512,), (41,)],
    ],
    "agafonov-crnn": [(128, 12, 315), (128, 6, 315), (128, 3, 315), (315, 384), (315, 32), (315, 41), (41,)],
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_follow_the_papers(name):
    recipe = Catalog().recipe(name)
    maps, shapes = torch.zeros(1, 1, recipe.feature.bins, recipe.windows.frames), []
    with torch.no_grad():
        for layer in build_network(recipe, SHAPES[name][-1][0]).eval():
            maps = layer(maps)
            if not shapes or shapes[-1] != maps.shape[1:]:
                shapes.append(tuple(maps.shape[1:]))
    assert shapes == SHAPES[name]


@pytest.mark.parametrize(("name", "millions"), [("max", 14.88), ("maxconv", 14.88), ("avg", 1.32)])
def test_2019_parameter_counts(name, millions):
    assert round(count_parameters(NETWORKS[name](80, 128)) / 1e6, 2) == millions


@pytest.mark.parametrize("name", NETWORKS)
def test_every_weight_of_every_network_gets_a_gradient(name):
    torch.manual_seed(0)
    network = NETWORKS[name](5, 84)
    nn.init.normal_([weight for weight in network.parameters() if weight.ndim > 1][-1])  # `compact` starts it at zero
    network(torch.randn(2, 1, 84, 96)).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert all(parameter.grad.any() for parameter in network.parameters() if parameter.ndim > 1)


def test_2019_convolutions_are_he_normal_then_relu_then_batch_norm():
    convolution, relu, norm = NETWORKS["avg"](80, 128)[5]
    assert (type(relu), type(norm)) == (nn.ReLU, nn.BatchNorm2d)
    assert convolution.weight.std().item() == pytest.approx((2 / (128 * 9)) ** 0.5, rel=0.02)


def test_poolings_on_known_maps():
    maps = torch.tensor([[[[0.0, 4.0], [6.0, 4.0]]]])
    assert GlobalPooling()(maps).tolist() == [[4]]
    assert StatisticsPooling()(maps).tolist() == [[2, 5, 2, 1]]


def test_the_gru_directions_are_multiplied():
    layer, frames = MultipliedGRU(3, 4), torch.randn(2, 5, 3)
    both = layer.gru(frames)[0]
    torch.testing.assert_close(layer(frames), both[..., :4] * both[..., 4:])


@pytest.mark.parametrize("share", [0.3, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(share):
    torch.manual_seed(0)
    ones = torch.ones(9, 31, 33, 65)
    output = Dropout(share)(ones)
    dropped = (output == 0).float()
    assert (dropped.mean().item(), output.mean().item()) == pytest.approx((share, 1), abs=0.005)
    assert (dropped[:, 1:] * dropped[:, :-1]).mean().item() == pytest.approx(share**2, abs=0.005)
    assert Dropout(share).eval()(ones).equal(ones)
