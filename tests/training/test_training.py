"""What the trainer computes, and that ComfyUI computes the same from its files."""

import gc
import shutil
from functools import partial
from types import SimpleNamespace

import comfy.sd
import comfy.utils
import pytest
import sentencepiece
import torch
import torch.nn.functional as F
from comfy.text_encoders.t5 import T5
from safetensors.torch import load_file, save_file

from saber_r2v.nodes.loaders import SaberPatchModel
from saber_r2v.saber_core.demo import loader as demo
from saber_r2v.saber_core.demo.build.clips import ProceduralClips
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host import latents, wan
from saber_r2v.saber_core.host.patch import family_of
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.model.checkpoint import family_in, read_metadata
from saber_r2v.saber_core.model.geometry import token_count
from saber_r2v.saber_core.sampling.schedule import shifted
from saber_r2v.saber_core.training import loop, parallel
from saber_r2v.saber_core.training.batches import Batches, collate
from saber_r2v.saber_core.training.config import TrainConfig
from saber_r2v.saber_core.training.network import SaberNetwork
from saber_r2v.saber_core.training.objective import Objective
from saber_r2v.saber_core.training.sample_jobs import read_sample_jobs
from saber_r2v.saber_core.training.samples import Sample
from support import footage, graph, weights
from support.graph import gap


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return footage.write_clips(tmp_path_factory.mktemp("clips"), 4)


@pytest.fixture
def trained(monkeypatch):
    """Trains, and returns the result's path with the network that is still in memory."""
    networks, real = [], loop.train
    monkeypatch.setattr(
        loop, "train", lambda config, network, *rest: networks.append(network) or real(config, network, *rest)
    )
    return lambda settings: (footage.train(settings), networks[-1])


@pytest.fixture
def bf16_on_any_cpu(monkeypatch):
    """On some processors oneDNN has no backward pass in bf16. torch's own kernels work on all."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


def saber_network(models):
    return SaberNetwork(wan.read(models / "diffusion_models/tiny_saber.safetensors")[0])


def procedural_objective(network, config):
    vae = demo.load_vae()
    clips = ProceduralClips(8, 48, 5, vae.first_stage_model.inner)
    return Objective(network, clips, vae, torch.device("cpu"), bf16=False), Batches(clips, config)


@torch.inference_mode()
def difference_from_comfyui(network, model):
    """Each side starts from the same pixels. One unguided Euler step from noise level t is `z_t - t * velocity`."""
    vae, pictures = graph.load_vae(), [picture.mul(255).byte() for picture in graph.pictures()]
    encoded = graph.encode(model, [picture / 255 for picture in pictures], vae)
    z_0 = torch.randn(1, 16, 3, 6, 8, generator=torch.Generator().manual_seed(0))
    encoded.latent = {"samples": latents.WAN.process_out(z_0)}

    rgba = torch.cat([F.pad(picture, (0, 4 - picture.shape[-1]), value=255) for picture in pictures])
    sample = Sample(z_0[0], encoded.positive[0][0][0], rgba, time=0.0, noise_seed=7, given=0)
    already_latent = SimpleNamespace(to_latent=torch.clone)
    objective = Objective(network, already_latent, vae, torch.device("cpu"), bf16=False)
    _, noise, condition = objective.encode(collate([sample], family_of(model).attention_mask))

    gaps = []
    for denoise in (1.0, 0.5, 0.1):
        time = shifted(denoise, 5.0)
        z_t = torch.lerp(z_0, noise, time)
        ours = z_t - time * objective.velocity(z_t, torch.tensor([time]), condition)
        gaps.append(gap(ours, latents.WAN.process_in(graph.sample(model, encoded, steps=1, cfg=1.0, denoise=denoise))))
    return max(gaps)


@pytest.mark.host
def test_comfyui_predicts_what_the_trainer_does_with_an_adapter(models, data, tmp_path, trained):
    result, network = trained(footage.tiny(models, data, tmp_path))
    shutil.copy(result, models / "loras/trained.safetensors")
    assert difference_from_comfyui(network, graph.load("tiny_t2v", adapter="trained")) < 1e-4
    stock_loaded = SaberPatchModel.execute(graph.with_lora(graph.load_plain("tiny_t2v"), "trained"), "saber")[0]
    assert difference_from_comfyui(network, stock_loaded) < 1e-4
    assert difference_from_comfyui(network, graph.load("tiny_t2v", adapter="tiny_saber_adapter")) > 1e-2
    assert str(tmp_path) not in str(read_metadata(result)) and str(models) not in str(read_metadata(result))


@pytest.mark.host
@pytest.mark.parametrize("attention_mask", [True, False])
def test_comfyui_predicts_what_the_trainer_does_with_a_full_checkpoint(models, data, tmp_path, trained, attention_mask):
    result, network = trained(footage.tiny(models, data, tmp_path, method="full", attention_mask=attention_mask))
    shutil.copy(result, models / f"diffusion_models/trained_{attention_mask}.safetensors")
    model = graph.load(f"trained_{attention_mask}")
    assert model.get_attachment("saber").attention_mask == attention_mask
    assert difference_from_comfyui(network, model) < 1e-4


@pytest.mark.parametrize("method", ["lora", "full"])
@torch.no_grad()
def test_a_widened_model_starts_as_its_base(models, method):
    path = models / "diffusion_models/tiny_t2v.safetensors"
    z_t, beside, text, times = (
        torch.randn(1, 16, 2, 6, 8),
        torch.randn(1, 20, 2, 6, 8),
        torch.randn(1, 6, 32),
        torch.rand(1),
    )
    network, _ = loop.prepare_network(TrainConfig(method=method), *wan.read(path))
    widened = network(z_t, times, text, beside, torch.zeros(1, 36, 0, 6, 8), torch.zeros(1, 0, dtype=torch.long))
    assert gap(widened, wan.read(path)[0](z_t, times * 1000, text, transformer_options={})) < 1e-5


@pytest.mark.parametrize("method", ["lora", "full"])
def test_a_run_starts_from_an_earlier_adapter(models, data, tmp_path, trained, method):
    first = footage.train(footage.tiny(models, data, tmp_path / "first"))
    shutil.copy(first, models / f"loras/first_{method}.safetensors")
    _, network = trained(footage.tiny(models, data, tmp_path / "next", adapter=first, method=method, learning_rate=0))
    assert difference_from_comfyui(network, graph.load("tiny_t2v", adapter=f"first_{method}")) < 1e-4


@pytest.mark.usefixtures("bf16_on_any_cpu")
def test_a_prefixed_and_scaled_fp8_base_reads_as_its_values(models, data, tmp_path):
    plain = load_file(models / "diffusion_models/tiny_t2v.safetensors")
    name, prefix = "blocks.0.ffn.0", "model.diffusion_model."
    packed = plain | {f"{name}.weight": (plain[f"{name}.weight"] * 64).to(torch.float8_e4m3fn)}
    packed[f"{name}.scale_weight"] = torch.tensor(1 / 64)
    packed["blocks.1.ffn.0.weight"] = packed["blocks.1.ffn.0.weight"].to(torch.float8_e4m3fn)
    save_file({prefix + key: value for key, value in packed.items()}, tmp_path / "fp8.safetensors", weights.PLAIN)
    assert (
        gap(wan.read(tmp_path / "fp8.safetensors")[0].get_parameter(f"{name}.weight"), plain[f"{name}.weight"]) < 0.03
    )
    result = footage.train(
        footage.tiny(models, data, tmp_path / "run", base=tmp_path / "fp8.safetensors", precision="bf16")
    )
    assert load_file(result)["diffusion_model.blocks.1.ffn.0.lora_up.weight"].abs().min() > 0


@pytest.mark.parametrize(
    ("setting", "file", "message"),
    [
        ("base", "diffusion_models/tiny_vace", "not Wan 2.1 T2V"),
        ("base", "loras/tiny_saber_adapter", "Give it as --adapter"),
        ("adapter", "loras/tiny_style", "not made by"),
        ("text_encoder", "vae/tiny_vae", "not ComfyUI's umT5"),
        ("vae", "loras/tiny_style", "not the Wan 2.1 VAE"),
        ("vae", "vae/absent", "does not exist"),
    ],
)
def test_a_file_of_the_wrong_kind_is_refused(models, data, tmp_path, setting, file, message):
    with pytest.raises(SaberError, match=message):
        footage.train(footage.tiny(models, data, tmp_path, **{setting: models / f"{file}.safetensors"}))


def test_the_hosts_umt5_encodes_the_captions_and_is_gone_before_training(models, tmp_path, monkeypatch):
    """The host always builds umT5 at full size, unless it is told other sizes, as it is here."""
    sizes = {"d_model": 32, "d_ff": 10240, "d_kv": 8, "num_heads": 2, "num_layers": 24, "vocab_size": 24}
    monkeypatch.setattr(
        comfy.sd, "load_clip", partial(comfy.sd.load_clip, model_options={"umt5xxl_model_config": sizes})
    )
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox"]), model_prefix=tmp_path / "words", model_type="char",
        vocab_size=24, hard_vocab_limit=False, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, minloglevel=2,
    )  # fmt: skip
    config = sizes | {"dense_act_fn": "gelu_pytorch_tanh", "is_gated_act": True, "model_type": "umt5"}
    tensors = weights.randomised(T5(config, torch.float32, "cpu", comfy.ops.manual_cast))
    tensors["spiece_model"] = torch.frombuffer(bytearray((tmp_path / "words.model").read_bytes()), dtype=torch.uint8)
    save_file(tensors, tmp_path / "umt5.safetensors")

    seen, real = [], loop.train

    def watched(config, network, exporter, vae, clips, *rest):
        seen.extend([clips.load(0).text, any(type(thing) is T5 for thing in gc.get_objects())])
        return real(config, network, exporter, vae, clips, *rest)

    gc.collect()
    monkeypatch.setattr(loop, "train", watched)
    data = footage.write_clips(tmp_path / "data", 1)
    footage.train(footage.tiny(models, data, tmp_path / "run", text_encoder=tmp_path / "umt5.safetensors", steps=1))
    text, still_loaded = seen
    assert text.shape == (512, 32) and text[:5].any(dim=1).all() and not text[100:].any()
    assert not still_loaded


@pytest.mark.parametrize("text_as_long_as_the_tokens", [False, True])
def test_a_padded_batch_gives_the_losses_of_its_samples_taken_singly(models, text_as_long_as_the_tokens):
    objective, batches = procedural_objective(saber_network(models), TrainConfig(drop_references=0.3))
    picks = [(index, index) for index in range(8)]
    batch = batches[picks]
    assert len(set(batch.real.sum(dim=1).tolist())) > 3 and not batch.real.any(dim=1).all()
    extra = token_count((2, 6, 6)) + batch.real.shape[1] - batch.text.shape[1] if text_as_long_as_the_tokens else 0

    @torch.no_grad()
    def losses(batch):
        return objective.losses(batch._replace(text=F.pad(batch.text, (0, 0, 0, extra))))

    assert gap(losses(batch), torch.cat([losses(batches[[pick]]) for pick in picks])) < 1e-5


def test_a_perfect_prediction_has_no_loss():
    def perfect(z_t, times, *_):
        return (z_t - z_0) / times.view(-1, 1, 1, 1, 1)

    objective, batches = procedural_objective(perfect, TrainConfig())
    batch = batches[[(0, 0), (1, 1)]]
    z_0 = objective.encode(batch)[0]
    assert objective.losses(batch).max() < 1e-8


def test_gradient_checkpointing_changes_no_gradient_and_every_weight_gets_one(models):
    gradients = []
    for recompute in (False, True):
        network = saber_network(models)
        if recompute:
            network.recompute_blocks()
        objective, batches = procedural_objective(network, TrainConfig())
        with wan.differentiable():
            objective.losses(batch := batches[[(0, 0), (1, 1)]]).mean().backward()
        assert not batch.real.all(), "padding must stay hidden when a block is run again"
        gradients.append([parameter.grad for parameter in network.parameters()])
    assert max(map(gap, *gradients)) < 1e-6
    assert all(gradient.any() for gradient in gradients[0])


def test_references_encoded_as_a_batch_equal_those_of_the_nodes(as_a_node):
    vae, stills = graph.load_vae(), torch.rand(3, 32, 48, 3)
    assert (
        gap(
            latents.encode_still_batch(vae, stills),
            torch.cat([latents.encode_once(vae, still[None])[:, :, 0] for still in stills]),
        )
        < 1e-4
    )


@pytest.mark.usefixtures("bf16_on_any_cpu")
def test_an_fp8_base_gives_nearly_the_loss_and_gradients_of_bf16_and_resumes(models, data, tmp_path):
    results = []
    for fp8 in (False, True):
        config = TrainConfig(fp8_base=fp8, precision="bf16", rank=4)
        network, _ = loop.prepare_network(config, *wan.read(models / "diffusion_models/tiny_saber.safetensors"))
        objective, batches = procedural_objective(network, config)
        objective.autocast = partial(torch.autocast, "cpu", torch.bfloat16)
        with wan.differentiable():
            loss = objective.losses(batches[[(0, 0), (1, 1)]]).mean()
            loss.backward()
        results.append((loss.item(), torch.cat([p.grad.flatten() for p in network.parameters() if p.requires_grad])))
    (loss, gradient), (fp8_loss, fp8_gradient) = results
    assert network.diffusion_model.blocks[0].ffn[0].base_layer.weight.qdata.dtype == torch.float8_e4m3fn
    assert fp8_loss == pytest.approx(loss, rel=0.01) and (fp8_gradient - gradient).norm() < 0.1 * gradient.norm()
    settings = footage.tiny(models, data, tmp_path, fp8_base=True, precision="bf16")
    first = footage.train(settings).read_bytes()
    assert footage.train(settings | {"steps": 3}).read_bytes() != first


def test_the_share_of_samples_with_start_frames_is_a_setting_that_the_file_records(models, data, tmp_path):
    objective, batches = procedural_objective(saber_network(models), TrainConfig(start_frames=0.5))
    batch = batches[[(index, index) for index in range(8)]]
    z_0, _, condition = objective.encode(batch)
    assert set(batch.given) == {0, 1} and condition.beside[:, 0, :, 0, 0].sum(1).tolist() == batch.given
    assert torch.equal(condition.beside[batch.given.index(1), 4:, 0], z_0[batch.given.index(1), :, 0])
    for share in (0.0, 0.5):
        result = footage.train(footage.tiny(models, data, tmp_path / str(share), start_frames=share, steps=1))
        assert family_in(read_metadata(result), "").start_frames == bool(share)


@pytest.mark.skipif(torch.accelerator.is_available(), reason="training would use the GPU")
def test_full_size_training_on_a_cpu_must_be_asked_for(models, data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(parallel, "FULL_SIZE", 1000)
    with pytest.raises(SaberError, match=r"sees no GPU.*--allow-cpu"):
        footage.train(footage.tiny(models, data, tmp_path))
    assert "Training on the CPU" in capsys.readouterr().out
    assert footage.train(footage.tiny(models, data, tmp_path, allow_cpu=True, steps=1)).exists()


def test_a_sample_job_that_mentions_a_character_is_the_job_that_lists_its_picture(tmp_path):
    (tmp_path / "cast/bot").mkdir(parents=True)
    shutil.copy(PACK / "samples/saber_robot_front.png", tmp_path / "cast/bot/front.png")
    (tmp_path / "cast/bot/description.txt").write_text("a blue robot")
    (tmp_path / "jobs.csv").write_text("prompt,references\n@bot moving up,\na blue robot moving up,cast/bot/front.png")
    mentioned, listed = read_sample_jobs(TrainConfig(samples=str(tmp_path / "jobs.csv"), width=64, height=64))
    assert mentioned.prompt == listed.prompt == "a blue robot moving up"
    assert torch.equal(mentioned.references, listed.references)
