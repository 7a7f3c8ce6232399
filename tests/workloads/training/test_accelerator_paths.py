"""What differs on an accelerator, as far as it can be run without one."""

import pytest

pytest.importorskip("torch")

import torch

from accelmon.workloads.bench import Unsupported
from accelmon.workloads.training.engine.decoding import Decoder
from accelmon.workloads.training.engine.team import Team
from accelmon.workloads.training.engine.trainer import Recipe, Trainer
from accelmon.workloads.training.models.gpt import Shape

SHAPE = Shape(1, 64, vocabulary=50)


class Reached(Exception):
    pass


def reach():
    raise Reached


@pytest.mark.parametrize(
    ("version", "precision", "outcome"),
    [
        ("2.7.1", "fp16", Unsupported),
        ("2.5.1", "bf16", Unsupported),
        ("2.10.0", "fp16", Reached),
        ("2.6.0", "bf16", Reached),
        ("2.4.1", "fp32", Reached),
    ],
)
def test_mixed_precision_on_mps_needs_a_torch_that_has_it(monkeypatch, version, precision, outcome):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    with pytest.raises(outcome):
        Trainer(Recipe(reach, None, None, precision), Team(torch.device("mps")))


@pytest.mark.slow
def test_an_accelerator_meets_every_context_length_before_it_is_timed(monkeypatch):
    attend, lengths = torch.nn.functional.scaled_dot_product_attention, []

    def noting(queries, keys, values, **options):
        lengths.append(keys.shape[2])
        return attend(queries, keys, values, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noting)
    with torch.inference_mode():
        Decoder(SHAPE, 2, 8, "fp32", torch.device("meta"))
    assert lengths == [4, 5, 6, 7, 8]


def test_a_rehearsal_leaves_nothing_that_the_check_could_take_for_a_timed_step():
    cpu = torch.device("cpu")
    with torch.inference_mode():
        decoder = Decoder(SHAPE, 2, 8, "fp32", cpu)
        decoder._rehearse()
        assert not decoder._logits
        assert decoder._cache[..., 4:, :].isnan().all()
        decoder.step()
        assert decoder.check(Team(cpu))["passed"]
