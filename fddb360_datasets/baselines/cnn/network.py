"""The network: ResNet-18, a feature pyramid, and a score and a box for each 8 × 8 cell."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 8  # pixels between cells
COARSEST = 32  # an image's sides must be multiples of this
_WIDTH = 64  # channels in the pyramid and the head


class FaceNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = ResNet18()
        self.lateral = nn.ModuleList(_layer(channels, _WIDTH, 1) for channels in (128, 256, 512))
        self.smooth = nn.ModuleList(_layer(_WIDTH, _WIDTH, 3) for _ in range(2))
        self.tower = _layer(_WIDTH, _WIDTH, 3)
        self.head = nn.Conv2d(_WIDTH, 5, 1)
        # At first every cell says "no face", with a box of a typical size.
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.tensor([-4.5, 0, 0, 1.7, 2]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """B × H × W × 3 bytes -> logits, B × cells, and corner boxes, B × cells × 4."""
        with torch.autocast(images.device.type, torch.bfloat16, has_bfloat16(images.device)):
            *finer, features = self.backbone(images)
            features = self.lateral[2](features)
            for level in (1, 0):
                enlarged = functional.interpolate(features, scale_factor=2)
                features = self.smooth[level](enlarged + self.lateral[level](finer[level]))
            features = self.tower(features)
        cells = self.head(features.float()).flatten(2).transpose(1, 2)
        centres = cell_centres(images) + STRIDE * cells[..., 1:3]
        half = STRIDE * cells[..., 3:].clamp(max=6).exp() / 2
        return cells[..., 0], torch.cat([centres - half, centres + half], dim=-1)


def cell_centres(images: Tensor) -> Tensor:
    """The x and y of each cell, row by row."""
    y, x = (
        torch.arange(STRIDE / 2, side, STRIDE, device=images.device) for side in images.shape[1:3]
    )
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).flatten(0, 1)


def has_bfloat16(device: torch.device) -> bool:
    """Where the hardware has it, bfloat16 is twice as quick; emulated, it is far slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _layer(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class ResNet18(nn.Module):
    """Under the usual layer names, so that timm's weights load without timm or torchvision."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256), _Block(256, 256))
        self.layer4 = nn.Sequential(_Block(256, 512), _Block(512, 512))
        # ImageNet's colour statistics, which the pretrained weights expect.
        self.mean = nn.Buffer(255 * torch.tensor([0.485, 0.456, 0.406]), persistent=False)
        self.spread = nn.Buffer(255 * torch.tensor([0.229, 0.224, 0.225]), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features at strides 8, 16 and 32."""
        pixels = ((images - self.mean) / self.spread).permute(0, 3, 1, 2)
        stem = functional.max_pool2d(self.bn1(self.conv1(pixels)).relu_(), 3, stride=2, padding=1)
        fine = self.layer2(self.layer1(stem))
        middle = self.layer3(fine)
        return fine, middle, self.layer4(middle)

    def early_layers(self) -> nn.Module:
        return nn.ModuleList([self.conv1, self.bn1, self.layer1])


class _Block(nn.Module):
    """Two convolutions and a shortcut. A block that adds channels also halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (change + self.downsample(features)).relu_()
