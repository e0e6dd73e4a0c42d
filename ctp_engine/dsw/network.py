"""The DSW network. Every weight has a leading axis over the members, so an ensemble runs as one tensor program."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from ctp_engine.dsw.settings import EffectSettings

WINDOW = 24  # visits read in order; earlier ones arrive through the running means among the inputs
_MAX_ENERGY = 3.0  # the attention energies lie within plus and minus this


class NetworkOutput(NamedTuple):
    """For each visit, from that visit and earlier ones."""

    logit: Float[Tensor, "member step batch"]  # of the propensity
    conditional_mean: Float[Tensor, "member step batch target"]  # given the history alone
    effect: Float[Tensor, "member step batch target"]  # treated minus untreated
    attention: Float[Tensor, "member step batch"]  # the last visit's weight on each visit

    def under(self, given: Float[Tensor, "member step batch"] | float) -> Float[Tensor, "member step batch target"]:
        """The targets if the treatment is `given` (1) or not (0).

        Centring the treatment on its propensity (Robinson's decomposition) keeps an error in the conditional mean
        from passing into `effect`, which it would do where the sick are the ones who are treated.
        """
        return self.conditional_mean + (given - self.logit.detach().sigmoid()).unsqueeze(-1) * self.effect


class DSWNetwork(nn.Module):
    """Embedding, GRU with attention, treatment head and outcome head.

        u_t = W x_t                                 q_t = tanh(W [u_t, z_(t-1)])
        h_t = GRU([q_t, context_t], h_(t-1))        alpha_ts = softmax_s(tanh(w [h_t, h_s, h_t * h_s]) + b_(t-s))
        o_t = sum_s alpha_ts h_s                    z_t = tanh(W [h_t, o_t])

    `context` holds the static columns, the treatments at the visit before and the time since it. The heads read
    `z_t` and the context, and add a linear term in the visit's inputs so that the GRU need not relay them.
    """

    def __init__(
        self, members: int, inputs: int, context: int, targets: int, settings: EffectSettings, seed: int = 0
    ) -> None:
        super().__init__()
        self.members, self.attends = members, settings.attention
        width, heads, generator = settings.width, settings.head_width, torch.Generator().manual_seed(seed)

        def weights(rows: int, columns: int, gain: float = 1.0) -> nn.Parameter:
            return nn.Parameter(torch.randn(members, rows, columns, generator=generator) * gain / columns**0.5)

        # Whatever reads a column starts at 0, so a column that was always 0 in the cohort never sways an estimate.
        self.embed = weights(width, inputs, 0.0)
        self.mix_input, self.mix_confounder = weights(width, width), weights(width, width, 0.3)
        self.gate_input, self.gate_state = weights(3 * width, width), weights(3 * width, width, 0.5)
        self.gate_context = weights(3 * width, context, 0.0)
        self.score_now, self.score_then = weights(1, width, 0.3), weights(1, width, 0.3)
        self.score_product = weights(1, width, 0.3)
        self.score_lag = nn.Parameter(torch.linspace(-2.0, 0.0, WINDOW).repeat(members, 1))
        self.pool_state, self.pool_attended = weights(width, width), weights(width, width, 0.5)
        self.head, self.head_context = weights(heads, width), weights(heads, context, 0.0)
        self.out, self.out_context = weights(1 + 2 * targets, heads, 0.1), weights(1 + 2 * targets, context, 0.0)
        self.skip = weights(1 + targets, inputs, 0.0)

    def forward(
        self, inputs: Float[Tensor, "member step batch input"], context: Float[Tensor, "member step batch context"]
    ) -> NetworkOutput:
        """The context's first column is 1, and stands in for the biases."""
        _, visits, batch, _ = inputs.shape
        # Columns come before the batch from here on, so that each gate is a contiguous block.
        inputs, context = inputs.flatten(1, 2).mT, context.flatten(1, 2).mT
        mixed = (self.mix_input @ self.embed @ inputs).unflatten(2, (visits, batch))
        gated = (self.gate_context @ context).unflatten(2, (visits, batch))
        confounders, attention = self._recurrence(mixed, gated)
        hidden = torch.baddbmm(self.head_context @ context, self.head, confounders.flatten(2)).tanh()
        out = torch.baddbmm(self.out_context @ context, self.out, hidden)
        means, effect = out.split([self.skip.shape[1], self.skip.shape[1] - 1], 1)
        means = torch.baddbmm(means, self.skip, inputs).mT.unflatten(1, (visits, batch))
        return NetworkOutput(means[..., 0], means[..., 1:], effect.mT.unflatten(1, (visits, batch)), attention)

    def shift_effect(self, by: Float[np.ndarray, " member"]) -> None:
        """Add a constant to each member's effect on the first target."""
        self.out_context.data[:, self.skip.shape[1], 0] += torch.tensor(by).to(self.out_context)

    def _recurrence(
        self, mixed: Float[Tensor, "member width step batch"], gated: Float[Tensor, "member 3*width step batch"]
    ) -> tuple[Float[Tensor, "member width step batch"], Float[Tensor, "member step batch"]]:
        """The representation z of the hidden confounders at each visit, and the last visit's attention."""
        members, width, _, batch = mixed.shape
        state = confounder = mixed.new_zeros(members, width, batch)
        states, confounders = mixed.new_zeros(members, 0, width, batch), []
        then, product = self.score_then.mT, self.score_product.mT
        for mix, gate in zip(mixed.unbind(2), gated.unbind(2), strict=True):
            query = torch.baddbmm(mix, self.mix_confounder, confounder).tanh()
            gates, candidate = torch.baddbmm(gate, self.gate_input, query).split([2 * width, width], 1)
            state_gates, state_candidate = torch.bmm(self.gate_state, state).split([2 * width, width], 1)
            reset, update = (gates + state_gates).sigmoid().chunk(2, 1)
            state = torch.lerp(torch.addcmul(candidate, reset, state_candidate).tanh(), state, update)
            pooled = torch.bmm(self.pool_state, state)
            if self.attends:
                states = torch.cat([states, state.unsqueeze(1)], 1)
                energy = (states * torch.addcmul(then, product, state).unsqueeze(1)).sum(2) + self.score_now @ state
                lag = self.score_lag[:, -states.shape[1] :, None]
                attention = torch.add(lag, energy.tanh(), alpha=_MAX_ENERGY).softmax(1)
                pooled = torch.baddbmm(pooled, self.pool_attended, (states * attention.unsqueeze(2)).sum(1))
            confounder = pooled.tanh()
            confounders.append(confounder)
        return torch.stack(confounders, 2), attention if self.attends else torch.zeros_like(mixed[:, 0])
