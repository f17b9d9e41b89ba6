"""Ways to export a BERT-like model so that it computes the same with less work. Runs in the converter's process."""

from typing import Any

import torch

PLAIN_ENCODERS = ("bert", "roberta", "xlm-roberta")  # each token attends to every other, with no bias


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    """onnxruntime's own kernel, which never holds the whole matrix of scores."""

    @staticmethod
    def forward(context: Any, query: Any, key: Any, value: Any, heads: int, scale: float) -> Any:
        split = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (query, key, value))
        return torch.nn.functional.scaled_dot_product_attention(*split, scale=scale).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int, scale: float) -> Any:
        fused = graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads, scale_f=scale)
        return fused.setType(query.type())


class _SelfAttention(torch.nn.Module):  # type: ignore[misc]
    """With no mask, since a sequence is never padded."""

    def __init__(self, plain: Any, *, first_token_only: bool) -> None:
        super().__init__()
        self.plain, self._first_token_only = plain, first_token_only

    def forward(self, hidden: Any, *unused: Any, **options: Any) -> Any:
        plain, asking = self.plain, hidden[:, :1] if self._first_token_only else hidden
        heads, scale = plain.num_attention_heads, plain.attention_head_size**-0.5
        return _Attention.apply(plain.query(asking), plain.key(hidden), plain.value(hidden), heads, scale), None


def take_shortcuts(model: Any, *, is_classifier: bool) -> bool:
    """Gives whether there were any. A classifier reads only the first token, so its last layer computes no other."""
    encoders = [each for each in model.modules() if hasattr(each, "encoder") and hasattr(each.encoder, "layer")]
    if len(encoders) != 1 or encoders[0].config.model_type not in PLAIN_ENCODERS or encoders[0].config.is_decoder:
        return False
    layers = encoders[0].encoder.layer
    for layer in layers:
        layer.attention.self = _SelfAttention(
            layer.attention.self, first_token_only=is_classifier and layer is layers[-1]
        )
    if is_classifier:
        layers[-1].attention.output.register_forward_pre_hook(lambda _, given: tuple(each[:, :1] for each in given))
    return True
