"""Any module trains, acts and is saved as a textbook PyTorch loop would have it, or is refused with the cause."""

import numpy as np
import pytest
import torch
from support import Corridor, hardware_for, parts_of, real_replay, tiny_net, tiny_run
from torch import nn
from torch.nn import functional

import qarcade
from qarcade import QarcadeError
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.learning.learner import Learner
from qarcade.networks import resolve_network


class Quirky(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.conv, self.fc, self.spare = nn.Conv2d(4, 4, 12, 12), nn.Linear(196, 32), nn.Linear(32, 32)
        self.register_buffer("mean", torch.zeros(32))
        self.calls = 0

    def forward(self, x):
        return self.fc(self.conv(x).relu().flatten(1))


class ReassignsABuffer(Quirky):
    def forward(self, x):
        features = super().forward(x)
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * features.detach().mean(0)
        return features - self.mean


class ReassignsWeights(Quirky):
    def forward(self, x):
        if self.training:
            self.fc.weight.data = self.fc.weight.data.t().contiguous().clamp(-0.05, 0.05).t()
        return super().forward(x)


class ThroughAClosure(Quirky):
    def __init__(self, shape):
        super().__init__(shape)
        self.look = lambda x: self.conv(x).relu()

    def forward(self, x):
        return self.fc(self.look(x).flatten(1))


class BranchesLate(Quirky):
    def forward(self, x):
        self.calls += self.training
        features = super().forward(x)
        return self.spare(self.spare(features)) if self.calls > 3 else features


class MakesALayerOnFirstUse(Quirky):
    def forward(self, x):
        if not hasattr(self, "late"):
            self.late = nn.Linear(32, 32)
        return self.late(super().forward(x))


class ChangesItsInput(Quirky):
    def forward(self, x):
        return super().forward(x.sub_(0.5))


class ViewsEverything(Quirky):
    def forward(self, x):
        return self.fc(self.conv(x.view(-1, 7056).view(x.shape)).view(len(x), -1))


class ReadsItsBatch(Quirky):
    def forward(self, x):
        return super().forward(x - x.mean(0))


def hooked(shape):
    net = tiny_net(shape)
    net[3].weight.register_hook(lambda gradient: -gradient)
    return net


def hooked_backward(shape):
    net = tiny_net(shape)
    net[3].register_full_backward_hook(lambda module, into, out: (-into[0],))
    return net


def tied(shape):
    net = tiny_net(shape).extend([nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32)])
    net[-1].weight = net[-3].weight
    return net


def patched(shape):
    net = tiny_net(shape)
    net[1].forward = torch.tanh
    return net


def frozen(shape):
    net = tiny_net(shape)
    net[0].requires_grad_(False)
    return net


def normalised(shape):
    return tiny_net(shape).append(nn.utils.parametrizations.spectral_norm(nn.Linear(32, 32)))


def scripted(shape):
    return torch.jit.script(tiny_net(shape))


UNUSUAL = [*Quirky.__subclasses__(), hooked, hooked_backward, tied, patched, frozen, normalised, scripted]


@pytest.mark.parametrize("net", UNUSUAL)
def test_it_trains_as_in_a_textbook_loop(net, monkeypatch):
    settings = Settings(
        envs=1,
        batch_size=4,
        update_every=1,
        warmup_steps=0,
        target_every=4,
        learning_rate=1e-2,
        weight_decay=0.1,
        max_grad_norm=0.1,
    )
    hardware, parts, samples = hardware_for(), parts_of(net, settings), []
    with hardware.tuned(seed=0):
        replay, sample = real_replay(settings, hardware), real_replay(settings, hardware).sample
        monkeypatch.setattr(replay, "sample", lambda *how: samples.append(sample(*how)) or samples[-1])
        learner = Learner(parts, replay, hardware, 2, False, print)
        online, target = parts.model().train(), parts.model().eval()
        for copy in (online, target):
            copy.load_state_dict(learner.online.state())
        learner.catch_up(10, progress=0.0)

    optimizer = torch.optim.AdamW(online.parameters(), 1e-2, eps=settings.adam_epsilon, weight_decay=0.1)
    for update, batch in enumerate((group.part(rows) for group in samples for rows in (slice(4), slice(4, 8))), 1):
        with torch.no_grad():
            targets = batch.returns + batch.discounts * target(batch.next_states / 255).amax(1)
        q = online(batch.states / 255)[range(4), batch.actions]
        optimizer.zero_grad()
        (functional.huber_loss(q, targets, reduction="none") * batch.weights).mean().backward()
        nn.utils.clip_grad_norm_(online.parameters(), 0.1)
        optimizer.step()
        if update % 4 == 0:
            target.load_state_dict(online.state_dict())
    assert update == 10
    torch.testing.assert_close(learner.online.state(), online.state_dict(), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("net", [ReassignsABuffer, ThroughAClosure, BranchesLate, tied, scripted])
def test_it_runs_resumes_and_loads(tmp_path, net):
    run = tiny_run(tmp_path, net=net, diagnostics=True, eval_every=128, eval_episodes=1, steps=128)
    qarcade.resume(run, steps=200, net=net, env=Corridor, quiet=True)
    assert run.config.engine == "plain"
    assert qarcade.load(run, net=net).q_values(np.zeros(ATARI_OBSERVATION, np.uint8)).shape == (2,)


def test_a_plain_sequence_is_rewritten_unless_asked_not_to_be(tmp_path):
    assert tiny_run(tmp_path / "a", steps=80).config.engine == "rewriting"
    assert tiny_run(tmp_path / "b", steps=80, rewrite=False).config.engine == "plain"


def test_a_module_that_the_factory_only_hands_out_is_left_alone(tmp_path):
    mine = Quirky(None)
    before = mine.fc.weight.clone()
    run = tiny_run(tmp_path, net=lambda shape: mine)
    assert torch.equal(mine.fc.weight, before)
    assert not torch.equal(qarcade.load(run, net=lambda shape: mine).network.body.fc.weight, before)


def wrapping(forward, **attributes):
    class Wrapper(nn.Module):
        def __init__(self, shape):
            super().__init__()
            self.net = tiny_net(shape)
            vars(self).update({name: make() for name, make in attributes.items()})

        def forward(self, x):
            return forward(self, x)

    return Wrapper


def remembers(self, x):
    if self.training:
        self.seen = x.mean()
    return self.net(x - self.seen)


OUTSIDE = nn.Linear(32, 32)


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        (
            wrapping(lambda self, x: self.net(x), later=lambda: [nn.Linear(2, 2)]),
            "later has weights that are not among",
        ),
        (wrapping(lambda self, x: OUTSIDE(self.net(x))), "neither trained nor saved"),
        (wrapping(lambda self, x: self.net(x) @ self.mix, mix=lambda: torch.randn(32, 8)), "depends on mix"),
        (wrapping(remembers, seen=lambda: torch.zeros(())), "depends on seen"),
        (wrapping(lambda self, x: self.net(x).squeeze()), "a batch of 1 gives features shaped"),
        (wrapping(lambda self, x: self.net(x / 255.0)), "already divided"),
        (wrapping(lambda self, x: self.net(x.mul(1 / 127.5) - 1)), "already divided"),
        (wrapping(lambda self, x: self.net(x).mul_(2)), "modified by an inplace operation"),
    ],
)
def test_what_cannot_keep_its_meaning_is_refused_before_any_work(tmp_path, net, cause):
    with pytest.raises(QarcadeError, match=cause):
        tiny_run(tmp_path / "run", net=net)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: self.net(x / 255 if x.max() > 8 else x),
        lambda self, x: self.net(functional.normalize(x, dim=(1, 2, 3))),
    ],
)
def test_other_scalings_of_the_input_are_accepted(tmp_path, forward):
    assert tiny_run(tmp_path, net=wrapping(forward), steps=80).summary.status == "finished"


def test_a_network_that_bf16_would_break_runs_in_fp32(tmp_path, monkeypatch):
    monkeypatch.setattr("qarcade.accelerate.hardware.cpu_has_bf16", lambda: True)
    net = wrapping(lambda self, x: self.net(x).lerp(torch.zeros(32), 0.5))
    assert tiny_run(tmp_path / "auto", net=net, steps=80).config.hardware["precision"] == "fp32"
    with pytest.raises(QarcadeError, match="in bf16"):
        tiny_run(tmp_path / "asked", net=net, precision="bf16")


def test_a_late_branch_that_bf16_would_break_goes_on_in_fp32(tmp_path):
    def forward(self, x):
        self.calls.append(None)
        return self.net(x).lerp(torch.zeros(32), 0.5) if len(self.calls) > 50 else self.net(x)

    assert tiny_run(tmp_path, net=wrapping(forward, calls=list), precision="bf16").summary.status == "finished"


class Tokens(nn.Module):
    def __init__(self, mix, *layers):
        super().__init__()
        self.patches, self.mix, self.layers = nn.Conv2d(4, 8, 12, 12), mix, nn.ModuleList(layers)

    def forward(self, x):
        return self.mix(self.patches(x).flatten(2).transpose(1, 2), *self.layers).mean(1)


ATTENTION = 2 * 49 * 49 * 8


@pytest.mark.parametrize(
    ("mix", "layer", "macs"),
    [
        (lambda x, f: f(x, x, x)[0], nn.MultiheadAttention(8, 2, batch_first=True), 4 * 49 * 64 + ATTENTION),
        (lambda x, f: f(x), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 8 * 49 * 64 + ATTENTION),
        (lambda x, f: f(functional.scaled_dot_product_attention(*[x[:, None]] * 3)[:, 0]), nn.Tanh(), ATTENTION),
        (lambda x, f: torch.einsum("nic,njc->nij", x, x) @ x, None, ATTENTION),
        (lambda x, f: functional.linear(x, f.weight), nn.Linear(8, 5), 49 * 40),
        (lambda x, f: f(x)[0], nn.LSTM(8, 3, batch_first=True), 49 * 4 * 3 * (8 + 3)),
        (lambda x, f: f(x)[0], nn.GRU(8, 3, batch_first=True), 49 * 3 * 3 * (8 + 3)),
        (lambda x, f: f(x, x), nn.Bilinear(8, 8, 2), 49 * 128),
        (lambda x, f: (x @ f.weight[0])[..., None], nn.Linear(8, 1), 49 * 8),
        (lambda x, f: f(x), torch.jit.script(nn.Linear(8, 5)), 49 * 40),
    ],
)
def test_multiply_adds_count_every_product(mix, layer, macs):
    size = resolve_network(lambda shape: Tokens(mix, layer)).size(ATARI_OBSERVATION, 1)
    assert size.macs - size.features == 49 * 576 * 8 + macs


def test_the_dormant_units_of_tokens_are_their_features(tmp_path):
    def net(shape):
        layers = nn.Sequential(nn.Linear(8, 16), nn.Softplus(), nn.ReLU())
        layers[0].bias.data[:] = torch.tensor([-1000, 1000]).repeat(8)
        return Tokens(lambda x, f: f(x), layers)

    assert tiny_run(tmp_path, net=net, diagnostics=True, steps=80).log("diagnostics")[-1]["dormant"] == {"fc2": 0.5}
