"""The second paper's two CNNs, one for the face and one for raw sound."""

import torch
from torch import Tensor, nn

from mood_pkg.config.settings import StreamCnn

POOL = 4
_WINDOW = 2646


class ResponseNorm(nn.Module):
    """`LocalResponseNorm(5)`. Summing neighbours by a band matrix is several times faster."""

    band: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        at = torch.arange(channels)
        self.register_buffer("band", ((at[:, None] - at).abs() <= 2).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        energy = (x.square().movedim(1, -1) @ self.band).movedim(-1, 1)
        return x * (1 + 1e-4 / 5 * energy.float()).pow(-0.75)


class StreamNet(nn.Module):
    """Grey faces (uint8) or windows of sound (int16) to `4 · width` features, and to a rating."""

    gain: Tensor

    def __init__(self, stream: str, settings: StreamCnn) -> None:
        super().__init__()
        self.stream, width = stream, settings.width
        if stream == "video":
            first = nn.Conv2d(1, width, 5, padding=2)
            second = nn.Conv2d(width, 2 * width, 5, padding=2)
            pool, places = nn.MaxPool2d(POOL), (settings.size // POOL // POOL) ** 2
        else:  # as 2D, since only that has a channels-last form
            first = nn.Conv2d(1, width // 4, (1, 20), (1, 2))
            second = nn.Conv2d(width // 4, width // 2, (1, 20), (1, 2))
            pool, places = nn.MaxPool2d((1, POOL)), _WINDOW
            for _ in range(2):
                places = ((places - 20) // 2 + 1) // POOL
        # ReLU follows each pooling, with which it commutes.
        self.body = nn.Sequential(
            *(first, pool, nn.ReLU(), ResponseNorm(first.out_channels)),
            *(second, pool, nn.ReLU(), nn.Flatten()),
            nn.Linear(places * second.out_channels, 4 * width),
        ).to(memory_format=torch.channels_last)
        for layer in (first, second):
            nn.init.kaiming_normal_(layer.weight)
        self.rate = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(4 * width, 1))
        self.register_buffer("gain", torch.ones(()))  # brings the training sound to unit power

    def features(self, inputs: Tensor) -> Tensor:
        x = inputs.float()
        if self.stream == "video":  # each face is standardised, which removes the lighting's level
            spread, mean = torch.std_mean(x, (1, 2), keepdim=True)
            x = (x - mean) / (spread + 1)
        else:
            x = x[:, None] * self.gain
        return self.body(x.unsqueeze(-1).movedim(-1, 1)).float()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.rate(self.features(inputs)).float()[:, 0]
