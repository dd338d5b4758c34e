"""Five networks at batch size 1, from their papers' layer tables."""

import onnx

from supersonic_tasks.tvm.benchmarks.layers import Graph

IMAGE, CLASSES = (1, 3, 224, 224), 1000


def resnet18() -> onnx.ModelProto:
    g = Graph()
    x = g.pool(g.conv(g.input(*IMAGE), 64, 7, 2), 3, pad=1)
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // x.shape[1]
        y = g.conv(g.conv(x, width, 3, stride), width, 3, relu=False)
        x = g.node("Relu", g.node("Add", y, x if stride == 1 else g.conv(x, width, 1, stride, relu=False)))
    return g.model(g.dense(g.average(x), CLASSES))


def mobilenet() -> onnx.ModelProto:
    """Build MobileNet version 1."""
    g = Graph()
    x = g.conv(g.input(*IMAGE), 32, 3, 2)
    blocks = (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)
    for width, stride in blocks:
        x = g.conv(g.conv(x, x.shape[1], 3, stride, groups=x.shape[1]), width, 1)
    return g.model(g.dense(g.average(x), CLASSES))


def squeezenet() -> onnx.ModelProto:
    """Build SqueezeNet version 1.1."""
    g = Graph()
    x = g.conv(g.input(*IMAGE), 64, 3, 2)
    for stage in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = g.pool(x, 3)
        for narrow in stage:
            x = g.conv(x, narrow, 1)
            halves = g.conv(x, 4 * narrow, 1), g.conv(x, 4 * narrow, 3)
            x = g.node("Concat", *halves, shape=(1, 8 * narrow, *x.shape[2:]), axis=1)
    return g.model(g.average(g.conv(x, CLASSES, 1)))


def vgg11() -> onnx.ModelProto:
    g = Graph()
    x = g.input(*IMAGE)
    for stage in ((64,), (128,), (256, 256), (512, 512), (512, 512)):
        for width in stage:
            x = g.conv(x, width, 3)
        x = g.pool(x, 2)
    return g.model(g.dense(g.dense(g.dense(g.flatten(x), 4096, relu=True), 4096, relu=True), CLASSES))


def encoder(layers: int = 4, tokens: int = 128, width: int = 256, heads: int = 4) -> onnx.ModelProto:
    """Build a transformer encoder of BERT-mini's sizes, from token numbers to hidden states."""
    g = Graph()
    words = g.input(1, tokens, kind=onnx.TensorProto.INT64)
    x = g.node("Gather", g.weights(8192, width, fan_in=2), words, shape=(1, tokens, width))
    x = g.normalise(g.node("Add", x, g.weights(1, tokens, width, fan_in=2)))
    for _ in range(layers):
        x = g.normalise(g.node("Add", g.dense(g.attention(x, heads, (heads / width) ** 0.5), width), x))
        x = g.normalise(g.node("Add", g.dense(g.dense(x, 4 * width, relu=True), width), x))
    return g.model(x)
