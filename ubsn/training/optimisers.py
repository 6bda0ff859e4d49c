"""Optimisers and their schedules."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ubsn import checkpoint
from ubsn.training.settings import Settings

WARM_UP = 30


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024), with kernels as matrices.

    PyTorch's own takes only matrices and insists on bfloat16, which most processors emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        alike = defaultdict(list)  # Kernels of one shape are made orthogonal as one batch.
        for kernel in self.param_groups[0]["params"]:
            if kernel.grad is not None:
                alike[kernel.shape].append(kernel)
        for kernels in alike.values():
            gradient = torch.stack([kernel.grad.flatten(1) for kernel in kernels])
            state = self.state[kernels[0]]
            momentum = state["momentum"] if state else torch.zeros_like(gradient)
            state["momentum"] = momentum.lerp_(gradient, 0.05)
            updates = _orthogonalise(gradient.lerp_(momentum, 0.95).to(self.dtype))
            size = rate * max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(1 - 0.02 * rate).sub_(update.reshape(kernel.shape), alpha=size)


def _orthogonalise(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which take the singular values of each matrix to near 1."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    """The optimisers that the settings ask for, stepped as one."""

    def __init__(self, model: nn.Module, settings: Settings, dtype: torch.dtype) -> None:
        self.schedule = settings.schedule
        self.rate = settings.rate
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        muon = settings.optimiser == "muon"
        hidden = [p for p in self.parameters if muon and p.ndim > 2 and min(p.shape[:2]) >= 20]
        rest = [p for p in self.parameters if not any(p is kernel for kernel in hidden)]
        rate, beta = (settings.rate / 5, 0.99) if muon else (settings.rate, 0.999)
        self.parts: list[torch.optim.Optimizer] = []
        if rest:
            self.parts.append(torch.optim.Adam(rest, rate, (0.9, beta), fused=True))
        if hidden:
            self.parts.append(Muon(hidden, settings.rate, dtype))

    def step(self, number: int, progress: float) -> float:
        """Apply and clear the gradients of update `number`, and return its learning rate.

        `progress` is the share of the run that came before it.
        """
        if self.schedule == "steps":  # every 8 of 30 epochs
            factor = 0.1 ** int(progress * 30 / 8)
        else:
            factor = min(number / WARM_UP, 1 - progress)
            nn.utils.clip_grad_norm_(self.parameters, 1.0)
        for part in self.parts:
            part.param_groups[0]["lr"] = part.defaults["lr"] * factor
            part.step()
            part.zero_grad()
        return self.rate * factor

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self.parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for number, part in enumerate(self.parts):
            state = {}
            for index, parameter in enumerate(part.param_groups[0]["params"]):
                # Fused Adam walks memory, so its moments must be laid out as their parameter is.
                state[index] = {
                    name: torch.empty_like(parameter).copy_(v) if v.shape == parameter.shape else v
                    for name, v in checkpoint.subset(tensors, f"{number}.{index}.").items()
                }
            part.load_state_dict(part.state_dict() | {"state": state})
