"""One optimiser step for a whole stack, each fit with its own learning rate and decoupled weight decay."""

import torch
from torch import Tensor

MOMENTUM = 0.9
ADAM_BETAS = (0.9, 0.999)
RMSPROP_SMOOTHING = 0.9
EPSILON = 1e-8


class Optimiser:
    """Works on flat buffers that hold all fits' parameters."""

    def __init__(self, name: str, parameters: Tensor, moments: Tensor) -> None:
        self.name = name
        self.parameters = parameters
        self.mean, self.square = moments
        self.direction = self.mean if name == "sgd" else torch.zeros_like(parameters)
        # RMSprop is Adam with no momentum and no bias correction, which a step count this large switches off.
        self.betas = ADAM_BETAS if name == "adamw" else (0.0, RMSPROP_SMOOTHING)
        self.count = parameters.new_tensor(1e9)

    def set_rates(self, rate: Tensor, decay: Tensor) -> None:
        """Each is one number for all, or has for every parameter the setting of the fit that owns it."""
        self.descent = -rate if self.name == "sgd" else rate
        self.shrink = 1 - rate * decay

    def step(self, gradient: Tensor, number: int) -> None:
        """Take the fit's step `number`, counted from 1."""
        if self.name == "sgd":
            torch.add(gradient, self.mean, alpha=MOMENTUM, out=self.mean)
        else:
            if self.name == "adamw":
                self.count.fill_(number)
            # The fused kernel takes one rate for all. With a rate and decay of 1 it wipes the buffer that it
            # is given and leaves the bare step there, to be scaled below.
            torch._fused_adamw_(
                (self.direction,),
                (gradient,),
                (self.mean,),
                (self.square,),
                (),
                (self.count,),
                lr=1.0,
                beta1=self.betas[0],
                beta2=self.betas[1],
                weight_decay=1.0,
                eps=EPSILON,
                amsgrad=False,
                maximize=False,
            )
        self.parameters.mul_(self.shrink).addcmul_(self.direction, self.descent)
