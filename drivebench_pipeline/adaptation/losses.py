"""What keeps the gates useful. Both terms come from totals, which add up over batches and processes."""

import torch
from torch.nn import functional

from drivebench_pipeline.adaptation.regimes import REGIMES


def regime_totals(gate_sums: torch.Tensor, regimes: torch.Tensor) -> torch.Tensor:
    """From (layer, sample, expert) to (layer, regime, expert)."""
    membership = functional.one_hot(regimes, len(REGIMES)).to(gate_sums.dtype)
    return torch.einsum("lsn,sk->lkn", gate_sums, membership)


def balance(totals: torch.Tensor) -> torch.Tensor:
    """The mean squared gap between mean gates and 1/N, summed over layers."""
    return (_means(totals.sum(dim=1)) - 1 / totals.shape[-1]).square().mean(dim=-1).sum()


def separation(totals: torch.Tensor) -> torch.Tensor:
    """The unbiased variance of mean gates across the regimes present, averaged over experts and layers."""
    present = totals[:, totals[0].sum(dim=-1) > 0]
    return _means(present).var(dim=1).mean() if present.shape[1] > 1 else totals.new_zeros(())


def _means(totals: torch.Tensor) -> torch.Tensor:
    """A token's gates add up to one, so their total counts the tokens."""
    return totals / totals.sum(dim=-1, keepdim=True).detach()
