"""Every setting of a run. A recipe is a set of values for these; the defaults are plain DQN with Adam."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from qarcade.config.counts import Count
from qarcade.config.lines import normal_key
from qarcade.config.protocols import ProtocolName
from qarcade.errors import QarcadeError, unknown_name

STACK = 4  # frames in one observation
FRAME_SKIP = 4  # emulator frames in one step
FRAME_SIDE = 84
ATARI_OBSERVATION = (STACK, FRAME_SIDE, FRAME_SIDE)
RECORD_BYTES = FRAME_SIDE**2 + 4 * 4  # one step in replay: a frame and four numbers
ADAM_BETA1 = 0.9
MAX_ENVS = 4096
MAX_EPISODES = 10_000

Share = Annotated[float, Field(ge=0, le=1)]
AnyCase = BeforeValidator(lambda value: normal_key(str(value)))
PARTS = ("loss", "optimizer", "augmentation")  # the settings that may name the user's own code
Init = Literal["he", "normal", "glorot", "fan_in", "own"]
Edge = Annotated[Literal["auto"], AnyCase] | float
Choice = Annotated[Literal["default"], AnyCase] | Count


def is_own(part: object) -> bool:
    """Whether a part is the user's: a callable, or its address as in mine.py:name."""
    return callable(part) or ":" in str(part) or str(part).lower().endswith(".py")


def _part(*builtin: str) -> BeforeValidator:
    def check(value: object) -> str:
        if not is_own(value) and (value := normal_key(str(value))) not in builtin:
            raise ValueError(f"should be {', '.join(map(repr, builtin))} or FILE.py:NAME")
        return str(value).strip()

    return BeforeValidator(check)


class Variant(NamedTuple):
    """None is the game's default."""

    mode: int | None = None
    difficulty: int | None = None

    def of(self, game: str) -> str:
        """Its name. No published score goes by that of a variant."""
        chosen = [f"{key} {value}" for key, value in self._asdict().items() if value is not None]
        return f"{game} ({', '.join(chosen)})" if chosen else game


STANDARD = Variant()


class Settings(BaseModel):
    """Periods and schedules are in steps: one step is one decision of the agent."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    steps: Count = Field(default=1_000_000, ge=1)
    """Length of the run."""
    envs: Count = Field(default=0, le=MAX_ENVS)
    """Emulators. 0 takes what is fast on the device; 1 is the strictly sequential algorithm."""
    full_action_space: bool = False
    """All 18 actions instead of the game's minimal set."""
    mode: Choice = "default"
    """ALE's variant of the game."""
    difficulty: Choice = "default"
    """ALE's number for the console's difficulty switches."""
    sticky_actions: float = Field(default=0.0, ge=0, lt=1)
    """Chance that the emulator repeats the previous action."""
    noop_max: Count = Field(default=30, le=1000)
    """Most no-op frames at the start of a training game."""
    max_frames: Count = Field(default=108_000, ge=100, le=10**9)
    """Frames after which a training game is cut."""
    crop: bool = False
    """Scale the screen to 110x84 and keep rows 18 to 101, instead of scaling it to 84x84."""
    life_ends_return: bool = False
    """A lost life ends the return that is learned. The game itself goes on."""
    clip_rewards: bool = True
    """Learn from the sign of each reward. Scores are never clipped."""
    scale_rewards: bool = True
    """Learn unclipped rewards in a unit that follows their size. A support given in numbers keeps a unit of 1."""

    epsilon_start: Share = 1.0
    """Chance of a random action at step 0."""
    epsilon_end: Share = 0.1
    """Chance of a random action once the decay is over."""
    epsilon_steps: Count = 1_000_000
    """Length of epsilon's linear decay."""
    action_temperature: float = Field(default=0.0, ge=0)
    """Every second training game draws its other actions from a softmax of Q over this. 0 takes the highest Q."""

    replay_size: Count = Field(default=1_000_000, ge=1)
    """Steps kept in replay. No more is allocated than the run is long."""
    replay_floor: Count = 0
    """Where memory is short, the recipe's replay_size may shrink as far as this. 0 refuses the run instead."""
    warmup_steps: Count = 50_000
    """Steps collected before the first update."""
    batch_size: Count = Field(default=32, ge=1, le=65_536)
    """Transitions in one update."""
    update_every: Count = Field(default=4, ge=1)
    """Steps per update, whatever the number of emulators."""
    updates_per_step: Count = Field(default=1, ge=1, le=1000)
    """Above 1, several updates follow each step. That needs update_every = 1."""
    target_every: Count = 10_000
    """Steps between copies to the target network. 0 uses no target network."""
    recency: float = Field(default=0.0, ge=0, le=100)
    """A sample's age is a uniform share of replay to the power of 1 plus this. 0 is uniform. Priorities replace it."""
    priority_exponent: Share = 0.0
    """Sample in proportion to the last error raised to this power. 0 is uniform replay."""
    priority_beta: Share = 0.4
    """Importance-sampling exponent at the start. It rises to 1 at the end of the run."""

    random_shift: Count = Field(default=0, le=FRAME_SIDE)
    """Shift each sampled state and next state by up to this many pixels, repeating its edges."""
    intensity_noise: float = Field(default=0.0, ge=0, le=0.5)
    """Scale each one's brightness by 1 plus this times a normal draw, cut at two deviations."""
    augmentation: Annotated[str, _part("none")] = "none"
    """Your own, as FILE.py:NAME. It follows those two."""

    discount: Share = 0.99
    """Discount per step."""
    n_step: Count = Field(default=1, ge=1, le=100)
    """Rewards summed before bootstrapping."""
    greedy_returns: bool = False
    """End each of those sums before an action that explored, or that was chosen while epsilon was still falling."""
    double: bool = False
    """The online network chooses the next action, and the target network values it."""
    munchausen: Share = 0.0
    """Weight of the log-policy bonus (alpha). 0 turns Munchausen targets off."""
    munchausen_temperature: float = Field(default=0.03, gt=0)
    """Temperature of the policy in Munchausen targets (tau)."""
    loss: Annotated[str, _part("huber", "squared", "histogram", "categorical", "quantile", "implicit_quantile")] = (
        "huber"
    )
    """`huber`, `squared`, `histogram`, `categorical` (C51), `quantile`, `implicit_quantile` or FILE.py:NAME."""
    loss_reduction: Annotated[Literal["mean", "sum"], AnyCase] = "mean"
    """How the losses of a batch are combined."""
    loss_scale: float = Field(default=1.0, gt=0)
    """Factor on the combined loss."""

    motion_gain: float = Field(default=0.0, ge=0, le=1000)
    """Show the network the newest frame, and the three changes before it times this. 0 shows the four frames."""
    centre_gain: float = Field(default=0.0, ge=0, le=1000)
    """Show each frame less the mean frame of the warm-up, times this. 0 shows it as it is."""
    dueling: bool = False
    """Separate value and advantage streams in the head."""
    noisy: bool = False
    """Factorised Gaussian noise on the weights of the head."""
    noise_scale: float = Field(default=0.5, ge=0)
    """That noise's first deviation, times the root of a layer's inputs."""
    head_units: Count = Field(default=0, le=65_536)
    """Hidden units in each stream of the head. 0 is a linear head."""
    atoms: Count = Field(default=51, ge=2, le=1001)
    """Points in the support of the categorical and histogram losses, or quantiles for the quantile ones."""
    value_min: Edge = -10.0
    """Lowest point of that support. `auto` mirrors the highest."""
    value_max: Edge = 10.0
    """Highest point of that support. With both `auto`, it is fine near 0 and reaches any value."""
    init: Annotated[Init, AnyCase] = "he"
    """First weights: `he`, `glorot`, `normal` (deviation 0.02) `fan_in` (uniform in 1/sqrt(fan-in)) or `own`."""
    head_init: Annotated[Init | Literal["auto"], AnyCase] = "auto"
    """Those of the head. `auto` follows init, or the recipe where the network keeps its own."""
    output_gain: Edge = "auto"
    """Factor on the first weights of the output layer. `auto` is 0.1 under `he`, and else 1."""

    optimizer: Annotated[str, _part("adam", "muon", "rmsprop_deepmind", "rmsprop_tensorflow", "sgd")] = "adam"
    """`adam`, `muon`, `rmsprop_deepmind`, `rmsprop_tensorflow`, `sgd` or FILE.py:NAME."""
    learning_rate: float = Field(default=1e-4, ge=0)
    """Step size. 0 leaves the network untrained, as a control."""
    final_rate_share: Share = 1.0
    """The step size falls linearly to this share of itself over the second half of the run."""
    adam_beta2: float = Field(default=0.999, gt=0, lt=1)
    """Decay of Adam's mean squared gradient. That of its mean gradient is 0.9."""
    adam_epsilon: float = Field(default=1.5e-4, gt=0)
    """Added to the root in Adam's denominator."""
    weight_decay: float = Field(default=0.0, ge=0)
    """Each update shrinks the weights by this times the step size, as AdamW does."""
    smoothing: float = Field(default=0.0, ge=0, le=10)
    """Blur over the screen the gradient of the layer that reads the flattened image. 0 leaves it alone."""
    max_grad_norm: float = Field(default=0.0, ge=0)
    """Longer gradients are scaled down to this norm. 0 leaves them alone."""
    average_steps: Count = 0
    """Play with, and save, an exponential average of the weights over up to this many steps. 0 takes the newest."""

    eval_every: Count = 0
    """Steps between evaluations, with one more at the end. 0 makes none on the way."""
    final_eval: bool = True
    """End the run with an evaluation."""
    eval_protocol: Annotated[ProtocolName, AnyCase] = "nature"
    """Protocol of those evaluations."""
    eval_episodes: Count = Field(default=10, ge=1, le=MAX_EPISODES)
    """Games in each of them."""
    diagnostics: bool = True
    """Record dormant units, feature rank, overestimation and policy churn."""
    checkpoint_seconds: float = Field(default=120.0, gt=0)
    """Time between checkpoints."""

    precision: Annotated[Literal["auto", "bf16", "fp32"], AnyCase] = "auto"
    """`auto` takes bf16 where the hardware has instructions for it. Master weights are always fp32."""
    rewrite: bool = True
    """Rewrite layers for speed where the structure proves that safe. false runs the network as it is written."""
    compile: Annotated[Literal["auto", "true", "false"], AnyCase] = "auto"
    """Fuse the network with torch.compile. `auto` does on a GPU, in runs long enough to repay it."""
    replay_device: Annotated[Literal["auto", "host"], AnyCase] = "auto"
    """`auto` keeps replay on the GPU when it fits there."""
    threads: Count = Field(default=0, le=4096)
    """Cores to use. 0 takes all that the process may use."""

    @property
    def variant(self) -> "Variant":
        return Variant(*(None if choice == "default" else choice for choice in (self.mode, self.difficulty)))

    @property
    def steps_per_update(self) -> Fraction:
        return Fraction(self.update_every, self.updates_per_step)

    @property
    def reuse(self) -> float:
        """Samples trained on for each step collected."""
        return float(self.batch_size / self.steps_per_update) if self.learning_rate else 0.0

    @property
    def head_scheme(self) -> Init:
        return self.init if self.head_init == "auto" else self.head_init

    @property
    def horizon(self) -> float:
        """The largest return that rewards of 1 can add up to."""
        longest = self.max_frames / FRAME_SKIP
        return min(1 / (1 - self.discount), longest) if self.discount < 1 else longest

    @property
    def given_support(self) -> tuple[float, float] | None:
        low, high = self.value_min, self.value_max
        if low == "auto":
            return None if high == "auto" else (-high, high)
        return low, -low if high == "auto" else high

    @property
    def adapts_unit(self) -> bool:
        in_numbers = self.loss in ("histogram", "categorical") and self.given_support
        return self.scale_rewards and not self.clip_rewards and not in_numbers

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (support := self.given_support) and support[0] >= support[1]:
            raise ValueError("value_min must be below value_max.")
        if self.munchausen and (self.double or self.loss in ("categorical", "quantile", "implicit_quantile")):
            raise ValueError(
                "Munchausen targets exclude double, and the categorical and quantile losses. Set munchausen=0."
            )
        if self.updates_per_step > 1 and self.update_every > 1:
            raise ValueError("updates_per_step above 1 needs update_every=1.")
        if 0 < self.target_every < self.update_every:
            raise ValueError(f"target_every must be 0 or at least update_every ({self.update_every}).")
        if self.noop_max >= self.max_frames:
            raise ValueError("max_frames must be above noop_max.")
        return self

    def least_replay(self) -> int:
        """Steps that replay needs to offer one batch, beside each emulator's stack and look-ahead."""
        return self.envs * (STACK + self.n_step + math.ceil(self.batch_size / self.envs))


# These change how a run is executed or observed, not what it learns.
OPERATIONAL_KEYS = frozenset(
    {
        "diagnostics",
        "final_eval",
        "replay_floor",
        "checkpoint_seconds",
        "rewrite",
        "compile",
        "replay_device",
        "threads",
    }
)


class SettingError(QarcadeError):
    """A bad setting. `key` lets the caller point to the line that set it."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


def make_settings(values: Mapping[str, Any]) -> Settings:
    for key, value in values.items():
        if key not in Settings.model_fields:
            raise SettingError(unknown_name("setting", key, Settings.model_fields), key)
        if isinstance(value, bool) and Settings.model_fields[key].annotation in (float, Edge):
            raise SettingError(f"{key} = {value!r}: should be a number.", key)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problem = [each for each in error.errors() if each["loc"][:1] == error.errors()[0]["loc"][:1]][-1]
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not problem["loc"]:
            raise SettingError(reason) from None
        key = str(problem["loc"][0])
        raise SettingError(f"{key} = {values[key]!r:.80}: {reason}.", key) from None
