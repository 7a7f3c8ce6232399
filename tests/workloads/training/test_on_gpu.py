import pytest

from accelmon.workloads.training.cnn import BATCHES

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("model", BATCHES)
def test_every_model_trains(train, model, precision):
    outcome = train("cnn", device="cuda:0", model=model, precision=precision, batch=16)
    if outcome["status"] == "unsupported":
        pytest.skip(outcome["message"])
    assert outcome["status"] == "ok", outcome["message"]
    assert outcome["details"]["loss"] < outcome["details"]["first_loss"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("model", ["resnet50", "ssd300"])
def test_a_step_never_waits_for_the_device(model, precision):
    from accelmon.workloads.training.engine.cnn import recipe_for
    from accelmon.workloads.training.engine.team import Team
    from accelmon.workloads.training.engine.trainer import Trainer
    from accelmon.workloads.training.models.networks import NETWORKS

    params = {
        "model": model,
        "precision": precision,
        "mode": "replicated",
        "channels_last": True,
        "compile": False,
    }
    trainer = Trainer(recipe_for(params, 4), Team(torch.device("cuda:0")))
    batch = [trainer.place(part) for part in NETWORKS[model].random_batch(4)]
    trainer.step(*batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(*batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_auto_nearly_fills_the_card(train):
    outcome = train("cnn", device="cuda:0", batch="auto", steps=3, warmup=2)
    assert outcome["status"] == "ok", outcome["message"]
    assert train("cnn", device="cuda:0", batch=outcome["details"]["batch"] * 2)["status"] == "out-of-memory"


def test_compile(train):
    assert train("cnn", device="cuda:0", batch=16, compile=True, steps=5)["status"] == "ok"


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("phase", ["train", "decode"])
def test_the_transformer(train, phase, precision):
    outcome = train("transformer", device="cuda:0", phase=phase, precision=precision, batch=2)
    assert outcome["status"] == "ok", outcome["message"]


def test_cifar10_gives_both_loads(accelmon):
    cpu, gpu = accelmon("run", "cifar10", "-d", "cpu,gpu", "--json").records
    assert cpu["params"] == gpu["params"]
    assert len(gpu["telemetry"]) == 2
    assert gpu["details"]["validation_accuracy"] > 0.8


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two cards")
def test_two_cards(accelmon):
    modes = "mode=replicated,parameter-server"
    for result in accelmon("run", "cnn", "-d", "cuda:0+cuda:1", "-p", modes, "--json", timeout=900).records:
        assert (result["status"], len(result["telemetry"])) == ("ok", 3)
        assert result["details"]["scaling"] > 0
